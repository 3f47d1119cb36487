global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

# One job per deployment (each --name): the dashboards and the rules tell deployments apart by job.
scrape_configs:
  - job_name: spanwatch
    # Compose's DNS gives the address of every replica of a service.
    dns_sd_configs:
      - names: [trainer, classifier, detector, serve]
        type: A
        port: 9464
        refresh_interval: 10s
