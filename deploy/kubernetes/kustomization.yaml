# Collectors and a replay worker, on a ClickHouse and a bucket that you already have. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: triton-trace

resources:
  - namespace.yaml
  - collector.yaml
  - replay.yaml
  - prune.yaml

images:
  - { name: triton-trace, newName: registry.example.com/triton-trace, newTag: 0.2.0 }
  - { name: triton-trace-replay, newName: registry.example.com/triton-trace-replay, newTag: 0.2.0 }

configMapGenerator:
  - name: triton-trace
    literals:
      - INDEX=clickhouse://triton_trace@clickhouse.clickhouse.svc/triton_trace
      - BLOBS=s3://my-bucket/triton-trace?region=us-east-1
      - MAX_AGE=off # such as 30d, to have the daily prune delete older traces
      - PUBLIC_URL=https://triton-trace.example.com
