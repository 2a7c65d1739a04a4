"""`GET /metrics`, for Prometheus. No label takes more values than a stated limit."""
