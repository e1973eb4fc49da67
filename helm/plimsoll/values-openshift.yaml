# OpenShift Machine API. Install into the namespace openshift-machine-api.
cloudProvider: openshift
settings:
  max-bulk-soft-taint-count: 0
nodeSelector:
  node-role.kubernetes.io/master: ""
podAnnotations:
  openshift.io/required-scc: restricted-v2
monitoring:
  serviceMonitor:
    enabled: true
  rules:
    enabled: true
