# OpenShift Machine API. Install into the namespace openshift-machine-api.
cloudProvider: openshift
settings:
  max-bulk-soft-taint-count: 0
  # As OpenShift's own controllers, so that the leader outlasts a restart of the API server.
  leader-elect-lease-duration: 137s
  leader-elect-renew-deadline: 107s
  leader-elect-retry-period: 26s
nodeSelector:
  node-role.kubernetes.io/master: ""
podAnnotations:
  openshift.io/required-scc: restricted-v2
monitoring:
  serviceMonitor:
    enabled: true
  rules:
    enabled: true
