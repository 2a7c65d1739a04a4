"""The `triton-trace` command. Only this part of the collector may import the tracer."""
