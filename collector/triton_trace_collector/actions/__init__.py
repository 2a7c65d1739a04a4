"""Commands that run programs on the user's own machine. None of them is an HTTP route."""
