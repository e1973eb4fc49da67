apiVersion: sim.plimsoll.io/v1alpha1
kind: Timeline
metadata:
  name: above-max
spec:
  description: >-
    An idle group has 15 replicas and a maximum of 1. Cluster Autoscaler refuses the step
    to 14 for being above the maximum, and so never shrinks it.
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
  replicas: 15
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
  maxReplicas: 1
  scaleTargetRef: {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: worker}
