"""Facts, which are what ingest extracts from spans, and how they are folded into a compile's row."""
