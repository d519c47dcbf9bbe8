"""Finds the Copilot runtime and keeps it warm. No other package imports the SDK."""
