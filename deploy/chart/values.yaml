# Build and push it with deploy/image.sh. The default names no registry, so only a node that has it can run it.
image:
  repository: localhost/icegauge
  tag: "" # The chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # Such as {name: registry}

# The locations that tables may be read from, such as s3://lake. With none, every scan is refused.
allow: []

# The locations whose tables may be written to and maintained. `allow` must cover them too. With none, every write is refused.
allowWrite: []

# Where jobs, history and partial results go, such as s3://ops/icegauge.
# With none, they go to a volume, and so only one coordinator runs.
state: ""

# Tokens to generate beside `admin`, such as {name: sales-etl, role: submit, tables: [s3://lake/sales]}.
# The roles read, submit and write need `tables`; ["*"] is all of them.
tokens:
  users: []
  # Or your own Secret, with the tokens files coordinator.json and worker.json.
  existingSecret: ""

tls:
  # Your own Secret with ca.crt, tls.crt and tls.key. Otherwise one is generated.
  existingSecret: ""
  # A name in that certificate, which servers expect of each other. The default is the Service's, NAME.NAMESPACE.svc.
  name: ""

# A Secret with the key .pyiceberg.yaml: catalogs and storage settings. Only coordinators get it.
settingsSecret: ""

# Web pages on the Service's port 7480, behind the same certificate and tokens. See networkPolicy.viewers too.
dashboard:
  enabled: false

# Tables that the leader scans by itself, and the alerts that it sends. Only coordinators get any of this.
project:
  # The text of project.yaml and of the rules files beside it, each under its name.
  files: {}
  # Or your own Secret with those keys.
  existingSecret: ""
  # A Secret whose keys fill ${NAME} in project.yaml, such as a webhook's URL.
  varsSecret: ""

# For coordinators and workers alike.
env: []
envFrom: []
volumes: []
volumeMounts: []
podLabels: {}
podAnnotations: {}
logFormat: json

serviceAccount:
  create: true
  name: ""
  annotations: {} # For workload identity

service:
  type: ClusterIP
  annotations: {}

coordinator:
  replicas: 2
  resources:
    requests: {cpu: 1, memory: 4Gi}
    limits: {memory: 4Gi}
  # Used only without `state`.
  volume: {size: 20Gi, storageClass: ""}
  spill: {size: 10Gi, storageClass: ""}
  extraArgs: []
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  # Used only without the autoscaler.
  replicas: 2
  # A worker takes a thread for each CPU requested, and budgets for four fifths of the memory limit.
  resources:
    requests: {cpu: 4, memory: 8Gi}
    limits: {memory: 8Gi}
  # On the node's disk, where it is requested as ephemeral-storage, or with a storageClass on a volume that lives as
  # long as the pod.
  spill: {size: 50Gi, storageClass: ""}
  drainSeconds: 60
  maxUnavailable: 25%
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 32
    cpuPercent: 60
    # More metrics, as a HorizontalPodAutoscaler takes them.
    metrics: []
  extraArgs: []
  nodeSelector: {}
  tolerations: []
  affinity: {}

etcd:
  # Your own etcd. With no endpoints, the bundled one is installed.
  endpoints: []
  prefix: "" # /icegauge/NAMESPACE/NAME
  # A Secret with ca.crt, and tls.crt and tls.key unless clientCertificate is false.
  # For the bundled etcd it also needs member.crt and member.key. Otherwise one is generated.
  existingSecret: ""
  clientCertificate: true
  # A user of your own etcd, and a Secret with the key `password`.
  user: ""
  passwordSecret: ""
  bundled:
    image: gcr.io/etcd-development/etcd:v3.6.17
    # Fixed at the first install.
    replicas: 3
    volume: {size: 8Gi, storageClass: ""}
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 1Gi}
    nodeSelector: {}
    tolerations: []
    affinity: {}

networkPolicy:
  enabled: true
  # Who may reach the coordinators. The default is every pod of the namespace.
  clients:
    - podSelector: {}
  # Who else may reach coordinators and workers, for /metrics.
  scrapers: []
  # Who may reach the dashboard. With nobody, `kubectl port-forward` still does.
  viewers: []
