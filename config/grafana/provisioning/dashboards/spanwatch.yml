apiVersion: 1
providers:
  - name: spanwatch
    type: file
    options:
      path: /etc/grafana/dashboards
