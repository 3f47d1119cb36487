{{- define "spanwatch.name" -}}
{{- $name := ternary .Release.Name (printf "%s-spanwatch" .Release.Name) (contains "spanwatch" .Release.Name) -}}
{{ $name | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "spanwatch.selector" -}}
app.kubernetes.io/name: spanwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "spanwatch.labels" -}}
{{ include "spanwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Any value as a quoted string. `quote` alone would spell 20240307 as 2.0240307e+07. */}}
{{- define "spanwatch.string" -}}
{{ kindIs "string" . | ternary . (toJson .) | quote }}
{{- end }}

{{/* The settings as TOML. JSON spells values as TOML does, and unlike toToml it keeps 5 from becoming 5.0. */}}
{{- define "spanwatch.settings" -}}
{{- $secret := `"token" =|://[^/"]*:[^/"]+@|password=|"[^"]*(password|secret|passphrase|key\.pem|jaas|user\.info|auth\.token)[^"]*" =` -}}
{{- /* A rule or a muted phrase may speak of passwords, and holds none. */ -}}
{{- $checked := include "spanwatch.table" (list "" (omit .Values.settings "rule" "mute")) -}}
{{- /* `--set` makes nested maps of a name with dots, so they are joined again. */ -}}
{{- if regexMatch $secret (replace `"."` "." $checked) -}}
{{- fail "settings holds a password or token, and would show it in a ConfigMap; name a Secret under `secrets`" -}}
{{- end -}}
{{- include "spanwatch.table" (list "" .Values.settings) -}}
{{- end }}

{{/* Takes the prefix of the keys, and a map. */}}
{{- define "spanwatch.table" -}}
{{- $prefix := first . -}}
{{- range $key, $value := last . -}}
{{- if kindIs "map" $value -}}
{{- include "spanwatch.table" (list (printf "%s%q." $prefix $key) $value) -}}
{{- else if not (kindIs "invalid" $value) -}}
{{- printf "%s%q = %s\n" $prefix $key (toJson $value) -}}
{{- end -}}
{{- end -}}
{{- end }}

{{/* A pod's template, which ends inside its container. Takes `top`, `role`, `args` and `configMap`. */}}
{{- define "spanwatch.pod" -}}
{{- $values := .top.Values -}}
{{- $own := index $values .role -}}
metadata:
  labels:
    {{- include "spanwatch.labels" .top | nindent 4 }}
    app.kubernetes.io/component: {{ .role }}
    {{- range $key, $value := $values.podLabels }}
    {{ $key }}: {{ include "spanwatch.string" $value }}
    {{- end }}
  annotations:
    checksum/settings: {{ include "spanwatch.settings" .top | sha256sum }}
    {{- range $key, $value := $values.podAnnotations }}
    {{ $key }}: {{ include "spanwatch.string" $value }}
    {{- end }}
spec:
  restartPolicy: {{ ternary "Never" "Always" (eq .role "topics") }}
  terminationGracePeriodSeconds: 60
  enableServiceLinks: false  # Their variables would begin with SPANWATCH_, like settings.
  automountServiceAccountToken: false
  {{- with $values.serviceAccountName }}
  serviceAccountName: {{ . }}
  {{- end }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ . }}
    {{- end }}
  {{- end }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "spanwatch.selector" .top | nindent 10 }}
          app.kubernetes.io/component: {{ .role }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  volumes:
    - {name: settings, configMap: {name: {{ .configMap }}}}
    - {name: kernels, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
    {{- range $number, $name := $values.secretFiles }}
    - {name: secret-{{ $number }}, secret: {secretName: {{ $name | quote }}, defaultMode: 288}}  # 0440
    {{- end }}
    {{- range $values.volumes }}
    - {{ toJson . }}
    {{- end }}
  containers:
    - name: {{ .role }}
      image: "{{ $values.image.repository }}:{{ $values.image.tag | default .top.Chart.AppVersion }}"
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        - {{ .role }}
        {{- range .args }}
        - {{ include "spanwatch.string" . }}
        {{- end }}
      env:
        - {name: SPANWATCH_CONFIG, value: /etc/spanwatch/spanwatch.toml}
        {{- if eq .role "serve" }}
        - {name: SPANWATCH_HOST, value: 0.0.0.0}
        - {name: SPANWATCH_PORT, value: "8080"}
        {{- end }}
        {{- range $variable, $reference := merge (dict) $own.secrets $values.secrets }}
        - {name: {{ $variable }}, valueFrom: {secretKeyRef: {{ toJson $reference }}}}
        {{- end }}
        {{- range $values.env }}
        - {{ toJson . }}
        {{- end }}
      volumeMounts:
        - {name: settings, mountPath: /etc/spanwatch, readOnly: true}
        - {name: kernels, mountPath: /var/cache/spanwatch}
        - {name: tmp, mountPath: /tmp}
        {{- range $number, $name := $values.secretFiles }}
        - {name: secret-{{ $number }}, mountPath: /etc/secrets/{{ $name }}, readOnly: true}
        {{- end }}
        {{- range $values.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
      resources: {{ toJson $own.resources }}
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
{{- end }}
