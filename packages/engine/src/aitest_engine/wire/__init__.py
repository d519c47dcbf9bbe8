"""Model requests and replies on the chat, responses and Anthropic wires, and scripts of them."""
