# A day of demand from bad-day.csv. The cloud takes two spot nodes back, and later a zone is down for two hours:
#   plimsoll simulate examples/bad-day.yaml --prices examples/prices.csv
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: spot-a
  namespace: openshift-machine-api
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "10"
    machine.openshift.io/vCPU: "4"
    machine.openshift.io/memoryMb: "16384"
spec:
  replicas: 2
  template:
    spec:
      metadata: {labels: {topology.kubernetes.io/zone: us-east-1a}}
      providerSpec: {value: {instanceType: m6i.xlarge, spotMarketOptions: {}}}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker-b
  namespace: openshift-machine-api
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "10"
    machine.openshift.io/vCPU: "4"
    machine.openshift.io/memoryMb: "16384"
spec:
  replicas: 1
  template:
    spec:
      metadata: {labels: {topology.kubernetes.io/zone: us-east-1b}}
      providerSpec: {value: {instanceType: m6i.xlarge}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 8
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: web
          resources: {requests: {cpu: "1", memory: 2Gi}}
---
apiVersion: sim.plimsoll.io/v1alpha1
kind: Timeline
metadata: {name: bad-day}
spec:
  flags: [--expander=price]
  series:
    - file: bad-day.csv
  steps:
    - at: 9h30m
      interrupt: {group: spot-a, nodes: 2}
    - at: 15h30m
      failZone: {zone: us-east-1a, for: 2h}
