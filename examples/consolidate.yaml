# Two large nodes that are too busy for ordinary scale-down, and a spot group of small ones:
#   plimsoll simulate examples/consolidate.yaml --consolidate
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: large
  namespace: openshift-machine-api
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "10"
    machine.openshift.io/vCPU: "16"
    machine.openshift.io/memoryMb: "65536"
    plimsoll.io/hourly-price: "0.768"
spec: {replicas: 2, template: {spec: {providerSpec: {value: {instanceType: m6i.4xlarge}}}}}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: small
  namespace: openshift-machine-api
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "10"
    machine.openshift.io/vCPU: "4"
    machine.openshift.io/memoryMb: "16384"
    plimsoll.io/hourly-price: "0.08"
spec: {replicas: 0, template: {spec: {providerSpec: {value: {instanceType: m6i.xlarge, spotMarketOptions: {}}}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  template:
    spec:
      containers: [{name: web, resources: {requests: {cpu: "3", memory: 4Gi}}}]
