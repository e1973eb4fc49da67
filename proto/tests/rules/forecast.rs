use plimsoll_proto::rules::{Choice, Destination, eviction_order, forecast};
use plimsoll_proto::v1::*;

use crate::amounts;

/// Of 100 millicores and 100 bytes, with this many pods of the shape that is placed.
fn node(cpu: i64, memory: i64, kin: u32) -> Destination {
    Destination {
        size: [100.0; 2],
        free: [cpu, memory, 9],
        is_shunned: false,
        shapes: [(0, kin)].into(),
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
    let (pod, large) = (
        Pod::default(),
        Shape {
            requests: amounts(&[("cpu", 1000)]),
            ..Shape::default()
        },
    );
    for rule in rules {
        let mut small = Shape::default();
        assert!(eviction_order(&pod, &small) > eviction_order(&pod, &large));
        rule(&mut small);
        assert!(eviction_order(&pod, &small) < eviction_order(&pod, &large));
    }
}
