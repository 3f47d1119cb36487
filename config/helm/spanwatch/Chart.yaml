apiVersion: v2
name: spanwatch
description: spanwatch's workers and HTTP server, on your own Kafka and Redis
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
