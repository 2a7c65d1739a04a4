"""Storage for traces and attachments: an index and a blob store, each behind an interface."""
