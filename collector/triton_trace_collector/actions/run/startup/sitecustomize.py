"""Python imports this as it starts. If the user has no sitecustomize, `site` expects the ImportError that follows."""

__import__("_triton_trace_start").take_over("sitecustomize")
