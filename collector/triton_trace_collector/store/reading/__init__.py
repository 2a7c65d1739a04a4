"""Reading a store on any engine: the `Reader` for analyses, and traces for Jaeger and Grafana."""
