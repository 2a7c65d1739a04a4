"""How a query reaches its store: in this process, or through a collector."""
