{{- if and .Values.autoscaling.enabled .Values.classifier.enabled }}
{{- $name := include "spanwatch.name" . }}
{{- if not .Values.monitoring.podMonitor }}
{{- fail "autoscaling reads the lag from Prometheus, so it needs monitoring.podMonitor" }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}-classifier
  labels: {{- include "spanwatch.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $name }}-classifier
  # Never none, since it is the classifiers that report their lag.
  minReplicaCount: {{ max 1 .Values.classifier.replicas }}
  maxReplicaCount: {{ max 1 .Values.classifier.replicas .Values.topics.partitions }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ .Values.autoscaling.prometheus | quote }}
        query: sum(spanwatch_lag_records{job="{{ .Release.Namespace }}/{{ $name }}", role="classifier"})
        threshold: {{ .Values.autoscaling.lagPerReplica | int64 | quote }}
{{- end }}
