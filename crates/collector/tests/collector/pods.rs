use plimsoll_proto::v1::{HostPort, Operator, Owner, PodState, SafeToEvict};

use super::*;

fn shape_of(pod: Value) -> Shape {
    shape(&cluster([pod]), "p").clone()
}

#[test]
fn requests_are_the_schedulers() {
    let asks = |cpu: &str| format!("{{name: c, resources: {{requests: {{cpu: {cpu}}}}}}}");
    let sidecar = "{restartPolicy: Always, resources: {requests: {cpu: 1}}}";
    let (one, three) = (asks("1"), asks("3"));
    for (spec, millis) in [
        (format!("containers: [{one}, {}]", asks("0.25")), 1250),
        (
            format!("containers: [{one}], initContainers: [{three}, {one}]"),
            3000,
        ),
        (
            format!("containers: [{one}], initContainers: [{sidecar}, {three}]"),
            4000,
        ),
        (
            format!("containers: [{one}], initContainers: [{three}, {sidecar}]"),
            3000,
        ),
        (
            format!("containers: [{three}], initContainers: [{sidecar}], overhead: {{cpu: 100m}}"),
            4100,
        ),
        (
            format!(
                "containers: [{one}], resources: {{requests: {{cpu: 2}}}}, overhead: {{cpu: 100m}}"
            ),
            2100,
        ),
        (
            format!("containers: [{one}], resources: {{limits: {{cpu: 2}}}}"),
            1000,
        ),
        ("containers: [{resources: {limits: {cpu: 2}}}]".into(), 2000),
    ] {
        assert_eq!(
            shape_of(pod("p", &spec)).requests,
            map(&[("cpu", millis)]),
            "{spec}"
        );
    }
    let halves = pod(
        "p",
        "containers: [&c {resources: {requests: {memory: 500m, cpu: 0}}}, *c]",
    );
    assert_eq!(shape_of(halves).requests, map(&[("memory", 1)]));
}

#[test]
fn a_resize_holds_the_larger_size_unless_it_is_infeasible() {
    let resizing = |wanted: i32| {
        pod("p", &format!("nodeName: host, containers: [{{name: c, resources: {{requests: {{cpu: {wanted}}}}}}}]"))
            .with("status: {containerStatuses: [{name: c, resources: {requests: {cpu: 2}}, allocatedResources: {cpu: 2}}]}")
    };
    assert_eq!(shape_of(resizing(1)).requests["cpu"], 2000);
    assert_eq!(shape_of(resizing(9)).requests["cpu"], 9000);
    let refused =
        resizing(9).with("status: {conditions: [{type: PodResizePending, reason: Infeasible}]}");
    assert_eq!(shape_of(refused).requests["cpu"], 2000);
}

#[test]
fn states_follow_the_scheduler_and_finished_pods_are_left_out() {
    let refused = "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]";
    let deleted =
        "metadata: {deletionTimestamp: '1970-01-01T00:01:00Z', deletionGracePeriodSeconds: 10}";
    for (yaml, state) in [
        (String::new(), Some(PodState::Queued)),
        (
            "spec: {schedulingGates: [{name: g}]}".into(),
            Some(PodState::Gated),
        ),
        (
            format!("status: {{{refused}}}"),
            Some(PodState::Unschedulable),
        ),
        (
            format!("status: {{{refused}, nominatedNodeName: host}}"),
            Some(PodState::Nominated),
        ),
        (
            "spec: {nodeName: host}, status: {phase: Pending}".into(),
            Some(PodState::Starting),
        ),
        (
            "spec: {nodeName: host}, status: {phase: Running}".into(),
            Some(PodState::Running),
        ),
        (
            "spec: {nodeName: host}, status: {phase: Succeeded}".into(),
            None,
        ),
        (
            "spec: {nodeName: host}, status: {phase: Failed}".into(),
            None,
        ),
        (format!("{deleted}, status: {{{refused}}}"), None),
    ] {
        let cluster = cluster([pod("p", "").with(&yaml)]);
        assert_eq!(cluster.pod("d/p").map(|pod| pod.state()), state, "{yaml}");
        assert_eq!(cluster.shapes().count(), usize::from(state.is_some()));
    }
    let leaving = cluster([pod("p", "nodeName: host").with(deleted)]);
    assert_eq!(leaving.pod("d/p").unwrap().gone_by_unix_ms(), Some(90_000));
}

