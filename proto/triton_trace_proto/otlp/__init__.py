"""The OTLP sender and the HTTP connection that the sidecar, `serve --forward` and the CLI share."""
