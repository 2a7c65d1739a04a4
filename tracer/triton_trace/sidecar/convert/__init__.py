"""Converts journal records and replay results into spans and attachments."""