#[test]
fn owners_are_checked_where_their_kind_was_listed() {
    let set = object("apps/v1", "ReplicaSet", "d/web").with("spec: {replicas: 2}");
    let mut settings = Settings::default();
    settings.policy.drain.as_mut().unwrap().min_replica_count = 3;
    let facts = |pod: Value| {
        let drain = shape(&cluster_with([pod, set.clone()], &settings), "p")
            .drain
            .clone()
            .unwrap();
        (drain.owner(), drain.too_few_replicas)
    };
    let under = |api, kind, name: &str| pod("p", "").owned_by(&object(api, kind, name));
    assert_eq!(facts(pod("p", "")), (Owner::Unspecified, None));
    assert_eq!(
        facts(pod("p", "").owned_by(&set)),
        (Owner::Replicated, Some(2))
    );
    assert_eq!(
        facts(under("apps/v1", "ReplicaSet", "gone")),
        (Owner::Missing, None)
    );
    assert_eq!(
        facts(under("batch/v1", "Job", "unlisted")),
        (Owner::Replicated, None)
    );
    assert_eq!(
        facts(under("example.com/v1", "Job", "x")),
        (Owner::Custom, None)
    );
    assert_eq!(
        facts(pod("p", "").note("kubernetes.io/config.mirror", "x")),
        (Owner::Mirror, None)
    );
    assert_eq!(
        facts(pod("p", "").note("cluster-autoscaler.kubernetes.io/daemonset-pod", "true")),
        (Owner::DaemonSet, None)
    );
}

#[test]
fn annotations_and_volumes_give_the_drain_facts() {
    let key = |name| format!("cluster-autoscaler.kubernetes.io/{name}");
    let volumes = "volumes: [{name: ram, emptyDir: {medium: Memory}}, {name: cache, emptyDir: {}}, {name: host, hostPath: {path: /}}]";
    let shape = shape_of(
        pod("p", volumes)
            .note(&key("safe-to-evict"), "on-completion")
            .note(&key("safe-to-evict-local-volumes"), "x,cache")
            .note(&key("pod-scale-up-delay"), "2m"),
    );
    let facts = shape.drain.unwrap();
    assert_eq!(
        (facts.safe_to_evict(), facts.local_volume.as_str()),
        (SafeToEvict::OnCompletion, "host")
    );
    assert_eq!(
        (facts.grace_seconds, shape.scale_up_delay_ms),
        (30, 120_000)
    );
    assert!(
        shape_of(pod("p", "resourceClaims: [{name: gpu}]"))
            .unmodelled
            .contains("DRA")
    );
    assert!(
        shape_of(pod("p", "volumes: [{name: v, gcePersistentDisk: {}}]"))
            .unmodelled
            .contains("inline disk")
    );
}

#[test]
fn only_hard_constraints_are_kept_with_their_label_keys_merged() {
    let selects = "topologyKey: zone, labelSelector: {matchLabels: {app: web}}";
    let spec = format!(
        "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{selects}, mismatchLabelKeys: [hash, absent]}}]}}}}, \
         topologySpreadConstraints: [{{{selects}, maxSkew: 2, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [hash]}}, {{whenUnsatisfiable: ScheduleAnyway}}]"
    );
    let shape = shape_of(pod("p", &spec).with("metadata: {labels: {app: web, hash: h}}"));
    let operators = |selector: &Option<plimsoll_proto::v1::LabelSelector>| -> Vec<_> {
        selector
            .iter()
            .flat_map(|x| &x.requirements)
            .map(|x| x.operator())
            .collect()
    };
    assert_eq!(
        operators(&shape.anti_affinity[0].selector),
        [Operator::In, Operator::NotIn]
    );
    assert_eq!(shape.anti_affinity[0].namespaces, ["d"]);
    assert_eq!((shape.spread.len(), shape.spread[0].min_domains), (1, 1));
    assert_eq!(
        operators(&shape.spread[0].selector),
        [Operator::In, Operator::In]
    );
}

