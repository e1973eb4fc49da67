//! Controllers, as the workloads whose replicas and retries a drain must count.

use super::*;

const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";

fn replica_set(hash: &str, replicas: i32) -> Value {
    let labels = format!("{{app: web, pod-template-hash: {hash}}}");
    object("apps/v1", "ReplicaSet", &format!("d/web-{hash}"))
        .with(&format!(
            "spec: {{replicas: {replicas}, selector: {{matchLabels: {labels}}}}}"
        ))
        .owned_by(&object("apps/v1", "Deployment", "d/web"))
}

#[test]
fn a_deployment_is_one_workload_through_a_rollout() {
    let stale = replica_set("stale", 0).note(DESIRED, "9");
    let [old, new] = [("old", 3), ("new", 2)].map(|(x, n)| replica_set(x, n).note(DESIRED, "4"));
    let pods = [pod("p", "").owned_by(&old), pod("q", "").owned_by(&new)];
    let cluster = cluster([stale, old, new].into_iter().chain(pods));
    let web = &cluster.workloads()["Deployment/d/web"];
    assert_eq!((web.replicas, web.pod_selector.as_str()), (4, "app=web"));
    assert_eq!(
        web.controllers,
        ["ReplicaSet/web-new", "ReplicaSet/web-old"]
    );
    assert_eq!(
        ["p", "q"].map(|x| shape(&cluster, x).workload()),
        [&web.id; 2]
    );
}

#[test]
fn a_controller_of_any_kind_is_a_workload_but_a_daemon_set_is_none() {
    for (api, kind, workload) in [
        ("apps/v1", "StatefulSet", "StatefulSet/d/c"),
        ("v1", "ReplicationController", "ReplicationController/d/c"),
        ("batch/v1", "Job", "Job/d/c"),
        ("apps.kruise.io/v1alpha1", "CloneSet", "CloneSet/d/c"),
        ("apps/v1", "DaemonSet", ""),
    ] {
        let owner = object(api, kind, "d/c");
        let cluster = cluster([pod("p", "").owned_by(&owner), owner]);
        assert_eq!(shape(&cluster, "p").workload(), workload);
    }
}

#[test]
fn a_job_survives_as_many_evictions_as_its_failure_policy_lets_it() {
    let disruption = |action: &str| {
        format!("{{action: {action}, onPodConditions: [{{type: DisruptionTarget}}]}}")
    };
    let exit = |action: &str, test: &str| format!("{{action: {action}, onExitCodes: {{{test}}}}}");
    let (killed, unrelated) = ("operator: In, values: [137]", "operator: In, values: [42]");
    for (rules, limit) in [
        (vec![], Some(6)),
        (vec![disruption("Ignore")], None),
        (vec![disruption("Count")], Some(6)),
        (vec![disruption("FailJob")], Some(0)),
        (vec![exit("FailJob", unrelated), disruption("Ignore")], None),
        (vec![exit("FailJob", killed), disruption("Ignore")], Some(0)),
        (vec![disruption("Ignore"), exit("FailJob", killed)], None),
        (
            vec![exit("FailJob", "operator: NotIn, values: [42]")],
            Some(0),
        ),
        (vec![exit("Ignore", killed)], Some(6)),
    ] {
        let job = object("batch/v1", "Job", "d/j")
            .with(&format!(
                "spec: {{podFailurePolicy: {{rules: [{}]}}}}",
                rules.join(", ")
            ))
            .with("status: {failed: 2, uncountedTerminatedPods: {failed: [uid]}}");
        let retries = cluster([job])
            .workloads()
            .get("Job/d/j")
            .and_then(|x| x.retries);
        let found = retries.map(|x| (x.backoff_limit, x.failures));
        assert_eq!(found, limit.map(|limit| (limit, 3)), "{rules:?}");
    }
}

#[test]
fn a_pods_memory_limit_is_the_most_that_it_may_use_at_one_time() {
    let of = |gib: i32| format!("resources: {{limits: {{memory: {gib}Gi}}}}");
    let (one, two, five) = (of(1), of(2), of(5));
    for (spec, gib) in [
        ("containers: [{}]".to_owned(), 0),
        (format!("containers: [{{{one}}}, {{{two}}}, {{}}]"), 3),
        (
            format!("containers: [{{{one}}}], initContainers: [{{{five}}}]"),
            5,
        ),
        (
            format!("containers: [{{{one}}}], initContainers: [{{{two}, restartPolicy: Always}}]"),
            3,
        ),
        (format!("containers: [{{{one}}}], {five}"), 5),
    ] {
        let cluster = cluster([pod("p", &spec)]);
        assert_eq!(shape(&cluster, "p").memory_limit_bytes, gib * GIB, "{spec}");
    }
}

#[test]
fn karpenters_annotation_protects_pods_and_nodes_unless_it_is_false() {
    for (value, protects) in [
        ("true", true),
        ("True", true),
        ("4h", true),
        ("false", false),
    ] {
        let objects = [pod("p", ""), node("n")];
        let cluster = cluster(objects.map(|x| x.note("karpenter.sh/do-not-disrupt", value)));
        let facts = shape(&cluster, "p").drain.as_ref().unwrap();
        let node = &cluster.nodes()["n"];
        assert_eq!(
            [facts.do_not_disrupt, node.scale_down_disabled],
            [protects; 2]
        );
    }
}

#[test]
fn a_successor_requests_the_larger_of_the_pod_and_its_template() {
    let containers =
        |requests: &str| format!("containers: [{{resources: {{requests: {{{requests}}}}}}}]");
    let template = containers("cpu: '3', memory: 1Gi");
    let set = replica_set("a", 1).with(&format!("spec: {{template: {{spec: {{{template}}}}}}}"));
    let bound = |name, requests| pod(name, &format!("nodeName: host, {}", containers(requests)));
    let pods = [
        bound("resized", "cpu: 200m, memory: 2Gi"),
        bound("larger", "cpu: '4', memory: 1Gi"),
        bound("admitted", "cpu: 200m, memory: 2Gi").note("vpaUpdates", "container 0: cpu request"),
        pod("pending", &containers("cpu: 200m")),
    ];
    let cluster = cluster(pods.map(|x| x.owned_by(&set)).into_iter().chain([set]));
    let resized = shape(&cluster, "resized");
    assert_eq!(resized.requests["cpu"], 200);
    assert_eq!(
        resized.successor_requests,
        map(&[("cpu", 3000), ("memory", 2 * GIB)])
    );
    for name in ["larger", "admitted", "pending"] {
        assert!(
            shape(&cluster, name).successor_requests.is_empty(),
            "{name}"
        );
    }
}
