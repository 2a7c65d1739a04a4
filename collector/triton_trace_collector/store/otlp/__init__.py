"""Stored spans as OTLP: parsing them quickly, finding their search terms, and assembling traces."""
