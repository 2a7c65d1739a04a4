"""Sends the outbox to the collector or to another OTLP backend."""
