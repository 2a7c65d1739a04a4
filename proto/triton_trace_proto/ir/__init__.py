"""Readers of the texts and binaries that a compile produces."""
