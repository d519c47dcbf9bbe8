"""What is derived from entries: rates, gates, rows, traces and exports."""
