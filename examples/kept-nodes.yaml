# Four empty nodes, two of them labelled keep=true. With python-engine/keep_nodes.py those two stay.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: pinned
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "3"
    machine.openshift.io/vCPU: "8"
    machine.openshift.io/memoryMb: "32768"
spec:
  replicas: 2
  template: {spec: {metadata: {labels: {keep: "true"}}}}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: spare
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "3"
    machine.openshift.io/vCPU: "8"
    machine.openshift.io/memoryMb: "32768"
spec:
  replicas: 2
