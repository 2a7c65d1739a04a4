apiVersion: 1

providers:
  - name: triton_trace
    folder: triton_trace
    type: file
    options:
      path: /etc/grafana/dashboards
