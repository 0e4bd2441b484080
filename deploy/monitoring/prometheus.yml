# To add to prometheus.yml. A dashboard on loopback needs neither the scheme nor the token.
rule_files:
  - rules.yml

scrape_configs:
  - job_name: fleetramp
    scrape_interval: 30s
    scheme: https
    authorization:
      credentials_file: /etc/prometheus/fleetramp-token
    static_configs:
      - targets: ["head.example.org:7421"]
