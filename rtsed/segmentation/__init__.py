"""Scores to events, and the search for the parameters that do it best."""
