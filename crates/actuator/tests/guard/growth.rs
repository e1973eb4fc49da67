use plimsoll_proto::keys::ACCELERATOR_LABEL;
use plimsoll_proto::v1::Refusal::{Ceiling, Frozen, Invalid, Stale, WrongMachine};
use plimsoll_proto::v1::*;

use crate::scene::{ACCEPTED, NOW, Scene, node};

#[test]
fn steps_of_one_plan_share_the_ceiling_with_nodes_outside_groups() {
    let mut scene = Scene::new(&[("a", 1, 1, 3), ("b", 2, 1, 3), ("c", 2, 1, 3)]);
    for name in ["m0", "m1", "m2"] {
        scene.snapshot.add_node(name, node(), 0);
    }
    scene.limits().max_nodes = Some(10);
    assert_eq!(
        scene.resize(&[("b", 2, 3), ("a", 1, 3), ("c", 2, 3)]),
        [ACCEPTED, Ceiling, ACCEPTED]
    );
}

#[test]
fn replicas_without_machines_are_promised() {
    let mut scene = Scene::new(&[("a", 1, 1, 9), ("b", 1, 1, 9)]);
    scene.limits().max_nodes = Some(5);
    scene.snapshot.groups[1].replicas = 3;
    assert_eq!(
        scene.resize(&[("a", 1, 3), ("a", 1, 2)]),
        [Ceiling, ACCEPTED]
    );
}

#[test]
fn a_machine_whose_decrement_has_landed_fills_no_replica_of_an_increase() {
    let mut scene = Scene::new(&[("a", 2, 0, 9), ("b", 1, 0, 9)]);
    scene.limits().max_nodes = Some(4);
    scene.snapshot.groups[0].replicas = 1;
    let write = |machine: &str, from, to| Operation {
        group: "a".into(),
        machine: machine.into(),
        from: Some(from),
        to: Some(to),
        ..Default::default()
    };
    scene.operations.push(write("a1", 2, 1));
    assert_eq!(scene.resize(&[("b", 1, 2)]), [ACCEPTED]);
    scene.operations.push(write("", 1, 2));
    assert_eq!(scene.resize(&[("b", 1, 2)]), [Ceiling]);
}

#[test]
fn nor_does_one_that_has_our_mark_and_no_operation() {
    let mut scene = Scene::new(&[("a", 2, 0, 9), ("b", 1, 0, 9)]);
    scene.limits().max_nodes = Some(4);
    assert_eq!(scene.resize(&[("b", 1, 2)]), [ACCEPTED]);
    scene.machine("a1").set_mark(DeleteMark::Plimsoll);
    assert_eq!(scene.resize(&[("b", 1, 2)]), [Ceiling]);
}

#[test]
fn nor_does_one_beyond_replicas_that_someone_else_lowered() {
    let mut scene = Scene::new(&[("a", 4, 0, 9), ("b", 1, 0, 9)]);
    scene.limits().max_nodes = Some(6);
    scene.snapshot.groups[0].replicas = 2;
    assert_eq!(scene.resize(&[("b", 1, 2)]), [ACCEPTED]);
    scene.operations.push(Operation {
        group: "a".into(),
        from: Some(2),
        to: Some(3),
        ..Default::default()
    });
    assert_eq!(scene.resize(&[("b", 1, 2)]), [Ceiling]);
}

#[test]
fn a_write_of_unknown_fate_counts_at_its_largest_and_blocks_only_its_group() {
    let mut scene = Scene::new(&[("a", 1, 1, 9), ("b", 1, 1, 9)]);
    scene.limits().max_nodes = Some(6);
    let phase = Phase::Unsettled.into();
    scene.operations.push(Operation {
        group: "a".into(),
        phase,
        from: Some(1),
        to: Some(4),
        ..Default::default()
    });
    assert_eq!(
        scene.resize(&[("a", 1, 2), ("b", 1, 3), ("b", 1, 2)]),
        [Frozen, Ceiling, ACCEPTED]
    );
}

