# Scrapes `cushim serve` at its default address, and evaluates the rules beside this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: cushim
    static_configs:
      - targets: ["127.0.0.1:9742"]
