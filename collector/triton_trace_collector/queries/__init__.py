"""Queries: each is written once, over a Reader, and served alike to Python, the HTTP API and the CLI."""
