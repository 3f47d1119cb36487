apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "spanwatch.name" . }}
  labels: {{- include "spanwatch.labels" . | nindent 4 }}
data:
  spanwatch.toml: |
    {{- include "spanwatch.settings" . | trim | nindent 4 }}
