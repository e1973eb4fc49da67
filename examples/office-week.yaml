# A week with office hours. Nodes are bought before each morning's rush, no pod is moved by day, and
# what the rush leaves half empty is consolidated at night:
#   plimsoll simulate examples/office-week.yaml
apiVersion: plimsoll.io/v1alpha1
kind: ScalingPolicy
metadata: {name: office, namespace: openshift-machine-api}
spec:
  timeZone: Europe/Berlin
  disruption:
    only: [{from: "22:00", to: "06:00"}]
    maxPerHour: 4
---
apiVersion: plimsoll.io/v1alpha1
kind: ScalingPolicy
metadata: {name: rush, namespace: openshift-machine-api}
spec:
  groups: {names: [large]}
  timeZone: Europe/Berlin
  schedules:
    - {name: morning, days: [Mon, Tue, Wed, Thu, Fri], from: "07:30", to: "10:00", minReplicas: 2}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: large
  namespace: openshift-machine-api
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "5"
    machine.openshift.io/vCPU: "16"
    machine.openshift.io/memoryMb: "65536"
    plimsoll.io/hourly-price: "0.768"
spec: {replicas: 0}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: small
  namespace: openshift-machine-api
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "5"
    machine.openshift.io/vCPU: "8"
    machine.openshift.io/memoryMb: "32768"
    plimsoll.io/hourly-price: "0.40"
spec: {replicas: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  template:
    spec:
      containers: [{name: web, resources: {requests: {cpu: "2", memory: 4Gi}}}]
---
apiVersion: sim.plimsoll.io/v1alpha1
kind: Timeline
metadata: {name: office-week}
spec:
  description: From Monday at midnight, with a rush from 08:00 to 13:00 on each working day, and a quiet evening.
  start: 2027-01-04 00:00 Europe/Berlin
  duration: 168h
  flags: [--consolidate]
  steps:
    - {at: 8h, scale: {kind: Deployment, name: web, replicas: 16}}
    - {at: 13h, scale: {kind: Deployment, name: web, replicas: 6}}
    - {at: 29h, scale: {kind: Deployment, name: web, replicas: 4}}
    - {at: 32h, scale: {kind: Deployment, name: web, replicas: 16}}
    - {at: 37h, scale: {kind: Deployment, name: web, replicas: 6}}
    - {at: 53h, scale: {kind: Deployment, name: web, replicas: 4}}
    - {at: 56h, scale: {kind: Deployment, name: web, replicas: 16}}
    - {at: 61h, scale: {kind: Deployment, name: web, replicas: 6}}
    - {at: 77h, scale: {kind: Deployment, name: web, replicas: 4}}
    - {at: 80h, scale: {kind: Deployment, name: web, replicas: 16}}
    - {at: 85h, scale: {kind: Deployment, name: web, replicas: 6}}
    - {at: 101h, scale: {kind: Deployment, name: web, replicas: 4}}
    - {at: 104h, scale: {kind: Deployment, name: web, replicas: 16}}
    - {at: 109h, scale: {kind: Deployment, name: web, replicas: 6}}
    - {at: 125h, scale: {kind: Deployment, name: web, replicas: 4}}
