# docs/guides/deploy.md explains these. Resources follow the sizing rules in docs/benchmarks/speed.md.

image:
  repository: spanwatch  # Build the Dockerfile, and push it to your own registry.
  tag: ""  # Unset: the chart's appVersion. Quote it, or YAML reads 1.10 as the number 1.1.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

# Any setting of docs/reference/settings.md, for every pod. Passwords are refused here: see `secrets`.
settings:
  kafka: kafka:9092
  redis: redis://redis:6379/0
  log_format: json
  memory: 2GB  # Of the detector's trees. Change detector.resources with it.

# Variables whose values are in Secrets that you make. A service's own `secrets` are laid over these.
secrets: {}
#  SPANWATCH_REDIS: {name: redis, key: url}
#  SPANWATCH_LIBRDKAFKA_SASL_PASSWORD: {name: kafka, key: password}
#  SPANWATCH_REGISTRY_PROPERTIES_BASIC_AUTH_USER_INFO: {name: schema-registry, key: user-info}

# Secrets to mount as files, such as certificates or a key for masks. Each goes in /etc/secrets/NAME/.
secretFiles: []

# For every pod, as Kubernetes spells them.
env: []
volumes: []
volumeMounts: []
serviceAccountName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []

# A job creates the missing topics before each install and upgrade.
topics:
  enabled: true
  partitions: 4  # Also the most classifiers that can work at once.
  secrets: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 256Mi}

# A service's `args` are flags for it alone.
trainer:
  enabled: true
  replicas: 1  # A second stands by.
  args: []
  secrets: {}
  resources:
    requests: {cpu: 1, memory: 1536Mi}
    limits: {memory: 1536Mi}

classifier:
  enabled: true
  replicas: 2
  args: []
  secrets: {}
  resources:
    requests: {cpu: 1, memory: 1536Mi}
    limits: {memory: 1536Mi}

detector:
  enabled: true
  replicas: 1  # A second stands by.
  args: []
  secrets: {}
  resources:  # 0.3 GB, settings.memory, and a quarter of that for each of two open frames.
    requests: {cpu: 1, memory: 3584Mi}
    limits: {memory: 3584Mi}

serve:
  enabled: true
  replicas: 2
  args: []
  secrets:
    SPANWATCH_TOKEN: {name: spanwatch-token, key: token}
  resources:
    requests: {cpu: 1, memory: 1536Mi}
    limits: {memory: 1536Mi}

# Objects for the Prometheus Operator.
monitoring:
  podMonitor: false
  rules: false  # They cover every release that Prometheus scrapes, so turn them on in one.
  labels: {}  # Those by which your Prometheus selects such objects.

# Scales the classifiers on their lag, between classifier.replicas and topics.partitions. Needs KEDA.
autoscaling:
  enabled: false
  prometheus: http://prometheus-operated.monitoring:9090  # One that scrapes monitoring.podMonitor.
  lagPerReplica: 100000  # Records.
