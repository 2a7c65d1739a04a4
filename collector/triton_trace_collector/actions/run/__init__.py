"""`triton-trace run`: starts a command with tracing on, and waits for it."""
