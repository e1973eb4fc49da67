use plimsoll_proto::v1::{DeleteMark, Machine};

use super::*;

fn converted(api: &str, edit: impl Fn(Value) -> Value, more: Vec<Value>) -> Machine {
    let set = group(api, "MachineSet", "a");
    let cluster = cluster([edit(machine("m", &set)), set].into_iter().chain(more));
    cluster.machines()[&format!("{HOME}/m")].clone()
}

#[test]
fn a_machine_finds_its_node_by_reference_then_provider_id_then_annotation() {
    let nodes = vec![
        node("by-id").with("spec: {providerID: 'aws:///zone/i-1'}"),
        node("by-note").note("machine.openshift.io/machine", &format!("{HOME}/m")),
    ];
    let host = |yaml: &str| converted(MAPI, |machine| machine.with(yaml), nodes.clone()).node;
    assert_eq!(
        host("spec: {providerID: 'aws:////i-1'}, status: {nodeRef: {name: gone}}"),
        "gone"
    );
    assert_eq!(host("spec: {providerID: 'aws:////i-1'}"), "by-id");
    assert_eq!(host("spec: {providerID: 'aws:////i-2'}"), "by-note");

    let named = |namespace| {
        vec![
            node("n")
                .note("cluster.x-k8s.io/machine", "m")
                .note("cluster.x-k8s.io/cluster-namespace", namespace),
        ]
    };
    assert_eq!(converted(CAPI2, |machine| machine, named(HOME)).node, "n");
    assert_eq!(converted(CAPI2, |machine| machine, named("other")).node, "");

    let scale_set = |set| {
        format!("spec: {{providerID: 'azure:///virtualMachineScaleSets/{set}/virtualMachines/0'}}")
    };
    assert_eq!(
        converted(
            CAPI2,
            |machine| machine.with(&scale_set("a")),
            vec![node("n").with(&scale_set("b"))]
        )
        .node,
        ""
    );
}

#[test]
fn failed_is_a_phase_and_broken_is_what_the_controller_sees() {
    for (api, status, expected) in [
        (
            MAPI,
            "phase: Provisioning, errorMessage: slow",
            (false, true, "slow"),
        ),
        (MAPI, "phase: Failed", (true, true, "")),
        (
            MAPI,
            "phase: Running, errorMessage: null",
            (false, false, ""),
        ),
        (
            CAPI1,
            "phase: Failed, failureReason: Quota",
            (true, true, "Quota"),
        ),
        (
            CAPI2,
            "deprecated: {v1beta1: {failureMessage: quota}}",
            (false, true, "quota"),
        ),
        (
            CAPI2,
            "conditions: [{type: HealthCheckSucceeded, status: 'False'}]",
            (false, true, ""),
        ),
    ] {
        let machine = converted(
            api,
            |machine| machine.with(&format!("status: {{{status}}}")),
            vec![],
        );
        assert_eq!(
            (machine.failed, machine.broken, machine.error.as_str()),
            expected,
            "{api} {status}"
        );
    }
}

#[test]
fn marks_are_read_as_each_controller_reads_them() {
    for (api, key, value, mark) in [
        (
            MAPI,
            "machine.openshift.io/cluster-api-delete-machine",
            "2020-04-07 02:15:20 +0000 UTC",
            DeleteMark::ClusterAutoscaler,
        ),
        (
            MAPI,
            "machine.openshift.io/delete-machine",
            "",
            DeleteMark::Unspecified,
        ),
        (
            CAPI2,
            "cluster.x-k8s.io/delete-machine",
            "",
            DeleteMark::Person,
        ),
        (
            LEGACY,
            "cluster.k8s.io/delete-machine",
            "plimsoll:1",
            DeleteMark::Plimsoll,
        ),
    ] {
        assert_eq!(
            converted(api, |machine| machine.note(key, value), vec![]).mark(),
            mark
        );
    }
}

#[test]
fn a_machine_whose_owner_is_not_seen_has_no_group() {
    let deployment = group(CAPI2, "MachineDeployment", "a");
    let set = group(CAPI2, "MachineSet", "a-1").owned_by(&deployment);
    let successor = set.clone().with("metadata: {uid: another}");
    for others in [
        vec![],
        vec![set.clone()],
        vec![deployment.clone()],
        vec![deployment, successor],
    ] {
        let cluster = cluster([machine("m", &set)].into_iter().chain(others));
        assert_eq!(
            (cluster.members("").count(), problems(&cluster)),
            (1, vec![])
        );
    }
}

#[test]
fn a_machine_that_cannot_be_read_counts_and_freezes_its_group() {
    let set = group(MAPI, "MachineSet", "a");
    let cluster = cluster([
        machine("m", &set).with("status: {phase: [1], nodeRef: {name: host}}"),
        set,
    ]);
    assert_eq!(
        cluster.machine_of("host").unwrap().group,
        only_group(&cluster).id
    );
    assert_eq!(
        only_group(&cluster).frozen,
        format!("its Machine {HOME}/m cannot be read")
    );
    assert!(problems(&cluster)[0].starts_with(&format!("Machine/{HOME}/m: status.phase: ")));
}