#[test]
fn a_deleting_machine_counts_beside_its_replacement_only_where_it_is_replaced_at_once() {
    let mut scene = Scene::new(&[("a", 2, 1, 9), ("b", 1, 1, 9)]);
    scene.limits().max_nodes = Some(4);
    scene.machine("a0").deleting = true;
    assert_eq!(scene.resize(&[("b", 1, 2)]), [Ceiling]);
    scene.snapshot.groups[0]
        .api
        .as_mut()
        .unwrap()
        .counts_deleting_machines = true;
    assert_eq!(scene.resize(&[("b", 1, 2)]), [ACCEPTED]);
}

#[test]
fn a_cores_limit_holds_and_stops_a_group_of_unknown_size() {
    let mut scene = Scene::new(&[("a", 1, 1, 9), ("empty", 0, 0, 9)]);
    scene.limits().cpu_millis = Some(Range {
        min: 0,
        max: Some(11_000),
    });
    assert_eq!(
        scene.resize(&[("empty", 0, 1), ("a", 1, 3), ("a", 1, 2)]),
        [Ceiling, Ceiling, ACCEPTED]
    );
}

#[test]
fn gpus_count_before_their_driver_has_started() {
    let mut scene = Scene::new(&[("a", 2, 1, 9)]);
    for node in &mut scene.snapshot.nodes {
        node.labels.insert(ACCELERATOR_LABEL.into(), "t4".into());
    }
    scene.snapshot.nodes[0]
        .allocatable
        .insert("nvidia.com/gpu".into(), 2);
    scene.limits().gpus.insert(
        "t4".into(),
        Range {
            min: 0,
            max: Some(5),
        },
    );
    assert_eq!(scene.resize(&[("a", 2, 3)]), [Ceiling]);
}

#[test]
fn gpus_that_nothing_has_counted_yet_stop_growth_under_their_limit() {
    let mut scene = Scene::new(&[("a", 1, 1, 9)]);
    scene.snapshot.nodes[0]
        .labels
        .insert(ACCELERATOR_LABEL.into(), "t4".into());
    assert_eq!(scene.resize(&[("a", 1, 2)]), [ACCEPTED]);
    scene.limits().gpus.insert(
        "t4".into(),
        Range {
            min: 0,
            max: Some(1),
        },
    );
    assert_eq!(scene.resize(&[("a", 1, 2)]), [Ceiling]);
}

#[test]
fn gpus_that_are_announced_or_not_ruled_out_count_as_the_most_that_any_node_has() {
    let mut scene = Scene::new(&[("a", 1, 1, 9), ("empty", 0, 0, 9)]);
    let node = &mut scene.snapshot.nodes[0];
    node.labels.insert(ACCELERATOR_LABEL.into(), "t4".into());
    node.allocatable.insert("nvidia.com/gpu".into(), 2);
    let range = Range {
        min: 0,
        max: Some(5),
    };
    scene.limits().gpus.insert("t4".into(), range);
    scene.snapshot.groups[1].replicas = 1;
    assert_eq!(scene.resize(&[("a", 1, 2)]), [Ceiling]);
    scene.snapshot.groups[1].last_node_size = Some(NodeSize::default());
    assert_eq!(scene.resize(&[("a", 1, 2)]), [ACCEPTED]);
    let template = scene.snapshot.groups[1].template.get_or_insert_default();
    template
        .labels
        .insert(ACCELERATOR_LABEL.into(), "t4".into());
    assert_eq!(scene.resize(&[("a", 1, 2)]), [Ceiling]);
}

#[test]
fn a_replica_of_unknown_size_counts_as_its_groups_last_node_if_that_was_larger() {
    let mut scene = Scene::new(&[("a", 1, 1, 9), ("empty", 0, 0, 9)]);
    let each = scene.snapshot.nodes[0].capacity["cpu"];
    scene.limits().cpu_millis = Some(Range {
        min: 0,
        max: Some(4 * each),
    });
    scene.snapshot.groups[1].replicas = 1;
    for (cpu_millis, room) in [(each / 2, 2), (2 * each, 1)] {
        scene.snapshot.groups[1].last_node_size = Some(NodeSize {
            cpu_millis,
            ..NodeSize::default()
        });
        assert_eq!(scene.resize(&[("a", 1, 1 + room)]), [ACCEPTED]);
        assert_eq!(scene.resize(&[("a", 1, 2 + room)]), [Ceiling]);
    }
}

