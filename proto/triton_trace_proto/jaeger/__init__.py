"""The part of Jaeger's remote storage APIs that a read-only backend serves."""
