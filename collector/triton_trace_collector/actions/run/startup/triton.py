"""Found only under `python -S`, which imports no sitecustomize to take this folder off the path."""

__import__("_triton_trace_start").take_over("triton")
