use super::*;

pub fn user(name: &str) -> Value {
    pod(
        name,
        "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]",
    )
}

pub fn claim() -> Value {
    object("v1", "PersistentVolumeClaim", "d/c").with("spec: {storageClassName: fast}")
}

pub fn bound_claim() -> Value {
    claim().with("spec: {volumeName: pv}, status: {phase: Bound}")
}

pub fn volume() -> Value {
    object("v1", "PersistentVolume", "pv").with(
        "spec: {csi: {driver: ebs, volumeHandle: h}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}}",
    )
}

pub fn class() -> Value {
    object("storage.k8s.io/v1", "StorageClass", "fast").with(
        "provisioner: kubernetes.io/aws-ebs, volumeBindingMode: WaitForFirstConsumer, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]",
    )
}

fn admits(cluster: &Cluster, labels: &[(&str, &str)]) -> bool {
    shape(cluster, "p")
        .volume_affinity
        .iter()
        .all(|selector| selector.matches("host", &map(labels)))
}

fn drivers(cluster: &Cluster) -> Vec<&str> {
    cluster
        .pod("d/p")
        .unwrap()
        .attachments()
        .iter()
        .map(|x| x.driver.as_str())
        .collect()
}

#[test]
fn a_bound_claim_ties_the_pod_to_its_volume() {
    let cluster = cluster([user("p"), bound_claim(), volume(), class()]);
    assert!(admits(&cluster, &[("zone", "b")]) && !admits(&cluster, &[("zone", "a")]));
    assert_eq!(
        (drivers(&cluster), shape(&cluster, "p").unplaceable.as_str()),
        (vec!["ebs"], "")
    );
}

#[test]
fn an_ephemeral_volume_is_made_anew_where_the_successor_goes() {
    let zones = |node: &str, owner: &str, class: Value| {
        let spec = format!("nodeName: '{node}', volumes: [{{name: v, ephemeral: {{}}}}]");
        let claim = bound_claim().with("metadata: {name: p-v}");
        let claim = claim.owned_by(&pod(owner, ""));
        let cluster = cluster([pod("p", &spec), claim, volume(), class]);
        assert_eq!(drivers(&cluster), ["ebs"]);
        ["a", "b"].map(|zone| admits(&cluster, &[("zone", zone)]))
    };
    assert_eq!(zones("host", "p", class()), [true, false]);
    assert_eq!(zones("", "p", class()), [false, true]);
    assert_eq!(zones("host", "other", class()), [false, true]);
    let at_once = class().with("volumeBindingMode: Immediate");
    assert_eq!(zones("host", "p", at_once), [false, true]);
}

#[test]
fn an_unbound_claim_ties_the_pod_to_its_class() {
    let ephemeral = pod("p", "volumes: [{name: v, ephemeral: {}}]");
    for objects in [
        [user("p"), claim(), class()],
        [ephemeral, claim().with("metadata: {name: p-v}"), class()],
    ] {
        let cluster = cluster(objects);
        assert!(admits(&cluster, &[("zone", "a")]) && !admits(&cluster, &[("zone", "b")]));
        assert_eq!(drivers(&cluster), ["ebs.csi.aws.com"]);
    }
    let chosen = cluster([
        user("p"),
        claim().note("volume.kubernetes.io/selected-node", "other"),
        class(),
    ]);
    assert!(!admits(&chosen, &[("zone", "a")]));
    let local = cluster([
        user("p"),
        claim(),
        class().with("provisioner: kubernetes.io/no-provisioner"),
    ]);
    assert!(shape(&local, "p").unmodelled.contains("d/c"));
}

#[test]
fn zone_labels_on_a_volume_count_under_either_name() {
    let labelled = object("v1", "PersistentVolume", "pv")
        .with("metadata: {labels: {failure-domain.beta.kubernetes.io/zone: a__b}}");
    let cluster = cluster([user("p"), bound_claim(), labelled]);
    let zone = "topology.kubernetes.io/zone";
    assert!(
        admits(&cluster, &[(zone, "b")])
            && admits(&cluster, &[])
            && !admits(&cluster, &[(zone, "c")])
    );
}

