# Jaeger 2.6 or later as a reader of the collector. It stores and receives nothing.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    # Jaeger does not start without a pipeline.
    traces: { receivers: [nop], exporters: [nop] }
  telemetry:
    metrics: { level: none }

receivers:
  nop:

exporters:
  nop:

extensions:
  jaeger_storage:
    backends:
      triton_trace:
        grpc:
          endpoint: collector:4317
          tls: { insecure: true }
          timeout: 30s
          headers:
            authorization: Bearer ${env:TRITON_TRACE_TOKEN}

  jaeger_query:
    storage: { traces: triton_trace }
    ui: { config_file: /etc/jaeger/ui.json }
    http: { endpoint: "0.0.0.0:16686" }
    grpc: { endpoint: "127.0.0.1:16685" }
