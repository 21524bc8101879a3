# SPDX-License-Identifier: GPL-2.0-or-later
# For a Prometheus on the broker's host. The rules expect this job's name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hotgres
    static_configs:
      - targets: ["127.0.0.1:6831"]
