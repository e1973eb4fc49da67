use plimsoll_proto::rules::{Choice, Destination, forecast, pods_to_move};
use plimsoll_proto::v1::Scoring;
use plimsoll_proto::v1::*;

use crate::amounts;

/// Of 100 millicores and 100 bytes, with this many pods of the shape that is placed.
fn node(cpu: i64, memory: i64, kin: u32) -> Destination {
    Destination {
        scoring: Scoring::Unspecified,
        size: [100.0; 2],
        free: [cpu, memory, 9],
        is_shunned: false,
        shapes: [(0, kin)].into_iter().collect(),
    }
}

/// Where a pod of 10 of each goes.
fn home(choice: Choice, nodes: &[Destination]) -> usize {
    let mut home = 0;
    let take = |_, place| {
        home = place;
        true
    };
    forecast([(0, [10, 10, 1])], &Vec::from_iter(nodes), choice, take).unwrap();
    home
}

#[test]
fn the_scheduler_weighs_room_balance_soft_taints_and_spread() {
    let shunned = Destination {
        is_shunned: true,
        ..node(100, 100, 0)
    };
    for (nodes, expected) in [
        ([node(50, 50, 0), node(60, 60, 0)], 1),
        // Room and balance add up to the scarcer resource.
        ([node(100, 40, 0), node(50, 50, 0)], 1),
        ([node(40, 40, 0), node(100, 50, 0)], 1),
        ([shunned, node(20, 20, 0)], 1),
        // Three pods of its kind against two cost 34 points: the spread scores are 83 and 100.
        ([node(83, 83, 3), node(50, 50, 2)], 1),
        ([node(50, 50, 2), node(86, 86, 3)], 1),
        ([node(50, 50, 0), node(50, 50, 0)], 0),
    ] {
        assert_eq!(home(Choice::Scheduler, &nodes), expected, "{nodes:?}");
    }
}

#[test]
fn the_other_choices_break_ties_the_other_way_or_pack() {
    assert_eq!(
        home(Choice::Emptiest, &[node(50, 50, 0), node(50, 50, 5)]),
        1
    );
    assert_eq!(
        home(Choice::Fullest, &[node(40, 40, 0), node(50, 50, 0)]),
        0
    );
}

#[test]
fn a_pod_with_any_placement_rule_is_evicted_before_a_larger_one_without() {
    let rules: [fn(&mut Shape); 7] = [
        |x| _ = x.node_selector.insert("a".into(), "b".into()),
        |x| x.node_affinity = Some(Default::default()),
        |x| x.volume_affinity.push(Default::default()),
        |x| x.host_ports.push(Default::default()),
        |x| x.anti_affinity.push(Default::default()),
        |x| x.spread.push(Default::default()),
        |x| x.claims.push(Default::default()),
    ];
    for rule in rules {
        let mut pods = [("a0", sized(1000, "")), ("a0", sized(1, ""))];
        assert_eq!(eviction_order(&pods, 1), [0, 1]);
        rule(&mut pods[1].1);
        assert_eq!(eviction_order(&pods, 1), [1, 0]);
    }
}

#[test]
fn nodes_take_turns_and_stateful_pods_go_last() {
    let pods = [
        ("a0", sized(3000, "StatefulSet/shop/db")),
        ("a0", sized(2500, "")),
        ("a1", sized(1000, "")),
        ("a2", sized(2000, "")),
        ("a2", sized(500, "")),
    ];
    assert_eq!(eviction_order(&pods, 1), [3, 4, 2, 1, 0]);
    assert_eq!(eviction_order(&pods, 2), [3, 2, 4, 1, 0]);
    assert_eq!(eviction_order(&pods, 3), [1, 3, 2, 4, 0]);
}

#[test]
fn a_pod_that_tolerates_a_closed_node_goes_first_and_a_jobs_last() {
    let mut tolerant = sized(100, "");
    tolerant.tolerations.push(Toleration::default());
    let pods = [sized(3000, "Job/d/j"), sized(1000, ""), tolerant].map(|x| ("a0", x));
    assert_eq!(eviction_order(&pods, 1), [2, 1, 0]);
}

#[test]
fn an_anchor_goes_just_before_the_pod_that_follows_it() {
    let app = |name: &str, cpu, workload, anchor: &str| {
        let requirements = vec![Requirement {
            key: "app".into(),
            operator: Operator::In.into(),
            values: vec![anchor.into()],
        }];
        let term = PodAffinityTerm {
            selector: Some(LabelSelector { requirements }),
            namespaces: vec![String::new()],
            ..PodAffinityTerm::default()
        };
        let shape = Shape {
            labels: [("app".into(), name.into())].into(),
            affinity: Vec::from_iter((!anchor.is_empty()).then_some(term)),
            ..sized(cpu, workload)
        };
        ("a0", shape)
    };
    let chain = |workload, last_anchor| {
        let pods = [
            app("large", 3000, "", "middle"),
            app("other", 2000, "", ""),
            app("middle", 500, "", "small"),
            app("small", 100, workload, last_anchor),
        ];
        eviction_order(&pods, 1)
    };
    assert_eq!(chain("", ""), [3, 2, 0, 1]);
    assert_eq!(chain("StatefulSet/d/db", ""), [1, 3, 2, 0]);
    // A circle has no right order, and must lose no pod.
    assert_eq!(chain("", "large"), [3, 2, 0, 1]);
}

fn sized(cpu: i64, workload: &str) -> Shape {
    Shape {
        requests: amounts(&[("cpu", cpu)]),
        drain: Some(DrainFacts {
            owner: Owner::Replicated.into(),
            workload: workload.into(),
            ..DrainFacts::default()
        }),
        ..Shape::default()
    }
}

/// Each pod is given by its node and its shape, and named by its place.
fn eviction_order(pods: &[(&str, Shape)], parallelism: i32) -> Vec<u64> {
    let mut snapshot = Snapshot::with_default_policy();
    let policy = snapshot.policy_mut().scale_down.as_mut().unwrap();
    policy.max_parallel_drains = parallelism;
    for (id, (node, shape)) in (0..).zip(pods) {
        snapshot.add_pod(&id.to_string(), id, node, 0);
        snapshot.shapes.push(Shape {
            id,
            ..shape.clone()
        });
    }
    let cluster = snapshot.into();
    let order = pods_to_move(&cluster, &["a0", "a1", "a2"], 0).unwrap();
    order.iter().map(|(pod, _)| pod.shape).collect()
}

#[test]
fn each_profile_has_its_own_favourite() {
    let home = |scoring, frees: [[i64; 2]; 2], requests| {
        let node = |[cpu, memory]: [i64; 2]| Destination {
            scoring,
            size: [100.0; 2],
            free: [cpu, memory, 9],
            ..Destination::default()
        };
        let (nodes, mut home) = (frees.map(node), None);
        let take = |_, place| home.replace(place).is_none();
        forecast(
            [(0, requests)],
            &[&nodes[0], &nodes[1]],
            Choice::Scheduler,
            take,
        )
        .unwrap();
        home.unwrap()
    };
    // The pod leaves the first even, and makes the second less uneven by as much as it can.
    let frees = [[60, 50], [95, 25]];
    assert_eq!(home(Scoring::Unspecified, frees, [10, 0, 1]), 0);
    assert_eq!(home(Scoring::BalanceChange, frees, [10, 0, 1]), 1);
    let frees = [[90, 90], [30, 30]];
    assert_eq!(home(Scoring::Unspecified, frees, [10, 10, 1]), 0);
    assert_eq!(home(Scoring::Fullest, frees, [10, 10, 1]), 1);
}
