{{- range $role := list "trainer" "classifier" "detector" "serve" }}
{{- $own := index $.Values $role }}
{{- if $own.enabled }}
{{- $name := include "spanwatch.name" $ }}
{{- $port := ternary "http" "metrics" (eq $role "serve") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "spanwatch.labels" $ | nindent 4 }}
spec:
  {{- if not (and (eq $role "classifier") $.Values.autoscaling.enabled) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  # An old pod works on until its replacement is ready.
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector:
    matchLabels:
      {{- include "spanwatch.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    {{- include "spanwatch.pod" (dict "top" $ "role" $role "args" $own.args "configMap" $name) | nindent 4 }}
          ports:
            - {name: metrics, containerPort: 9464}
            {{- if eq $role "serve" }}
            - {name: http, containerPort: 8080}
          lifecycle:
            # Requests still arrive until the Service has heard that the pod is stopping.
            preStop: {exec: {command: [sleep, "5"]}}
            {{- end }}
          startupProbe:
            httpGet: {path: /livez, port: {{ $port }}}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /livez, port: {{ $port }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $port }}}
            periodSeconds: 5
            timeoutSeconds: 5
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "spanwatch.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # Else pods that wait for a first model would block a node's drain.
  selector:
    matchLabels:
      {{- include "spanwatch.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
{{- end }}
{{- end }}