#[test]
fn a_daemon_set_gets_its_defaults_and_its_bound_pods_share_a_shape() {
    let set = object("apps/v1", "DaemonSet", "d/agent")
        .with("spec: {template: {spec: {hostNetwork: true, containers: [{ports: [{containerPort: 80}], resources: {limits: {cpu: 1}}}]}}}");
    let pinned = |name: &str, host: &str| {
        let terms = format!(
            "nodeSelectorTerms: [{{matchFields: [{{key: metadata.name, operator: In, values: [{name}]}}]}}]"
        );
        pod(name, &format!("nodeName: '{host}', affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{{terms}}}}}}}")).owned_by(&set)
    };
    let cluster = cluster([pinned("a", "a"), pinned("b", "b"), pinned("c", ""), set]);
    assert_eq!(shape(&cluster, "a").id, shape(&cluster, "b").id);
    assert!(
        shape(&cluster, "a").node_affinity.is_none()
            && shape(&cluster, "c").node_affinity.is_some()
    );
    let template = cluster.daemon_sets()["d/agent"].pod.as_ref().unwrap();
    assert_eq!(
        (
            template.requests["cpu"],
            template.tolerations.len(),
            template.namespace.as_str()
        ),
        (1000, 7, "d")
    );
    assert_eq!(
        template.host_ports,
        [HostPort {
            port: 80,
            protocol: "TCP".into(),
            ip: String::new()
        }]
    );
}

#[test]
fn no_env_or_command_reaches_the_snapshot() {
    let secretive = pod(
        "p",
        "containers: [{command: [hunter2], env: [{name: A, value: hunter2}]}]",
    )
    .note("a", "hunter2");
    let printed = format!("{:?}", cluster([secretive]).snapshot());
    assert!(printed.contains("d/p") && !printed.contains("hunter2"));
}

#[test]
fn a_pod_that_cannot_be_read_freezes_its_node() {
    let cluster = cluster([
        pod(
            "p",
            "nodeName: host, containers: [{resources: {requests: {cpu: 2cores}}}]",
        ),
        pod("q", ""),
    ]);
    assert_eq!(cluster.pods().count(), 1);
    assert_eq!(cluster.problem_on("host").unwrap().id, "Pod/d/p");
    assert!(
        problems(&cluster)[0].contains("spec.containers[0].resources.requests.cpu: \"2cores\"")
    );
}

#[test]
fn a_budget_allows_nothing_while_behind_and_freezes_its_namespace_if_unreadable() {
    let budget = object("policy/v1", "PodDisruptionBudget", "d/b")
        .with("metadata: {generation: 2}, spec: {selector: {}}, status: {observedGeneration: 2, disruptionsAllowed: 3}");
    let allowed = |budget: Value| cluster([budget]).budgets()["d/b"].disruptions_allowed;
    assert_eq!(
        (
            allowed(budget.clone()),
            allowed(budget.clone().with("metadata: {generation: 3}"))
        ),
        (3, 0)
    );
    let broken =
        cluster([budget.with("spec: {selector: {matchExpressions: [{key: a, operator: Like}]}}")]);
    assert_eq!(broken.problems()["PodDisruptionBudget/d/b"].namespace, "d");
}

#[test]
fn a_pod_level_resize_holds_the_larger_size_unless_it_is_infeasible() {
    let infeasible = "{type: PodResizePending, status: 'True', reason: Infeasible}";
    for (wanted, allocated, condition, millis) in [
        (1, 2, "", 2000),
        (1, 3, "", 3000),
        (5, 2, "", 5000),
        (5, 2, infeasible, 2000),
    ] {
        let resizing = pod("p", &format!("nodeName: host, resources: {{requests: {{cpu: {wanted}}}}}"))
            .with(&format!(
                "status: {{resources: {{requests: {{cpu: 2}}}}, allocatedResources: {{cpu: {allocated}}}, conditions: [{condition}]}}"
            ));
        assert_eq!(shape_of(resizing).requests, map(&[("cpu", millis)]));
    }
}

#[test]
fn a_daemon_set_has_the_priority_of_its_class_or_else_of_its_pods() {
    let set = |class: &str| {
        object("apps/v1", "DaemonSet", "d/agent").with(&format!(
            "spec: {{template: {{spec: {{priorityClassName: '{class}'}}}}}}"
        ))
    };
    let class = |fields| object("scheduling.k8s.io/v1", "PriorityClass", "low").with(fields);
    let running = pod("p", "nodeName: host, priority: -7").owned_by(&set("low"));
    for (objects, priority) in [
        (vec![set("low"), class("value: -20")], -20),
        (vec![set(""), class("value: -20")], 0),
        (vec![set(""), class("value: 5, globalDefault: true")], 5),
        (vec![set("low"), running], -7),
        (vec![set("low")], 2_000_000_000),
    ] {
        let cluster = cluster(objects);
        assert_eq!(
            cluster.daemon_sets()["d/agent"]
                .pod
                .as_ref()
                .unwrap()
                .priority,
            priority
        );
    }
}
