apiVersion: sim.plimsoll.io/v1alpha1
kind: Timeline
metadata:
  name: ceiling
spec:
  description: >-
    Demand rises three times while earlier machines still boot. Cluster Autoscaler was
    reported to reach 12 nodes here, with maxNodesTotal at 10.
  steps:
    - at: 1m
      scale: {kind: Deployment, name: load, replicas: 24}
    - at: 1m10s
      scale: {kind: Deployment, name: load, replicas: 32}
    - at: 1m20s
      scale: {kind: Deployment, name: load, replicas: 40}
---
apiVersion: autoscaling.openshift.io/v1
kind: ClusterAutoscaler
metadata:
  name: default
spec:
  resourceLimits:
    maxNodesTotal: 10
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker-a
  namespace: openshift-machine-api
  annotations:
    machine.openshift.io/vCPU: "2"
    machine.openshift.io/memoryMb: "8192"
spec:
  replicas: 1
  selector:
    matchLabels: {machine.openshift.io/cluster-api-machineset: worker-a}
  template:
    metadata:
      labels: {machine.openshift.io/cluster-api-machineset: worker-a}
    spec:
      metadata:
        labels: {node-role.kubernetes.io/worker: ""}
      providerSpec: {}
---
apiVersion: autoscaling.openshift.io/v1beta1
kind: MachineAutoscaler
metadata:
  name: worker-a
  namespace: openshift-machine-api
spec:
  minReplicas: 1
  maxReplicas: 3
  scaleTargetRef: {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: worker-a}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker-b
  namespace: openshift-machine-api
  annotations:
    machine.openshift.io/vCPU: "2"
    machine.openshift.io/memoryMb: "8192"
spec:
  replicas: 2
  selector:
    matchLabels: {machine.openshift.io/cluster-api-machineset: worker-b}
  template:
    metadata:
      labels: {machine.openshift.io/cluster-api-machineset: worker-b}
    spec:
      metadata:
        labels: {node-role.kubernetes.io/worker: ""}
      providerSpec: {}
---
apiVersion: autoscaling.openshift.io/v1beta1
kind: MachineAutoscaler
metadata:
  name: worker-b
  namespace: openshift-machine-api
spec:
  minReplicas: 1
  maxReplicas: 3
  scaleTargetRef: {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: worker-b}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker-c
  namespace: openshift-machine-api
  annotations:
    machine.openshift.io/vCPU: "2"
    machine.openshift.io/memoryMb: "8192"
spec:
  replicas: 2
  selector:
    matchLabels: {machine.openshift.io/cluster-api-machineset: worker-c}
  template:
    metadata:
      labels: {machine.openshift.io/cluster-api-machineset: worker-c}
    spec:
      metadata:
        labels: {node-role.kubernetes.io/worker: ""}
      providerSpec: {}
---
apiVersion: autoscaling.openshift.io/v1beta1
kind: MachineAutoscaler
metadata:
  name: worker-c
  namespace: openshift-machine-api
spec:
  minReplicas: 1
  maxReplicas: 3
  scaleTargetRef: {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: worker-c}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: load
spec:
  replicas: 20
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
---
apiVersion: v1
kind: Node
metadata:
  name: master-0
  labels: {node-role.kubernetes.io/master: ""}
spec:
  taints: [{key: node-role.kubernetes.io/master, effect: NoSchedule}]
status:
  capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: master-1
  labels: {node-role.kubernetes.io/master: ""}
spec:
  taints: [{key: node-role.kubernetes.io/master, effect: NoSchedule}]
status:
  capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: master-2
  labels: {node-role.kubernetes.io/master: ""}
spec:
  taints: [{key: node-role.kubernetes.io/master, effect: NoSchedule}]
status:
  capacity: {cpu: "4", memory: 16Gi, pods: "110"}
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