#[test]
fn a_claim_that_no_node_can_serve_is_named() {
    let exclusive = bound_claim().with("spec: {accessModes: [ReadWriteOncePod]}");
    for (objects, why) in [
        (vec![], "does not exist"),
        (vec![claim()], "is not bound yet"),
        (
            vec![claim(), class().with("volumeBindingMode: Immediate")],
            "is not bound yet",
        ),
        (
            vec![bound_claim()],
            "is bound to a volume that does not exist",
        ),
        (
            vec![
                bound_claim().with("metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}"),
                volume(),
            ],
            "is being deleted",
        ),
        (
            vec![
                exclusive,
                volume(),
                user("q").with("spec: {nodeName: host}"),
            ],
            "is ReadWriteOncePod, and another pod uses it",
        ),
    ] {
        let cluster = cluster([user("p")].into_iter().chain(objects));
        assert_eq!(shape(&cluster, "p").unplaceable, format!("claim d/c {why}"));
    }
}

#[test]
fn a_node_has_its_drivers_attach_limits() {
    let limits = object("storage.k8s.io/v1", "CSINode", "host")
        .with("spec: {drivers: [{name: ebs, allocatable: {count: 25}}, {name: nfs}]}");
    for objects in [[node("host"), limits.clone()], [limits, node("host")]] {
        assert_eq!(
            cluster(objects).nodes()["host"].volume_limits,
            map(&[("ebs", 25)])
        );
    }
}

/// Class `fast` of a driver that may report its capacity, and a pod that claims 10Gi of it.
fn claiming_10_gib(reports: bool, more: impl IntoIterator<Item = Value>) -> Cluster {
    let driver = object("storage.k8s.io/v1", "CSIDriver", "lvm")
        .with(&format!("spec: {{storageCapacity: {reports}}}"));
    let objects = [
        user("p"),
        claim().with("spec: {resources: {requests: {storage: 10Gi}}}"),
        class().with("provisioner: lvm, allowedTopologies: []"),
        driver,
    ];
    cluster(objects.into_iter().chain(more))
}

fn pool(name: &str, label: &str, room: &str) -> Value {
    object(
        "storage.k8s.io/v1",
        "CSIStorageCapacity",
        &format!("csi/{name}"),
    )
    .with(&format!(
        "storageClassName: fast, nodeTopology: {{matchLabels: {{{label}}}}}, {room}"
    ))
}

#[test]
fn a_nodes_own_storage_is_told_with_the_node() {
    for label in ["lvm.example/node: id-7", "lvm.example/box: host"] {
        let host = node("host").with(&format!("metadata: {{labels: {{{label}}}}}"));
        let pool = pool("x", label, "capacity: 30Gi, maximumVolumeSize: 4Gi");
        for more in [[host.clone(), pool.clone()], [pool.clone(), host.clone()]] {
            let cluster = claiming_10_gib(true, more);
            assert_eq!(cluster.nodes()["host"].storage, map(&[("fast", 4 * GIB)]));
            assert_eq!(shape(&cluster, "p").storage, map(&[("fast", 10 * GIB)]));
        }
        assert!(
            shape(&claiming_10_gib(false, [host, pool]), "p")
                .storage
                .is_empty()
        );
    }
}

#[test]
fn shared_storage_ties_the_pod_to_where_there_is_room() {
    let full = pool("a", "zone: a", "capacity: 9Gi");
    let cluster = claiming_10_gib(true, [full.clone(), pool("b", "zone: b", "capacity: 10Gi")]);
    assert!(admits(&cluster, &[("zone", "b")]) && !admits(&cluster, &[("zone", "a")]));
    assert!(shape(&cluster, "p").storage.is_empty());
    assert!(admits(
        &claiming_10_gib(true, [pool("all", "", "capacity: 1Ti")]),
        &[]
    ));
    assert!(
        shape(&claiming_10_gib(true, [full]), "p")
            .unplaceable
            .contains("free storage")
    );
}
