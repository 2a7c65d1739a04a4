# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one burst fires at once, and ends
    interval: 1m
    input_series:
      - { series: 'triton_trace_compiles_after_warm_total{instance="a"}', values: "0x29 3x60" }
    alert_rule_test: &burst_at_30m
      - { eval_time: 29m, alertname: TritonCompilesAfterWarmUp }
      - eval_time: 31m
        alertname: TritonCompilesAfterWarmUp
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A kernel was compiled, tuned or refused after warm-up. `triton-trace report` names the cause.
      - { eval_time: 55m, alertname: TritonCompilesAfterWarmUp }

  - name: a series whose first sample is its first increment
    interval: 1m
    input_series:
      - { series: 'triton_trace_compiles_after_warm_total{instance="a"}', values: "0x90" }
      - { series: 'triton_trace_compiles_after_warm_total{instance="b"}', values: "_x30 1x60" }
    alert_rule_test: *burst_at_30m

  - name: a collector that restarts, and counts as many again before it is scraped
    interval: 1m
    input_series:
      - { series: 'triton_trace_compiles_after_warm_total{instance="a"}', values: "2x90" }
      - { series: 'process_start_time_seconds{instance="a"}', values: "0x29 1790x60" }
    alert_rule_test: *burst_at_30m

  - name: old counts do not fire again after scrapes have failed
    interval: 1m
    input_series:
      - { series: 'triton_trace_compiles_after_warm_total{instance="a"}', values: "2x29 stale _x9 2x60" }
    alert_rule_test:
      - { eval_time: 42m, alertname: TritonCompilesAfterWarmUp }
      - { eval_time: 50m, alertname: TritonCompilesAfterWarmUp }

  - name: a refusal
    interval: 1m
    input_series:
      - { series: 'triton_trace_compiles_after_warm_total{instance="a"}', values: "0x90" }
      - { series: 'triton_trace_events_after_warm_total{instance="a", kind="autotuning"}', values: "0x90" }
      - { series: 'triton_trace_events_after_warm_total{instance="a", kind="refusal"}', values: "0x29 1x60" }
    alert_rule_test: *burst_at_30m
