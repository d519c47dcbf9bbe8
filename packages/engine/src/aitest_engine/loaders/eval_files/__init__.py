"""The files in which people keep their skills' evals, and what their checks mean."""