#[test]
fn a_node_is_unready_since_its_first_bad_condition() {
    let conditions = |ready, disk| {
        let condition = |kind, status, second| json!({"type": kind, "status": status, "lastTransitionTime": format!("1970-01-01T00:00:0{second}Z")});
        let mut node = node("n");
        node["status"]["conditions"] = json!([
            condition("Ready", ready, 5),
            condition("DiskPressure", disk, 7),
            condition("PIDPressure", "True", 9)
        ]);
        let node = cluster([node]).nodes()["n"].clone();
        (node.ready, node.ready_changed_unix_ms)
    };
    assert_eq!(conditions("True", "False"), (true, 7000));
    assert_eq!(conditions("True", "True"), (false, 7000));
    assert_eq!(conditions("Unknown", "True"), (false, 5000));
}

#[test]
fn a_node_that_cannot_be_read_counts_and_is_frozen() {
    let cluster = cluster([node("n").with("status: {capacity: {memory: lots}}")]);
    assert_eq!(cluster.nodes()["n"].capacity["cpu"], 4000);
    assert!(
        cluster
            .problem_on("n")
            .unwrap()
            .message
            .starts_with("status.capacity.memory: \"lots\" is not a quantity")
    );
}

#[test]
fn a_machine_under_the_other_apis_authority_cannot_go() {
    for (authority, can_go) in [
        ("MachineAPI", true),
        ("ClusterAPI", false),
        ("Migrating", false),
    ] {
        let status = format!("status: {{authoritativeAPI: {authority}}}");
        let found = converted(MAPI, |machine| machine.with(&status), vec![]);
        assert_eq!(found.cannot_go.is_empty(), can_go, "{authority}");
    }
    let moved = "spec: {authoritativeAPI: ClusterAPI}, status: {authoritativeAPI: ClusterAPI}";
    let old = group(MAPI, "MachineSet", "a").with(moved);
    let new = group(CAPI2, "MachineSet", "a").with("metadata: {namespace: openshift-cluster-api}");
    let left_behind = machine("m", &old).with("status: {authoritativeAPI: MachineAPI}");
    let cluster = cluster([
        left_behind,
        machine("m", &new),
        machine("n", &new),
        old,
        new,
    ]);
    let cannot_go =
        |name: &str| &cluster.machines()[&format!("openshift-cluster-api/{name}")].cannot_go;
    assert!(cannot_go("m").contains("authoritativeAPI MachineAPI"));
    assert_eq!(cannot_go("n"), "");
}

/// The label's value is what Cluster API gives for this name.
#[test]
fn a_pool_with_a_long_name_finds_its_machines_by_its_hash() {
    let pool = group(CAPI2, "MachinePool", &"machineSetName".repeat(12))
        .note("plimsoll.io/honours-delete-marks", "true");
    let member = object(CAPI2, "Machine", &format!("{HOME}/m"))
        .with("metadata: {labels: {cluster.x-k8s.io/pool-name: hash_FR_ghQ_z}}");
    let cluster = cluster([pool, member]);
    let pool = only_group(&cluster);
    assert_eq!(
        pool.machine_selector,
        "cluster.x-k8s.io/pool-name=hash_FR_ghQ_z"
    );
    assert_eq!(
        (cluster.member_count(&pool.id), &*pool.cannot_shrink),
        (1, "")
    );
}

#[test]
fn a_pool_shrinks_only_if_it_is_known_to_honour_marks() {
    const HONOURS: &str = "plimsoll.io/honours-delete-marks";
    const IGNORES: &str = "plimsoll.io/ignores-delete-marks";
    for (kind, notes, blamed) in [
        ("AzureMachinePool", &[][..], None),
        ("DockerMachinePool", &[], None),
        ("AWSMachinePool", &[], Some(HONOURS)),
        ("OCIMachinePool", &[], Some(HONOURS)),
        ("", &[], Some(HONOURS)),
        ("OCIMachinePool", &[(HONOURS, "true")], None),
        ("OCIMachinePool", &[(HONOURS, "yes")], Some(HONOURS)),
        ("AzureMachinePool", &[(HONOURS, "false")], Some(HONOURS)),
        (
            "AzureMachinePool",
            &[(HONOURS, "true"), (IGNORES, "")],
            Some(IGNORES),
        ),
    ] {
        let reference = format!("infrastructureRef: {{kind: '{kind}', name: p}}");
        let pool = group(CAPI2, "MachinePool", "p")
            .with(&format!("spec: {{template: {{spec: {{{reference}}}}}}}"));
        let pool = notes.iter().fold(pool, |pool, (key, x)| pool.note(key, x));
        let cluster = cluster([machine("m", &pool), pool]);
        let why = &only_group(&cluster).cannot_shrink;
        let is_right = blamed.map_or(why.is_empty(), |key| why.contains(key));
        assert!(is_right, "{kind} {notes:?}: {why}");
    }
}
