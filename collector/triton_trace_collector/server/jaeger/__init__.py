"""The APIs through which Jaeger and Grafana read the stored traces."""
