"""The collector's HTTP and gRPC servers."""
