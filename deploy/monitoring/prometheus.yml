# A whole Prometheus configuration for one node. To add vramkeeper to an existing one, copy the
# scrape job and the rule file. The alerts rely on the job's name.
global:
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: vramkeeper
    scrape_interval: 15s
    static_configs:
      # For other nodes, start the service there with --listen 0.0.0.0:9836 and list them here.
      - targets: ["127.0.0.1:9836"]
