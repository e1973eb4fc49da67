# A small cluster as `kubectl get -o yaml` saves it, cut down to the fields that matter.
apiVersion: v1
kind: List
items:
  - apiVersion: autoscaling.openshift.io/v1
    kind: ClusterAutoscaler
    metadata:
      name: default
    spec:
      resourceLimits:
        maxNodesTotal: 6
        cores: {min: 4, max: 64}
      scaleDown:
        enabled: true
        unneededTime: 5m
  - apiVersion: machine.openshift.io/v1beta1
    kind: MachineSet
    metadata:
      name: worker
      namespace: openshift-machine-api
      annotations:
        machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "1"
        machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "4"
    spec:
      replicas: 1
      selector:
        matchLabels: {machine.openshift.io/cluster-api-machineset: worker}
      template:
        metadata:
          labels: {machine.openshift.io/cluster-api-machineset: worker}
  - apiVersion: machine.openshift.io/v1beta1
    kind: Machine
    metadata:
      name: worker-x7k2p
      namespace: openshift-machine-api
      creationTimestamp: "2026-01-30T08:00:00Z"
      labels: {machine.openshift.io/cluster-api-machineset: worker}
      annotations:
        machine.openshift.io/cluster-api-delete-machine: 2026-01-30 17:02:11.5 +0000 UTC m=+702.2
      ownerReferences:
        - {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: worker, controller: true}
    status:
      phase: Running
      nodeRef: {kind: Node, name: worker-x7k2p}
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-x7k2p
      creationTimestamp: "2026-01-30T08:04:00Z"
      labels: {kubernetes.io/hostname: worker-x7k2p}
    status:
      capacity: {cpu: "4", memory: 16Gi, pods: "110"}
      allocatable: {cpu: 3500m, memory: 15Gi, pods: "110"}
      conditions:
        - {type: Ready, status: "True", lastHeartbeatTime: "2026-01-31T09:15:00Z"}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-1
      namespace: shop
      creationTimestamp: "2026-01-30T08:10:00Z"
    spec:
      nodeName: worker-x7k2p
      containers:
        - name: web
          resources:
            requests: {cpu: "3", memory: 2Gi}
    status:
      phase: Running
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-2
      namespace: shop
      creationTimestamp: "2026-01-31T09:14:00Z"
    spec:
      containers:
        - name: web
          resources:
            requests: {cpu: "3", memory: 2Gi}
    status:
      phase: Pending
      conditions:
        - {type: PodScheduled, status: "False", reason: Unschedulable}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: report
      namespace: shop
      creationTimestamp: "2026-01-31T09:10:00Z"
    spec:
      containers:
        - name: report
          resources:
            requests:
              cpu: 500m
              memory: 20Gi
    status:
      phase: Pending
      conditions:
        - {type: PodScheduled, status: "False", reason: Unschedulable}
