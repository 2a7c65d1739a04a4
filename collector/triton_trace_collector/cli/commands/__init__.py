"""A module per command, each with `register(app)`. They import heavy things inside the command."""
