{{- if .Values.serve.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "spanwatch.name" . }}-serve
  labels: {{- include "spanwatch.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "spanwatch.selector" . | nindent 4 }}
    app.kubernetes.io/component: serve
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- end }}
