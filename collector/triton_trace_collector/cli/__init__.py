"""The `triton-trace` command: its options, and how it prints results."""
