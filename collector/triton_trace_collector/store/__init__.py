"""Where traces and attachments rest: an index and a blob store, each behind an interface."""
