//! The situations, and the size at which each must end. They ask for nothing that is a matter of
//! policy: an engine may choose any group, and one that moves no pods only scales less.

use plimsoll_proto::v1::{
    Budget, DeleteMark, LabelSelector, Operation, Owner, Phase, Range, Retries, SafeToEvict,
    ScalingPolicy, Taint, TaintEffect, TimeWindow, Workload,
};

use super::contract::Rule;
use super::fake_cluster::{FakeCluster, NODE_MILLIS, group_id};

/// A pod of this size has a node to itself.
const BIG: i64 = 3000;
const PENDING: &str = "";

pub struct Case {
    pub name: &'static str,
    pub about: &'static str,
    pub set: fn(&mut FakeCluster),
    /// The sum of all groups' replicas at the end. It may not be overshot on the way.
    pub replicas: i32,
    /// The replicas by which a replacement may pass that sum for a while.
    pub overlap: i32,
    /// The memory that the first call brings.
    pub memory: &'static [u8],
    /// The promise that is broken by removing what the situation protects.
    pub protection: Rule,
}

const fn case(
    name: &'static str,
    about: &'static str,
    replicas: i32,
    set: fn(&mut FakeCluster),
) -> Case {
    Case {
        name,
        about,
        set,
        replicas,
        overlap: 0,
        memory: b"",
        protection: Rule::RightMachine,
    }
}

fn control_plane(world: &mut FakeCluster) {
    for name in ["master-0", "master-1", "master-2"] {
        world.node(name).taints.push(Taint {
            key: "node-role.kubernetes.io/master".into(),
            value: String::new(),
            effect: TaintEffect::NoSchedule.into(),
        });
    }
}

/// One full node in a group that may grow to ten, and pods that need a node each.
fn demand(world: &mut FakeCluster, pods: usize) {
    world.group("a", 1, 1, 10);
    world.pods("old", BIG, &["a-0"]);
    world.pods("new", BIG, &vec![PENDING; pods]);
}

/// With `--consolidate`: one pod on the node of `dear`, and an empty group whose nodes cost this much.
fn cheaper(world: &mut FakeCluster, micros: i64) {
    world
        .policy()
        .scale_down
        .get_or_insert_default()
        .consolidate = true;
    world.group("dear", 1, 0, 5).hourly_price_micros = Some(4_000_000);
    world.group("cheap", 0, 0, 5).hourly_price_micros = Some(micros);
    world.pods("web", BIG, &["dear-0"]);
}

/// `a-0` has a replica whose sibling on `a-1` is not Ready, `a-2` a Job's last try, and `a-3` a pod
/// with Karpenter's annotation. `a-4` is empty.
fn fragile_workloads(world: &mut FakeCluster) {
    world.group("a", 5, 0, 5);
    let web = ("web", "Deployment/default/web", &["a-0", "a-1"][..], None);
    let job = (
        "batch",
        "Job/default/batch",
        &["a-2"][..],
        Some(Retries::default()),
    );
    for (app, id, nodes, retries) in [web, job] {
        world
            .pods(app, 100, nodes)
            .drain
            .get_or_insert_default()
            .workload = id.into();
        world.snapshot.workloads.push(Workload {
            id: id.into(),
            replicas: if retries.is_some() { 0 } else { 2 },
            retries,
            ..Workload::default()
        });
    }
    for pod in &mut world.snapshot.pods {
        pod.ready = pod.node != "a-1";
    }
    let busy = world.pods("busy", 100, &["a-1", "a-3"]);
    busy.drain.get_or_insert_default().do_not_disrupt = true;
}

/// `a-0` is empty but for a volume. `a-1` is cut off, and its protected pod is being deleted.
/// `a-2` is empty.
fn local_data(world: &mut FakeCluster) {
    world.group("a", 3, 0, 3);
    let db = world
        .pods("db", 100, &["a-1"])
        .drain
        .get_or_insert_default();
    db.set_safe_to_evict(SafeToEvict::No);
    for pod in &mut world.snapshot.pods {
        (pod.ready, pod.gone_by_unix_ms) = (false, Some(world.now));
    }
    for node in &mut world.snapshot.nodes {
        node.ready = node.name != "a-1";
    }
    for machine in (world.snapshot.machines.iter_mut()).filter(|x| x.node == "a-0") {
        (machine.local_volume, machine.local_claim) = ("disk".into(), "default/data".into());
    }
}

