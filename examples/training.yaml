# A training job asks for its GPUs as a gang, through a ProvisioningRequest, and its pods claim them through DRA.
# A second gang is too large, so nothing is bought for it:
#   plimsoll simulate examples/training.yaml
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: gpu
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "4"
    machine.openshift.io/vCPU: "32"
    machine.openshift.io/memoryMb: "262144"
    capacity.cluster-autoscaler.kubernetes.io/dra-driver: gpu.example.com
    capacity.cluster-autoscaler.kubernetes.io/gpu-count: "4"
spec: {replicas: 0}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-gpus}
spec:
  spec:
    devices:
      requests: [{name: gpus, exactly: {deviceClassName: gpu, count: 2}}]
---
apiVersion: v1
kind: PodTemplate
metadata: {name: trainer}
template:
  spec:
    containers: [{name: train, resources: {requests: {cpu: "8"}}}]
    resourceClaims: [{name: gpus, resourceClaimTemplateName: two-gpus}]
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: train}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets: [{podTemplateRef: {name: trainer}, count: 4}]
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: vast}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets: [{podTemplateRef: {name: trainer}, count: 12}]
  parameters: {ValidUntilSeconds: "1800"}
---
apiVersion: sim.plimsoll.io/v1alpha1
kind: Timeline
metadata: {name: training}
spec:
  description: The job starts once its room is there, and runs for an hour.
  flags: [--enable-provisioning-requests]
  groups:
    gpu:
      gpuDriverTime: 2m
      devices: [{driver: gpu.example.com, count: 4, attributes: {model: h100}, capacity: {memory: 80Gi}}]
  steps:
    - at: 6m
      apply:
        apiVersion: batch/v1
        kind: Job
        metadata: {name: train}
        spec:
          parallelism: 4
          template:
            metadata:
              annotations:
                autoscaling.x-k8s.io/consume-provisioning-request: train
                sim.plimsoll.io/run-seconds: "3600"
            spec:
              containers: [{name: train, resources: {requests: {cpu: "8"}}}]
              resourceClaims: [{name: gpus, resourceClaimTemplateName: two-gpus}]
