"""Turns OTLP requests, attachments and outboxes into writes to a store."""
