# A fleet's layout on one machine: two collectors behind a balancer, ClickHouse, S3 and a replay worker.
name: triton-trace-fleet

services:
  collector:
    extends: { file: compose.yaml, service: collector }
    command:
      - serve
      - --host=0.0.0.0
      - --public-url=${PUBLIC_URL:-http://localhost:4318}
      - --index=clickhouse://triton_trace@clickhouse/triton_trace
      - --blobs=s3://triton-trace?endpoint=http://s3:8333
    environment:
      CLICKHOUSE_PASSWORD: ${STORE_PASSWORD:?set it to a long random text, for ClickHouse and S3}
      AWS_ACCESS_KEY_ID: triton-trace
      AWS_SECRET_ACCESS_KEY: ${STORE_PASSWORD}
    deploy: { replicas: 2 }
    ports: !reset []
    volumes: !reset []
    networks: [default, store]
    depends_on:
      clickhouse: { condition: service_healthy }
      bucket: { condition: service_completed_successfully }

  balancer:
    image: nginx:1.28-alpine
    ports:
      - ${BIND:-127.0.0.1}:4317:4317
      - ${BIND:-127.0.0.1}:4318:4318
    volumes: [./nginx/nginx.conf:/etc/nginx/nginx.conf:ro]
    depends_on: [collector]
    restart: unless-stopped

  replay:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: replay
      args: { TRITON: "${TRITON:-triton}" }
    environment:
      TRITON_TRACE_ENDPOINT: http://balancer:4318
      TRITON_TRACE_TOKEN: ${TRITON_TRACE_TOKEN}
    depends_on: [balancer]
    restart: unless-stopped

  clickhouse:
    image: clickhouse/clickhouse-server:25.8
    environment:
      CLICKHOUSE_USER: triton_trace
      CLICKHOUSE_PASSWORD: ${STORE_PASSWORD}
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8123/ping"]
      interval: 5s
      retries: 30
    ulimits: { nofile: 262144 }
    volumes: [index:/var/lib/clickhouse]
    networks: [store]
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    command: [server, -s3, -dir=/data, -ip=s3, -ip.bind=0.0.0.0, -master.telemetry=false]
    environment:
      AWS_ACCESS_KEY_ID: triton-trace
      AWS_SECRET_ACCESS_KEY: ${STORE_PASSWORD}
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      retries: 30
    volumes: [blobs:/data]
    networks: [store]
    restart: unless-stopped

  bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, -c, "echo 's3.bucket.create -name triton-trace' | weed shell -master=s3:9333"]
    networks: [store]
    depends_on:
      s3: { condition: service_healthy }

  jaeger:
    extends: { file: compose.yaml, service: jaeger }

  prometheus:
    extends: { file: compose.yaml, service: prometheus }

  grafana:
    extends: { file: compose.yaml, service: grafana }

networks:
  # SeaweedFS's other ports ask for no credentials, so the collectors alone can reach the stores.
  store: { internal: true }

secrets:
  token: { environment: TRITON_TRACE_TOKEN }

volumes:
  index:
  blobs:
  metrics:
  grafana:
