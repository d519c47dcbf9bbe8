"""Turns a session's events into evidence. The fold itself touches neither disk nor runtime."""
