"""Analyses: pure functions over what a Reader gives."""
