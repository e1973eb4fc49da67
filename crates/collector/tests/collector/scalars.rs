//! Saved objects mean the same however their scalars are quoted.

use super::*;

/// `<x>` stands for text that YAML would read as a number, and `(x)` for a number or a switch.
const OBJECTS: &str = "
- {apiVersion: v1, kind: Node, metadata: {name: <1>, labels: {rack: <7>}},
   spec: {providerID: <11>, unschedulable: (true), taints: [{key: <2>, value: <3>, effect: NoSchedule}]}}
- {apiVersion: v1, kind: Pod, metadata: {name: <4>, namespace: <2024>},
   spec: {nodeName: <1>, priority: (5), hostNetwork: (true), nodeSelector: {rack: <7>},
     containers: [{ports: [{containerPort: (80)}]}],
     volumes: [{persistentVolumeClaim: {claimName: <6>}}],
     affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
       {topologyKey: <8>, namespaces: [<2024>], matchLabelKeys: [<9>],
        labelSelector: {matchExpressions: [{key: <9>, operator: In, values: [<1>]}]}}]}}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: <6>, namespace: <2024>},
   spec: {volumeName: <12>, storageClassName: <13>}, status: {phase: Bound}}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: <12>},
   spec: {csi: {driver: linode, volumeHandle: <123456>}}}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: linode}, spec: {storageCapacity: (true)}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: <14>}, value: (14)}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: d}, spec: {template: {spec: {priorityClassName: <14>}}}}
- {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachinePool, metadata: {name: p},
   spec: {replicas: (2), clusterName: <15>, failureDomains: [<1>], providerIDList: [<11>],
     template: {spec: {failureDomain: <1>}}}}
- {apiVersion: autoscaling.openshift.io/v1, kind: ClusterAutoscaler, metadata: {name: default},
   spec: {resourceLimits: {gpus: [{type: <4090>, min: (0), max: (2)}]},
     maxNodeProvisionTime: <0>, scaleUp: {newPodScaleUpDelay: <0>},
     scaleDown: {enabled: (true), delayAfterAdd: <0>, delayAfterDelete: <0>,
       delayAfterFailure: <0>, unneededTime: <0>, utilizationThreshold: <0.4>}}}
";

#[test]
fn quotes_may_be_missing_or_needless() {
    let read = |text, other| {
        let yaml = OBJECTS.replace(['<', '>'], text).replace(['(', ')'], other);
        cluster(serde_saphyr::from_str::<Vec<Value>>(&yaml).unwrap())
    };
    let right = read("'", "");
    assert_eq!(problems(&right), [""; 0]);
    assert_eq!(
        right.pod("2024/4").unwrap().attachments()[0].volume,
        "123456"
    );
    assert_eq!(read("", "'").snapshot(), right.snapshot());
}
