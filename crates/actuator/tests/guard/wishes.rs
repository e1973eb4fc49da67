//! ScalingPolicies and CapacityQuotas hold for any engine.

use plimsoll_proto::keys::ZONE_LABEL;
use plimsoll_proto::v1::Refusal::{Bounds, Ceiling, Frozen, Pace};
use plimsoll_proto::v1::*;

use crate::scene::{ACCEPTED, NOW, Scene, removing, replacement};

const ALL_DAY: TimeWindow = TimeWindow {
    weekdays: Vec::new(),
    dates: Vec::new(),
    from_minute: 0,
    to_minute: 1440,
};

/// Groups `a` and `b` under one policy, and `c` under none. Each node but `a2` has a pod.
fn under(policy: ScalingPolicy) -> Scene {
    let mut scene = Scene::new(&[("a", 3, 0, 9), ("b", 2, 0, 9), ("c", 1, 0, 9)]);
    scene
        .policy()
        .scale_down
        .as_mut()
        .unwrap()
        .max_parallel_drains = 9;
    for node in ["a0", "a1", "b0", "b1", "c0"] {
        scene.pod(node);
    }
    let groups = vec!["a".into(), "b".into()];
    scene
        .snapshot
        .scaling_policies
        .push(ScalingPolicy { groups, ..policy });
    scene
}

fn replace(machine: &str, group: &str, from: i32) -> Replacement {
    replacement(&[machine], &[(group, from, from + 1)])
}

#[test]
fn a_closed_or_broken_policy_lets_only_empty_and_dead_nodes_go() {
    let closed = ScalingPolicy {
        never: vec![ALL_DAY],
        ..Default::default()
    };
    let broken = ScalingPolicy {
        invalid: "a slip".into(),
        ..Default::default()
    };
    let foreign = ScalingPolicy {
        time_zone: "Mars/Olympus".into(),
        ..Default::default()
    };
    for mut scene in [closed, broken, foreign].map(under) {
        assert_eq!(
            scene.remove(&["a0", "a2", "c0"]),
            [Pace, ACCEPTED, ACCEPTED]
        );
        assert_eq!(scene.replace(&[replace("a0", "c", 1)]), [Pace]);
        scene
            .snapshot
            .nodes
            .iter_mut()
            .find(|x| x.name == "b0")
            .unwrap()
            .ready = false;
        assert_eq!(scene.remove(&["b0"]), [ACCEPTED]);
    }
}

#[test]
fn the_count_is_shared_by_groups_and_rounds_up() {
    let share = ScalingPolicy {
        max_at_once: Some(30),
        max_at_once_is_percentage: true,
        ..Default::default()
    };
    let mut scene = under(share);
    assert_eq!(
        scene.remove(&["a0", "b0", "a1", "a2"]),
        [ACCEPTED, ACCEPTED, Pace, ACCEPTED]
    );
    // Its pods have gone, and it still counts.
    scene.context.disruptions.push(Disruption {
        group: "a".into(),
        started_unix_ms: NOW,
    });
    scene.operations.push(Operation {
        group: "a".into(),
        machine: "a2".into(),
        node: "a2".into(),
        started_unix_ms: NOW,
        ..Default::default()
    });
    assert_eq!(scene.remove(&["b0", "b1"]), [ACCEPTED, Pace]);
}

#[test]
fn the_rate_counts_the_last_hour_and_the_replacements_that_wait() {
    let mut scene = under(ScalingPolicy {
        max_per_hour: Some(2),
        ..Default::default()
    });
    let start = |group: &str, ago: i64| Disruption {
        group: group.into(),
        started_unix_ms: NOW - ago,
    };
    scene.context.disruptions = vec![start("a", 3_600_000), start("b", 3_599_999), start("c", 0)];
    assert_eq!(scene.remove(&["a0", "b0"]), [ACCEPTED, Pace]);
    assert_eq!(
        scene.replace(&[replace("a0", "a", 3), replace("b0", "b", 2)]),
        [ACCEPTED, Pace]
    );
    scene.context.replacements.push(ReplacementStatus {
        machines: vec!["a0".into()],
        stage: ReplacementStage::Waiting.into(),
        ..Default::default()
    });
    assert_eq!(scene.remove(&["b0"]), [Pace]);
    (scene.context.replacements, scene.context.disruptions) = (Vec::new(), vec![start("", 1000)]);
    assert_eq!(scene.remove(&["b0"]), [Pace]);
}

#[test]
fn a_schedule_is_a_minimum_that_a_purchase_can_make_room_above() {
    let schedule = Schedule {
        window: Some(ALL_DAY),
        min_replicas: 2,
        ..Default::default()
    };
    let mut scene = under(ScalingPolicy {
        schedules: vec![schedule],
        ..Default::default()
    });
    assert_eq!(
        scene.remove(&["a0", "a1", "b0"]),
        [ACCEPTED, Bounds, Bounds]
    );
    assert_eq!(
        scene.replace(&[replace("b0", "c", 1), replace("b0", "b", 2)]),
        [Bounds, ACCEPTED]
    );
    scene.context.removals_held = Some("paused".into());
    assert_eq!(
        [scene.remove(&["a2"]), scene.resize(&[("a", 3, 4)])],
        [[Frozen], [ACCEPTED]]
    );
}

