groups:
  - name: triton-trace-collector
    rules:
      - alert: TritonTraceCollectorDown
        # A collector that DNS no longer names has no `up` at all.
        expr: up{job="triton-trace"} == 0 or absent(up{job="triton-trace"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A collector does not answer. Jobs keep their records on disk, up to TRITON_TRACE_MAX_DISK.

      - alert: TritonTraceStoreDown
        expr: triton_trace_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read its index. Its log has the cause."

      - alert: TritonTraceRequestsFailing
        expr: |
          sum by (instance) (rate(triton_trace_requests_total{outcome=~"unavailable|error"}[5m]))
            / sum by (instance) (rate(triton_trace_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of requests. Check the store, or add collectors."

      - alert: TritonTraceTokenRefused
        expr: sum(rate(triton_trace_requests_total{outcome="denied"}[10m])) > 0.02
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: A sender keeps using a wrong token. Run `triton-trace doctor` beside the job.

      - alert: TritonTraceForwardStalled
        expr: triton_trace_forward_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot forward spans. Once its outbox is full, it makes senders wait."

      - alert: TritonTraceReplayBehind
        expr: min_over_time(max(triton_trace_pending_recipes)[1h:1m]) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: Recipes wait for replay. `triton-trace replay` says which Triton build they need.

      - alert: TritonTraceRecordsDropped
        expr: max by (what) (triton_trace_dropped) > max by (what) (min_over_time(triton_trace_dropped[30m]))
        labels: { severity: warning }
        annotations:
          summary: "Tracers dropped {{ $labels.what }}. `triton-trace ls` says why."

  - name: triton-trace-jobs
    rules:
      - alert: TritonCompileFailed
        expr: sum by (status, stage) (increase(triton_trace_compile_failures_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A compile {{ $labels.status }} in {{ $labels.stage }}. See `triton-trace ls --status {{ $labels.status }}`."

      - alert: TritonCompileStuck
        expr: max(triton_trace_longest_running_seconds) > 600
        labels: { severity: warning }
        annotations:
          summary: "A compile has run for {{ $value | humanizeDuration }}. See `triton-trace ls --status running`."

      - alert: TritonCompilesAfterWarmUp
        # `increase` misses what a collector counted before its first scrape, whether it is new or has restarted.
        expr: |
          sum(increase(triton_trace_compiles_after_warm_total[15m])) > 0
            or sum(increase(triton_trace_events_after_warm_total[15m])) > 0
            or sum({__name__=~"triton_trace_(compiles|events)_after_warm_total"}
              unless last_over_time({__name__=~"triton_trace_(compiles|events)_after_warm_total"}[2h] offset 15m)) > 0
            or sum({__name__=~"triton_trace_(compiles|events)_after_warm_total"}
              and on (job, instance) time() - process_start_time_seconds < 900) > 0
        labels: { severity: warning }
        annotations:
          summary: A kernel was compiled, tuned or refused after warm-up. `triton-trace report` names the cause.

      - alert: TritonKernelSlowedDown
        expr: sum(increase(triton_trace_slowdowns_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A kernel became slower on some rank. The dashboard "Triton kernels" lists it, and `triton-trace report` names the ranks.

      - alert: TritonGpuFault
        expr: max(triton_trace_gpu_events{kind="fault"}) > max(min_over_time(triton_trace_gpu_events{kind="fault"}[30m]))
        labels: { severity: critical }
        annotations:
          summary: A job met a GPU fault. The dashboard "Triton kernels" lists it, and `triton-trace report` names the suspects.

      - alert: TritonGpuHang
        # A hang that ends is no longer counted, so a long queue of work does not last the wait.
        expr: max(triton_trace_gpu_events{kind="hang"}) > max(min_over_time(triton_trace_gpu_events{kind="hang"}[30m]))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A job's GPU has stopped finishing its work. The dashboard "Triton kernels" lists it, and `triton-trace report` names the suspects.
