image:
  # One image runs the operator and, by default, the workers.
  repository: mapreduce-operator
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads. The others take over when it dies.
replicas: 2
# A standby takes over this long after the leader's last renewal.
leaseSeconds: 10
logLevel: info
clusterDomain: cluster.local

# The namespaces whose jobs are served. Empty for all.
namespaces: []

crds:
  install: true

# What each job starts from.
workers:
  # Empty for the operator's image.
  image: ""
  # A job that states no count starts with `count` workers, and grows to at most `max`.
  count: 2
  max: 10
  # Used when a job sets no resources of its own.
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  env: []
  # Where `code.requirements` are installed from. Empty for PyPI.
  packageIndex: ""
  # A pod template beneath each job's. `policy` does not limit it.
  template:
    spec:
      securityContext:
        # Lets the image's user write to a new volume. On OpenShift, which gives each namespace a
        # group of its own, this one is left out.
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch

# What creating a job may grant.
policy:
  # The folders of nodes that `node://` may read.
  nodeRoots: []
  # The service accounts that a job may name. Empty for any.
  serviceAccounts: []
  # Patterns, with `*`, for the images that a job may name. Empty for any.
  images: []
  allowHostPaths: false
  allowHostNamespaces: false
  allowPrivilege: false
  allowApiToken: false

rbac:
  # Let the built-in view role read jobs, and the edit and admin roles create them.
  aggregate: true

networkPolicy:
  enabled: false
  # Where to protect workers too, besides `namespaces`.
  workerNamespaces: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The operator's own pods.
resources:
  requests: {cpu: 100m, memory: 256Mi}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty to prefer a different node for each replica.
affinity: {}
