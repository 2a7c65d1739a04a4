"""One module per command, listed in main.py. A command imports slow modules inside its function, for a quick --help."""
