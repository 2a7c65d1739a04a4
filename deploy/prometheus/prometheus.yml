global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The dashboards and alerts know the collectors by this job name.
  - job_name: triton-trace
    authorization:
      credentials_file: /run/secrets/token
    # Each collector counts what it received, so all are scraped, and never through a load balancer.
    dns_sd_configs:
      - names: [collector]
        type: A
        port: 4318
