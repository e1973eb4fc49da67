//! What a Machine says of its Node, against what the collector sees.

use plimsoll_proto::rules::is_dead;

use super::*;

const DAY_MS: i64 = 86_400_000;
const READY: &str = "conditions: [{type: NodeReady, status: 'True'}]";

fn member(set: &Value, name: &str, status: &str) -> Value {
    machine(name, set).with(&format!("status: {{nodeRef: {{name: {name}}}, {status}}}"))
}

#[test]
fn a_machine_that_calls_its_node_ready_is_never_dead() {
    let silent = node("m").with("status: {conditions: [{type: Ready, status: Unknown}]}");
    for (api, status, vouches) in [
        (CAPI2, READY, true),
        (CAPI1, &format!("v1beta2: {{{READY}}}"), true),
        (
            CAPI1,
            "conditions: [{type: NodeHealthy, status: 'True'}]",
            true,
        ),
        (CAPI1, &format!("phase: Failed, {READY}"), true),
        (
            CAPI2,
            "conditions: [{type: NodeReady, status: Unknown}, {type: NodeHealthy, status: 'True'}]",
            false,
        ),
        (CAPI2, "conditions: [{type: Ready, status: 'True'}]", false),
        (MAPI, "phase: Running", false),
    ] {
        let set = group(api, "MachineSet", "a");
        let cluster = cluster([member(&set, "m", status), silent.clone(), set]);
        let machine = cluster.machine_of("m").unwrap();
        assert_eq!(is_dead(&cluster, machine, DAY_MS), !vouches, "{status}");
        assert_eq!(machine.cannot_go.is_empty(), !vouches, "{status}");
    }
}

#[test]
fn a_machine_and_a_node_that_agree_keep_nothing() {
    let set = group(CAPI2, "MachineSet", "a");
    let cluster = cluster([member(&set, "m", READY), node("m"), set]);
    assert_eq!(cluster.machine_of("m").unwrap().cannot_go, "");
    assert_eq!(problems(&cluster), [""; 0]);
}

#[test]
fn a_cluster_is_frozen_if_it_has_nodes_and_none_is_here() {
    let set = group(CAPI2, "MachineSet", "a");
    let with_id =
        |object: Value, id| object.with(&format!("spec: {{providerID: 'aws:///z/{id}'}}"));
    let gone = |kind, reason| {
        let status = format!("conditions: [{{type: {kind}, status: 'False', reason: {reason}}}]");
        vec![member(&set, "m", &status)]
    };
    let running = || member(&set, "m", READY);
    let deleting = "metadata: {deletionTimestamp: '1970-01-01T00:00:00Z'}";
    for (about, objects, is_frozen) in [
        ("elsewhere", vec![running(), node("other")], true),
        (
            "without conditions",
            vec![member(&set, "m", "phase: Running")],
            true,
        ),
        ("unready elsewhere", gone("NodeReady", "NodeNotReady"), true),
        (
            "a namesake",
            vec![with_id(running(), "i-1"), with_id(node("m"), "i-2")],
            true,
        ),
        (
            "here",
            vec![with_id(running(), "I-1"), with_id(node("m"), "i-1")],
            false,
        ),
        (
            "one is here",
            vec![running(), member(&set, "k", READY), node("k")],
            false,
        ),
        (
            "named",
            vec![
                running(),
                node("k").note("cluster.x-k8s.io/cluster-name", "lab"),
            ],
            false,
        ),
        ("at zero", vec![], false),
        ("booting", vec![machine("m", &set)], false),
        ("deleting", vec![running().with(deleting)], false),
        ("failed", vec![member(&set, "m", "phase: Failed")], false),
        ("deleted", gone("NodeReady", "NodeDeleted"), false),
        ("not found", gone("NodeHealthy", "NodeNotFound"), false),
    ] {
        let cluster = cluster(objects.into_iter().chain([set.clone()]));
        let has_problem = cluster
            .problems()
            .contains_key(&format!("Cluster/{HOME}/lab"));
        let found = (!only_group(&cluster).frozen.is_empty(), has_problem);
        assert_eq!(found, (is_frozen, is_frozen), "{about}");
    }
}

#[test]
fn one_clusters_nodes_do_not_vouch_for_another() {
    let ours = group(CAPI2, "MachineSet", "ours");
    let theirs = group(CAPI2, "MachineSet", "theirs").with("spec: {clusterName: prod}");
    let machines = [member(&ours, "m", READY), member(&theirs, "k", READY)];
    let cluster = cluster(machines.into_iter().chain([ours, theirs, node("m")]));
    let frozen = cluster.groups().values().filter(|x| !x.frozen.is_empty());
    assert_eq!(Vec::from_iter(frozen.map(|x| &x.name)), ["theirs"]);
}

#[test]
fn a_pool_without_machines_tells_of_its_nodes_too() {
    let pool = group(CAPI2, "MachinePool", "p")
        .with("spec: {providerIDList: ['aws:///z/i-1']}, status: {nodeRefs: [{name: k}]}");
    assert_ne!(only_group(&cluster([pool.clone()])).frozen, "");
    let host = node("k").with("spec: {providerID: 'aws:///z/i-1'}");
    assert_eq!(only_group(&cluster([pool, host])).frozen, "");
}
