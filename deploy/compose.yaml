# One machine: the collector with its embedded store, Jaeger, Prometheus and Grafana. See docs/deploy.md.
name: triton-trace

services:
  collector:
    build: { context: .., dockerfile: deploy/Dockerfile }
    command:
      - serve
      - --host=0.0.0.0
      - --public-url=${PUBLIC_URL:-http://localhost:4318}
    environment:
      TRITON_TRACE_TOKEN: ${TRITON_TRACE_TOKEN:?set it to a long random text, for people and dashboards}
      TRITON_TRACE_WRITE_TOKEN: ${TRITON_TRACE_WRITE_TOKEN:?set it to another, for jobs}
    ports:
      - ${BIND:-127.0.0.1}:4317:4317
      - ${BIND:-127.0.0.1}:4318:4318
    volumes: [traces:/data]
    restart: unless-stopped

  jaeger:
    image: jaegertracing/jaeger:2.20.0
    command: [--config=/etc/jaeger/config.yaml]
    environment:
      TRITON_TRACE_TOKEN: ${TRITON_TRACE_TOKEN}
    # Never on BIND: Jaeger holds the full token, and has no sign-in of its own.
    ports: [127.0.0.1:16686:16686]
    volumes: [./jaeger:/etc/jaeger:ro]
    depends_on: [collector]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    secrets: [token]
    ports: [127.0.0.1:9090:9090]
    volumes: [./prometheus:/etc/prometheus:ro, metrics:/prometheus]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      TRITON_TRACE_TOKEN: ${TRITON_TRACE_TOKEN}
      GF_SECURITY_ADMIN_PASSWORD: ${TRITON_TRACE_TOKEN}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/compiles.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["${BIND:-127.0.0.1}:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [collector, prometheus]
    restart: unless-stopped

secrets:
  token: { environment: TRITON_TRACE_TOKEN }

volumes:
  traces:
  metrics:
  grafana:
