image:
  # Build the Dockerfile, and push the image to where the cluster can pull it.
  repository: dagrun
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The namespaces to serve, which must exist. Empty: the whole cluster.
namespaces: []

# One leads and the others stand by. All serve the webhook.
replicas: 2

# How long a standby waits for a silent leader.
leaseSeconds: 15

crds:
  # The CRDs upgrade with the release, and stay after an uninstall. Only one release of a cluster can own them.
  install: true

# Roles that extend Kubernetes' view, edit and admin.
aggregatedRoles:
  install: true

# Lets every authenticated user read the operator's Lease, so that the command can say when no operator is at work.
leaseReaders:
  install: true

webhook:
  enabled: true
  port: 9443

metrics:
  # Also the port of the probes.
  port: 8080
  # Both need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}

log:
  # json or text
  format: json
  # Log each Job too.
  verbose: false

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1Gi

podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
