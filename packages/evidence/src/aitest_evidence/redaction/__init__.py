"""Keeps secrets out of whatever leaves the process. `routes.redacted` is the way in."""
