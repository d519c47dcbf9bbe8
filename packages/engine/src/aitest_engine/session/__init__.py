"""One session's life on the engine's loop: set-up, preflight, each message, and cleanup."""
