"""Writes spans and attachments to the outbox within the disk cap, and counts what does not fit."""
