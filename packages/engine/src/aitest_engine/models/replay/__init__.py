"""Plays the model's replies back from saved evidence, while all else runs for real."""
