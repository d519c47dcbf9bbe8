"""A conversation's life on the engine's loop: its session, each message, and the cleanup."""
