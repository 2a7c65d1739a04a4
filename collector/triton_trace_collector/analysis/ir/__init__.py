"""Looks up and searches the stored IR and Python source of compiles."""
