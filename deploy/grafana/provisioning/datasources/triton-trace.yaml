apiVersion: 1

datasources:
  # The collector itself answers as Jaeger. Jaeger after 2.20 no longer has the routes that Grafana calls.
  - name: triton_trace
    uid: triton-trace
    type: jaeger
    access: proxy
    url: http://collector:4318
    jsonData:
      httpHeaderName1: Authorization
    secureJsonData:
      httpHeaderValue1: Bearer $TRITON_TRACE_TOKEN

  - name: triton_trace metrics
    uid: triton-trace-metrics
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      timeInterval: 15s
      exemplarTraceIdDestinations:
        - name: trace_id
          datasourceUid: triton-trace
