"""Span and attribute names. Standard library only, since the hooks inside the job use them."""
