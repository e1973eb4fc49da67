apiVersion: sim.plimsoll.io/v1alpha1
kind: Timeline
metadata:
  name: stale-mark
spec:
  description: >-
    Cluster Autoscaler left a delete mark on the machine that runs the database, so the
    next scale-down would take that machine, busy or not.
  steps:
    - at: 0s
      patch:
        kind: Machine
        name: worker-001
        with:
          metadata:
            annotations:
              machine.openshift.io/cluster-api-delete-machine: 2020-04-07 02:15:20.314564427 +0000 UTC m=+702.255500233
    - at: 1m
      scale: {kind: Deployment, name: load, replicas: 9}
    - at: 8m
      scale: {kind: Deployment, name: load, replicas: 0}
---
apiVersion: autoscaling.openshift.io/v1
kind: ClusterAutoscaler
metadata:
  name: default
spec:
  scaleDown:
    enabled: true
    delayAfterAdd: 2m
    unneededTime: 2m
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker
  namespace: openshift-machine-api
  annotations:
    machine.openshift.io/vCPU: "2"
    machine.openshift.io/memoryMb: "8192"
spec:
  replicas: 1
  selector:
    matchLabels: {machine.openshift.io/cluster-api-machineset: worker}
  template:
    metadata:
      labels: {machine.openshift.io/cluster-api-machineset: worker}
    spec:
      metadata:
        labels: {node-role.kubernetes.io/worker: ""}
      providerSpec: {}
---
apiVersion: autoscaling.openshift.io/v1beta1
kind: MachineAutoscaler
metadata:
  name: worker
  namespace: openshift-machine-api
spec:
  minReplicas: 1
  maxReplicas: 3
  scaleTargetRef: {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: worker}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: database
spec:
  replicas: 1
  selector:
    matchLabels: {app: database}
  template:
    metadata:
      labels: {app: database}
    spec:
      containers:
        - name: database
          image: example/database
          resources:
            requests: {cpu: 250m, memory: 6Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: load
spec:
  replicas: 0
  selector:
    matchLabels: {app: load}
  template:
    metadata:
      labels: {app: load}
    spec:
      containers:
        - name: load
          image: example/load
          resources:
            requests: {cpu: 250m, memory: 2Gi}