/// `a` and `b` have the label, and `c` has another value.
fn with_quota(label: &str, key: &str, most: i64) -> Scene {
    let mut scene = Scene::new(&[("a", 1, 0, 9), ("b", 1, 0, 9), ("c", 1, 0, 9)]);
    for node in &mut scene.snapshot.nodes {
        node.labels.insert(
            label.into(),
            if node.name == "c0" { "blue" } else { "red" }.into(),
        );
    }
    let requirements = vec![Requirement {
        key: label.into(),
        operator: Operator::In.into(),
        values: vec!["red".into()],
    }];
    scene.snapshot.quotas.push(Quota {
        selector: Some(LabelSelector { requirements }),
        limits: [(key.into(), most)].into(),
        ..Default::default()
    });
    scene
}

#[test]
fn a_quota_counts_what_is_on_its_way_across_groups() {
    let mut scene = with_quota("team", "cpu", 16_000);
    scene.snapshot.groups[0].replicas = 2;
    assert_eq!(
        scene.resize(&[("b", 1, 3), ("b", 1, 2), ("a", 2, 3), ("c", 1, 9)]),
        [Ceiling, ACCEPTED, Ceiling, ACCEPTED]
    );
    scene.snapshot.quotas[0].invalid = "a slip".into();
    assert_eq!(
        scene.resize(&[("b", 1, 2), ("c", 1, 2)]),
        [Ceiling, ACCEPTED]
    );
}

#[test]
fn an_empty_group_may_get_the_platforms_labels_and_no_others() {
    for (label, verdict) in [
        (ZONE_LABEL, Ceiling),
        ("team", ACCEPTED),
        ("example.com/team", ACCEPTED),
        ("node-role.kubernetes.io/infra", ACCEPTED),
    ] {
        let mut scene = with_quota(label, "nodes", 2);
        let capacity = [("cpu".into(), 4000), ("memory".into(), 1 << 34)].into();
        scene.snapshot.add_group("d", 0, 0..=9).template = Some(NodeTemplate {
            capacity,
            ..Default::default()
        });
        assert_eq!(scene.resize(&[("d", 0, 1)]), [verdict], "{label}");
    }
}

#[test]
fn gpus_are_limited_by_their_resource_or_their_type_before_a_driver_shows_them() {
    for key in ["nvidia.com/gpu", "t4"] {
        let mut scene = with_quota("team", key, 5);
        for node in &mut scene.snapshot.nodes {
            node.labels
                .insert("cluster-api/accelerator".into(), "t4".into());
        }
        scene.snapshot.nodes[0]
            .capacity
            .insert("nvidia.com/gpu".into(), 2);
        assert_eq!(
            scene.resize(&[("b", 1, 2), ("a", 1, 3), ("a", 1, 2)]),
            [Ceiling, Ceiling, ACCEPTED],
            "{key}"
        );
    }
}

#[test]
fn each_policy_counts_only_the_drains_that_it_governs() {
    let one = ScalingPolicy {
        max_at_once: Some(1),
        ..Default::default()
    };
    let mut scene = under(one);
    assert_eq!(scene.replace(&[replacement(&["a0", "b0"], &[])]), [Pace]);
    // An empty node's removal is none, though a drain in its group is on record.
    scene.operations.push(removing("a2"));
    scene.context.disruptions.push(Disruption {
        group: "a".into(),
        started_unix_ms: NOW,
    });
    assert_eq!(scene.remove(&["b0"]), [ACCEPTED]);
    scene.operations.push(removing("a1"));
    assert_eq!(scene.remove(&["b0"]), [Pace]);
}

#[test]
fn a_share_is_of_the_ready_nodes() {
    let mut scene = under(ScalingPolicy {
        max_at_once: Some(25),
        max_at_once_is_percentage: true,
        ..Default::default()
    });
    scene.snapshot.nodes[2].ready = false;
    assert_eq!(scene.remove(&["a0", "b0"]), [ACCEPTED, Pace]);
}

#[test]
fn no_drain_starts_that_the_journal_has_no_room_to_record() {
    let mut scene = under(ScalingPolicy {
        max_per_hour: Some(5000),
        ..Default::default()
    });
    for (recorded, verdict) in [(999, ACCEPTED), (1000, Pace), (1001, Pace)] {
        let start = Disruption {
            group: "a".into(),
            started_unix_ms: NOW,
        };
        scene.context.disruptions = vec![start; recorded];
        assert_eq!(scene.remove(&["b0"]), [verdict], "{recorded}");
    }
}
