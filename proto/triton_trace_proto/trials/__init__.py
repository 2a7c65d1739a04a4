"""Trials: recipes that are derived from a recorded one, to see what a change does to the code."""
