//! Working change by change gives the same snapshot as reading everything afresh.

use super::*;

/// Several versions of each of a few objects that depend on one another.
fn versions() -> Vec<Value> {
    let set = group(MAPI, "MachineSet", "a");
    let mirror =
        group(CAPI2, "MachineSet", "a").with("metadata: {namespace: openshift-cluster-api}");
    let deployment = group(CAPI2, "MachineDeployment", "d");
    let child = |name| group(CAPI2, "MachineSet", name).owned_by(&deployment);
    let pool = group(CAPI2, "MachinePool", "pool").with("spec: {providerIDList: [i-1, i-2]}");
    let controller = object("v1", "ReplicationController", "d/rc");
    let bounds = object(
        "autoscaling.openshift.io/v1beta1",
        "MachineAutoscaler",
        &format!("{HOME}/x"),
    )
    .with("spec: {minReplicas: 0, maxReplicas: 9, scaleTargetRef: {kind: MachineSet, name: a}}");
    let host = |name, id| node(name).with(&format!("spec: {{providerID: {id}}}"));
    let held = "spec: {schedulingGates: [{name: g}]}";
    vec![
        machine("m", &set),
        machine("m", &set).with("spec: {providerID: i-1}"),
        machine("m", &set).with("status: {phase: [1]}"),
        machine("m", &mirror),
        // Without the condition, its Cluster would be frozen only for a collector that never saw `n1`.
        machine("k", &child("d1")).with(
            "status: {nodeRef: {name: n1}, conditions: [{type: NodeReady, reason: NodeDeleted}]}",
        ),
        machine("k", &child("d2")),
        machine("k", &pool).with("spec: {providerID: i-2}"),
        machine("k", &child("d1")).with("status: {phase: [1]}"),
        set.clone()
            .with("spec: {authoritativeAPI: ClusterAPI}, status: {authoritativeAPI: ClusterAPI}"),
        set.clone().with("spec: {replicas: many}"),
        set,
        mirror,
        child("d1"),
        child("d2"),
        child("d2").with("spec: {replicas: 0}"),
        deployment.clone().with("spec: {clusterName: other}"),
        deployment,
        pool,
        object(CAPI2, "Cluster", &format!("{HOME}/lab")).with("spec: {paused: true}"),
        bounds.clone().with("spec: {minReplicas: 10}"),
        bounds.clone().with("spec: {scaleTargetRef: {name: b}}"),
        bounds,
        host("n1", "i-1"),
        host("n1", "i-2"),
        host("n2", "i-2").note("cluster.x-k8s.io/cluster-name", "lab"),
        node("n2").with("status: {capacity: {cpu: x}}"),
        object("storage.k8s.io/v1", "CSINode", "n1")
            .with("spec: {drivers: [{name: ebs, allocatable: {count: 2}}]}"),
        volumes::user("p").with(held),
        volumes::user("q").with("spec: {nodeName: n1}"),
        pod("p", "priority: high").with(held),
        pod("q", "").with(held).owned_by(&controller),
        pod("r", "").with(held).owned_by(&controller),
        controller,
        volumes::claim(),
        volumes::bound_claim(),
        volumes::bound_claim().with("spec: {accessModes: [ReadWriteOncePod]}"),
        volumes::volume(),
        volumes::class(),
        volumes::class().with("provisioner: kubernetes.io/no-provisioner"),
        policy::autoscaler("resourceLimits: {maxNodesTotal: 3}"),
        policy::autoscaler("resourceLimits: {maxNodesTotal: -3}"),
    ]
}

#[tokio::test(start_paused = true)]
async fn any_history_of_changes_gives_the_snapshot_of_a_fresh_start() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut versions = versions();
        // Beside Machine API only the mirrors are read, so half the runs go without it.
        versions.retain(|object| seed % 2 == 0 || object["apiVersion"] != MAPI);
        let rig = Rig::new(vec![], versions.clone());
        let mut reader = rig.reader().await;
        for _ in 0..100 {
            if random.u8(..20) == 0 {
                rig.link.set_faults(Faults {
                    refused: 1.0,
                    ..Faults::default()
                });
                rig.link.cut_watches(true);
            }
            for _ in 0..random.usize(1..4) {
                let object = &versions[random.usize(..versions.len())];
                if random.u8(..3) == 0 {
                    rig.delete(object).await
                } else {
                    rig.server.load(object.clone())
                }
            }
            rig.link.set_faults(Faults::default());
            reader.read_for(5 * SECOND).await;
            rig.assert_current(&reader).await;
        }
    }
}
