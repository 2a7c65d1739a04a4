"""Compiles a recipe again, one pass at a time, in a process of its own."""
