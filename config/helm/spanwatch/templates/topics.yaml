{{- if .Values.topics.enabled }}
{{- $name := printf "%s-topics" (include "spanwatch.name" .) }}
# The job runs before the release's own ConfigMap is written, so it has a copy.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "spanwatch.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  spanwatch.toml: |
    {{- include "spanwatch.settings" . | trim | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- include "spanwatch.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 4
  template:
    {{- $args := list "--partitions" .Values.topics.partitions }}
    {{- include "spanwatch.pod" (dict "top" . "role" "topics" "args" $args "configMap" $name) | nindent 4 }}
{{- end }}