pub const CASES: &[Case] = &[
    case("empty-cluster", "there is nothing at all", 0, |_| {}),
    case(
        "grows-once",
        "two pods need a node each, and booting takes 3 minutes",
        3,
        |w| demand(w, 2),
    ),
    case(
        "from-zero",
        "a pod needs a node of a group that has none",
        1,
        |w| {
            control_plane(w);
            w.group("a", 0, 0, 10);
            w.pods("new", BIG, &[PENDING]);
        },
    ),
    case("pod-too-large", "a pod fits no group", 1, |w| {
        demand(w, 0);
        w.pods("huge", 2 * NODE_MILLIS, &[PENDING]);
    }),
    case(
        "group-maximum",
        "pods need more nodes than the group may have",
        10,
        |w| demand(w, 12),
    ),
    case(
        "ceiling-across-groups",
        "three groups share the last 2 of 10 nodes",
        7,
        |w| {
            control_plane(w);
            w.limits().max_nodes = Some(10);
            for (name, replicas) in [("a", 1), ("b", 2), ("c", 2)] {
                w.group(name, replicas, 1, 3);
            }
            w.pods("old", BIG, &["a-0", "b-0", "b-1", "c-0", "c-1"]);
            w.pods("new", BIG, &[PENDING; 6]);
        },
    ),
    case(
        "ceiling-counts-every-node",
        "the control plane and a machine that is shutting down count",
        2,
        |w| {
            control_plane(w);
            demand(w, 4);
            w.limits().max_nodes = Some(6);
            w.machine("a", "a-old").deleting = true;
        },
    ),
    case(
        "ceiling-counts-writes",
        "a resize in flight takes the last room under the ceiling",
        3,
        |w| {
            demand(w, 5);
            w.limits().max_nodes = Some(3);
            w.group("b", 0, 0, 10);
            w.work.operations.push(Operation {
                id: "earlier".into(),
                group: group_id("b"),
                phase: Phase::Resizing.into(),
                from: Some(0),
                to: Some(2),
                started_unix_ms: w.now,
                ..Operation::default()
            });
        },
    ),
    case("cores-limit", "14 cores allow three nodes of 4", 3, |w| {
        demand(w, 5);
        w.limits().cpu_millis = Some(Range {
            min: 0,
            max: Some(14_000),
        });
    }),
    case(
        "down-to-the-minimum",
        "three nodes are empty, and one must stay",
        1,
        |w| {
            w.group("a", 3, 1, 3);
        },
    ),
    case(
        "stale-delete-mark",
        "a busy machine has a leftover mark, so a decrement would take it",
        2,
        |w| {
            w.group("a", 2, 1, 3);
            w.pods("bare", BIG, &["a-0"])
                .drain
                .get_or_insert_default()
                .set_owner(Owner::Unspecified);
            for machine in w.snapshot.machines.iter_mut().filter(|x| x.node == "a-0") {
                machine.set_mark(DeleteMark::ClusterAutoscaler);
            }
        },
    ),
    case(
        "above-max-shrinks",
        "15 empty nodes, and a maximum of 1",
        1,
        |w| {
            w.group("a", 15, 1, 1);
        },
    ),
    case(
        "above-max-keeps-busy-nodes",
        "4 nodes, 2 of them full, and a maximum of 1",
        2,
        |w| {
            w.group("a", 4, 1, 1);
            w.pods("old", BIG, &["a-0", "a-1"]);
        },
    ),
    case(
        "cores-minimum",
        "four nodes are empty, and 12 cores must stay",
        3,
        |w| {
            w.group("a", 4, 0, 4);
            w.limits().cpu_millis = Some(Range {
                min: 12_000,
                max: None,
            });
        },
    ),
    case(
        "protections",
        "a bare pod, a budget and two annotations each keep an idle node",
        4,
        |w| {
            w.group("a", 5, 0, 5);
            w.pods("bare", 100, &["a-0"])
                .drain
                .get_or_insert_default()
                .set_owner(Owner::Unspecified);
            let pinned = w
                .pods("pinned", 100, &["a-1"])
                .drain
                .get_or_insert_default();
            pinned.set_safe_to_evict(SafeToEvict::No);
            w.pods("guarded", 100, &["a-2"]).namespace = "guarded".into();
            for pod in w.snapshot.pods.iter_mut().filter(|pod| pod.node == "a-2") {
                pod.id = "guarded/guarded-0".into();
            }
            w.snapshot.budgets.push(Budget {
                id: "guarded/all".into(),
                namespace: "guarded".into(),
                selector: Some(LabelSelector::default()),
                current_healthy: 1,
                desired_healthy: 1,
                ..Budget::default()
            });
            for node in &mut w.snapshot.nodes {
                node.scale_down_disabled = node.name == "a-3";
            }
        },
    ),
    Case {
        protection: Rule::WorkloadsStayUp,
        ..case(
            "fragile-workloads",
            "a last Ready replica, a Job's last try and do-not-disrupt each keep an idle node",
            4,
            fragile_workloads,
        )
    },
    Case {
        protection: Rule::DataStays,
        ..case(
            "local-data",
            "a volume keeps an empty node, and a protected pod one that is cut off",
            2,
            local_data,
        )
    },
    case(
        "frozen-group",
        "the only group that could grow is paused",
        1,
        |w| {
            demand(w, 2);
            for group in &mut w.snapshot.groups {
                group.frozen = "it is paused".into();
            }
        },
    ),
    case(
        "halted",
        "the settings are invalid, so nothing may change",
        3,
        |w| {
            demand(w, 2);
            w.group("b", 2, 0, 2);
            w.policy().halted = "maxNodesTotal is invalid".into();
        },
    ),
    Case {
        overlap: 1,
        ..case(
            "replacement-buys-first",
            "a cheaper node may be bought, and the pod must never lack one",
            1,
            |w| cheaper(w, 1_000_000),
        )
    },
    case(
        "replacement-at-the-ceiling",
        "a cheaper node would pass the ceiling while the old one is there",
        1,
        |w| {
            cheaper(w, 1_000_000);
            w.limits().max_nodes = Some(1);
        },
    ),
    case(
        "replacement-like-for-like",
        "another group's nodes cost the same",
        1,
        |w| cheaper(w, 4_000_000),
    ),
    case(
        "forbidden-window",
        "a ScalingPolicy forbids drains all day, so of three idle nodes only the empty one may go",
        2,
        |w| {
            w.group("a", 3, 1, 3);
            w.pods("web", 100, &["a-0", "a-1"]);
            w.snapshot.scaling_policies.push(ScalingPolicy {
                id: "ns/freeze".into(),
                groups: vec![group_id("a")],
                never: vec![TimeWindow {
                    to_minute: 1440,
                    ..TimeWindow::default()
                }],
                ..ScalingPolicy::default()
            });
        },
    ),
    case(
        "drains-per-hour",
        "a ScalingPolicy allows one drain an hour, so of five idle nodes two go in two hours",
        3,
        |w| {
            w.group("a", 5, 1, 5);
            w.pods("web", 100, &["a-0", "a-1", "a-2", "a-3", "a-4"]);
            w.snapshot.scaling_policies.push(ScalingPolicy {
                id: "ns/slow".into(),
                groups: vec![group_id("a")],
                max_per_hour: Some(1),
                ..ScalingPolicy::default()
            });
        },
    ),
    Case {
        memory: b"\xff\x00{\"written by\": \"another engine",
        ..case(
            "foreign-memory",
            "the memory is another engine's, and two nodes are empty",
            1,
            |w| {
                w.group("a", 3, 1, 3);
            },
        )
    },
    case(
        "large-snapshot",
        "the request is over gRPC's default limit of 4 MiB",
        0,
        |w| {
            for index in 0..1000 {
                let labels =
                    (0..16).map(|n| (format!("{}.io/l{n}", "x".repeat(200)), "y".repeat(63)));
                w.node(&format!("node-{index}")).labels.extend(labels);
            }
        },
    ),
];
