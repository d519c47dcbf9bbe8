"""The `pytest-skill-engineering` command."""