#[test]
fn a_group_below_its_minimum_may_move_toward_it_but_not_past_its_maximum() {
    let scene = Scene::new(&[("a", 2, 6, 10)]);
    assert_eq!(
        scene.resize(&[("a", 2, 11), ("a", 2, 4)]),
        [Refusal::Bounds, ACCEPTED]
    );
}

#[test]
fn nonsense_is_refused_and_the_rest_goes_ahead() {
    let scene = Scene::new(&[("a", 2, 0, 5)]);
    let steps = [
        ("nope", 1, 2),
        ("a", 2, i32::MIN),
        ("a", 2, i32::MAX),
        ("a", 1, 3),
        ("a", 2, 2),
        ("a", 2, 3),
        ("a", 2, 3),
    ];
    assert_eq!(
        scene.resize(&steps),
        [
            Invalid,
            Invalid,
            Refusal::Bounds,
            Stale,
            Invalid,
            ACCEPTED,
            Stale
        ]
    );
}

#[test]
fn nothing_starts_under_invalid_settings() {
    let mut scene = Scene::new(&[("a", 2, 0, 5)]);
    scene.policy().halted = "maxNodesTotal is negative".into();
    assert_eq!(scene.resize(&[("a", 2, 3)]), [Frozen]);
    assert_eq!(scene.remove(&["a0"]), [Frozen]);
}

#[test]
fn a_decrease_without_a_victim_takes_only_replicas_that_were_given_up() {
    let mut scene = Scene::new(&[("a", 2, 0, 5)]);
    scene.snapshot.groups[0].replicas = 4;
    scene.context.short_since.insert("a".into(), NOW - 1000);
    assert_eq!(scene.resize(&[("a", 4, 2)]), [WrongMachine]);
    scene.context.short_since.insert("a".into(), 0);
    assert_eq!(
        scene.resize(&[("a", 4, 1), ("a", 4, 2), ("a", 2, 3)]),
        [WrongMachine, ACCEPTED, ACCEPTED]
    );
    assert_eq!(
        scene.resize(&[("a", 4, 3), ("a", 3, 2)]),
        [ACCEPTED, Refusal::Busy]
    );
}

#[test]
fn only_an_operator_annotates_and_never_as_the_actuator() {
    let mut scene = Scene::new(&[("a", 1, 0, 5)]);
    let changes = [
        ("machine.openshift.io/delete-machine", "true"),
        ("machine.openshift.io/delete-machine", "plimsoll:1"),
        ("plimsoll.io/epoch", "1"),
        ("a b", ""),
        ("example.com/", ""),
    ];
    let change = |(key, value): (&str, &str)| AnnotationChange {
        machine: "a0".into(),
        key: key.into(),
        value: Some(value.into()),
    };
    let plan = Plan {
        annotations: changes.map(change).into(),
        ..Default::default()
    };
    assert_eq!(scene.judge(plan.clone()), [Invalid; 5]);
    scene.context.from_operator = true;
    assert_eq!(
        scene.judge(plan),
        [ACCEPTED, Invalid, Invalid, Invalid, Invalid]
    );
}

#[test]
fn a_replica_whose_size_a_restart_has_lost_stops_growth_under_a_core_limit() {
    let mut scene = Scene::new(&[("a", 1, 1, 9), ("empty", 0, 0, 9)]);
    scene.snapshot.groups[1].replicas = 1;
    assert_eq!(scene.resize(&[("a", 1, 2)]), [ACCEPTED]);
    let each = scene.snapshot.nodes[0].capacity["cpu"];
    scene.limits().cpu_millis = Some(Range {
        min: 0,
        max: Some(4 * each),
    });
    assert_eq!(scene.resize(&[("a", 1, 2)]), [Ceiling]);
}
