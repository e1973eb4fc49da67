# For the `condition` of a chart that has this one as a dependency. This chart does not read it.
enabled: true

image:
  # Required. No image is published: build deploy/Dockerfile and push it to your own registry.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:…. It takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# openshift or clusterapi.
cloudProvider: clusterapi

# Which Cluster API groups to scale, such as "clusterapi:namespace=a,clusterName=b". Empty means
# every group that has bounds, even those of other clusters.
autoDiscovery: []

# Cluster Autoscaler's flags, without the dashes. A list repeats the flag.
#   max-nodes-total: 24
#   cores-total: "8:128"
#   gpu-total: ["a100:0:8"]
settings: {}

# The table of `expander: priority`: for each priority, regular expressions on KIND/NAMESPACE/NAME of a
# group. The highest goes first. Empty leaves the ConfigMap cluster-autoscaler-priority-expander to you.
#   50: [spot]
#   10: [".*"]
priorities: {}

# Hourly prices in any one currency, by instance type, with /spot after it for spot machines. A group's
# annotation plimsoll.io/hourly-price goes first. `expander: price` and `consolidate: true` use them.
#   m6i.2xlarge: 0.384
#   m6i.2xlarge/spot: 0.15
prices: {}

# Decide and report, but write nothing. The actuator then gets no right to write.
dryRun: false

# Set this to run in the management cluster. The Secret holds the workload cluster's kubeconfig.
# The whole Secret is mounted, so the kubeconfig may name another key as a file. Rotation needs no restart.
workloadCluster:
  kubeconfigSecret: ""
  key: value
  # The namespace there for the Lease and the ConfigMaps.
  namespace: kube-system

# Set this to run in the workload cluster. The Secret holds the management cluster's kubeconfig.
managementCluster:
  kubeconfigSecret: ""
  key: value

# Each service holds one copy of the snapshot. The memory requests cover 5,000 nodes of plain pods, and
# the limits leave room for more labels and more distinct pods: see docs/performance.md.
collector:
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  # The clean-up Job gets these too.
  extraVolumes: []
  extraVolumeMounts: []

engine:
  # Another engine's image, to run in place of the built-in one.
  image: ""
  command: []
  args: []
  # Keeps the built-in engine running beside that one, which finds it in PLIMSOLL_UPSTREAM.
  delegate: false
  external:
    # An engine that runs elsewhere. With https, it must hold a certificate for engine.plimsoll.
    url: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    # It works out savings on two more copies.
    limits: {memory: 1536Mi}
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []

actuator:
  # One leads, and the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []

# Keeps the engine's inputs and answers for `plimsoll recordings` and `replay`, in the actuator's pod.
recording:
  enabled: false
  maxBytes: 268435456
  # Any volume source. Empty means an emptyDir.
  volume: {}

# After an uninstall, a Job removes every taint, cordon and delete mark that Plimsoll left.
cleanUp:
  enabled: true
  timeout: 3m

tls:
  # chart: made in the cluster by a Job, and kept across upgrades and rollbacks.
  # cert-manager: issued and renewed by cert-manager.
  # existing: your own Secrets.
  # none: no encryption and no identities, for a service mesh that supplies both.
  source: chart
  # For cert-manager. Empty makes an authority for this release alone.
  issuerRef: {}
  # Each Secret has tls.crt, tls.key and ca.crt. The default name is RELEASE-ROLE-tls.
  secrets:
    collector: ""
    engine: ""
    actuator: ""
    operator: ""
    viewer: ""

networkPolicy:
  enabled: true
  # Who may scrape metrics, as NetworkPolicy peers. Empty means anyone.
  metricsFrom: []

tracing:
  # An OTLP endpoint, such as http://jaeger.observability:4317. Empty turns tracing off.
  endpoint: ""
  # grpc, which is the default, or http/protobuf.
  protocol: ""

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
  rules:
    enabled: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
  # Labels by which your Prometheus selects the ServiceMonitor and the rules.
  labels: {}

# Labels for every object of the chart, and every pod.
commonLabels: {}

# More manifests, as objects or as text. Each is a template, so {{ .Release.Namespace }} works.
extraObjects: []

# The rest applies to every pod.

# Such as OTEL_TRACES_SAMPLER or CAPI_SCALE_ZERO_DEFAULT_ARCH.
env: {}
podAnnotations: {}
podLabels: {}
# No user is fixed here: the image has one, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
# Empty prefers control-plane nodes, and a different node for each actuator.
affinity: {}
