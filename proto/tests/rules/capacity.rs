use plimsoll_proto::Cluster;
use plimsoll_proto::keys::ACCELERATOR_LABEL;
use plimsoll_proto::rules::{Ledger, Pace, bill, gpu_count, price_of, scheduled, worth_of};
use plimsoll_proto::v1::*;

use crate::{NOW, amounts, one_node};

fn up_to(max: i64) -> Range {
    Range {
        min: 0,
        max: Some(max),
    }
}

fn headroom(snapshot: &Snapshot, group: &str) -> (i32, Reason) {
    let cluster = Cluster::from(snapshot.clone());
    let room = Ledger::new(&cluster, &[], NOW).headroom(&cluster.groups()[group]);
    (room.nodes, room.bound_by)
}

#[test]
fn growth_names_the_tightest_limit_and_its_setting() {
    let mut snapshot = one_node();
    snapshot.limits_mut().cpu_millis = Some(up_to(24_000));
    assert_eq!(
        headroom(&snapshot, "a").1.message,
        "a is at its maximum of 5"
    );
    snapshot.limits_mut().cpu_millis = Some(up_to(16_000));
    let (nodes, reason) = headroom(&snapshot, "a");
    assert_eq!((nodes, reason.code()), (3, ReasonCode::ResourceLimit));
    assert!(reason.remedy.contains("--cores-total"));
    snapshot.limits_mut().memory_bytes = Some(up_to(48 << 30));
    let (nodes, reason) = headroom(&snapshot, "a");
    assert!(nodes == 2 && reason.remedy.contains("--memory-total"));
    snapshot.limits_mut().max_nodes = Some(1);
    assert!(
        headroom(&snapshot, "a")
            .1
            .remedy
            .contains("--max-nodes-total")
    );
    snapshot.groups[0].bounds = Some(Bounds { min: 0, max: 0 });
    assert_eq!(
        headroom(&snapshot, "a").1.message,
        "a is above its maximum of 0, and the cluster's limit of 1 node is reached (1 promised)"
    );
}

#[test]
fn a_minimum_tells_whether_the_group_is_at_it_or_below() {
    for (min, message) in [
        (1, "a is at its minimum of 1"),
        (2, "a is below its minimum of 2"),
    ] {
        let mut snapshot = one_node();
        snapshot.groups[0].bounds = Some(Bounds { min, max: 5 });
        let cluster = Cluster::from(snapshot.clone());
        let veto = Ledger::new(&cluster, &[], 0).check_removal(&snapshot.machines[0]);
        assert_eq!(veto.unwrap_err().message, message);
    }
}

#[test]
fn a_node_of_unknown_size_holds_growth_up_until_the_last_one_fails() {
    let mut snapshot = one_node();
    snapshot.limits_mut().cpu_millis = Some(up_to(100_000));
    for (group, created) in [("b", 0), ("c", NOW), ("d", 0)] {
        snapshot.add_group(group, 1, 0..=1);
        snapshot.add_machine(group, group, created);
    }
    assert_eq!(headroom(&snapshot, "a").0, 0);
    assert_eq!(headroom(&snapshot, "b").1.code(), ReasonCode::GroupAtMax);
    snapshot.machines[2].failed = true;
    assert_eq!(
        headroom(&snapshot, "a").0,
        0,
        "those that are overdue may yet join"
    );
    (snapshot.machines[1].failed, snapshot.machines[3].failed) = (true, true);
    assert_eq!(headroom(&snapshot, "a").0, 4);
}

#[test]
fn a_machine_with_neither_group_nor_node_is_promised_until_it_fails() {
    for (group, failed, promised) in [("", false, 2), ("", true, 1), ("a", true, 2)] {
        let mut snapshot = Snapshot::with_default_policy();
        snapshot.add_group("a", 1, 0..=1);
        snapshot.add_machine("a", "member", 0);
        snapshot.add_machine(group, "other", 0).failed = failed;
        let cluster = snapshot.into();
        assert_eq!(Ledger::new(&cluster, &[], 0).promised().nodes, promised);
    }
}

#[test]
fn only_a_decrement_that_has_landed_frees_its_machines_replica() {
    for (replicas, promised) in [(2, 3), (1, 4)] {
        let mut snapshot = one_node();
        snapshot.add_machine("a", "a1", 0);
        snapshot.groups[0].replicas = replicas;
        let operation = |machine: &str, to| Operation {
            group: "a".into(),
            machine: machine.into(),
            to,
            ..Operation::default()
        };
        let operations = [
            operation("a0", Some(1)),
            operation("a1", None),
            operation("", Some(3)),
        ];
        assert_eq!(
            Ledger::new(&snapshot.into(), &operations, 0)
                .promised()
                .nodes,
            promised
        );
    }
}

#[test]
fn other_nodes_crowd_a_group_out_unless_it_would_not_fit_alone() {
    let mut snapshot = one_node();
    snapshot.nodes[0]
        .labels
        .insert(ACCELERATOR_LABEL.into(), "t4".into());
    snapshot.nodes[0]
        .capacity
        .insert("nvidia.com/gpu".into(), 1);
    snapshot.nodes[0]
        .allocatable
        .insert("nvidia.com/gpu".into(), 1);
    let is_crowded = |snapshot: &Snapshot| {
        let cluster = Cluster::from(snapshot.clone());
        Ledger::new(&cluster, &[], 0)
            .crowding(&snapshot.groups[0])
            .is_some()
    };
    assert!(!is_crowded(&snapshot));
    snapshot.limits_mut().max_nodes = Some(1);
    assert!(is_crowded(&snapshot));
    snapshot.limits_mut().gpus.insert("t4".into(), up_to(2));
    assert!(is_crowded(&snapshot));
    snapshot.limits_mut().gpus.insert("t4".into(), up_to(1));
    let cluster = Cluster::from(snapshot.clone());
    let (ledger, group) = (Ledger::new(&cluster, &[], 0), &snapshot.groups[0]);
    assert_eq!(ledger.crowding(group), Some(vec!["gpu/t4"]));
    assert!(ledger.counts_toward(group, "gpu/t4") && !ledger.counts_toward(group, "gpu/a100"));
    snapshot.limits_mut().gpus.insert("t4".into(), up_to(0));
    assert!(!is_crowded(&snapshot));
}

#[test]
fn a_size_needs_both_cores_and_memory() {
    for (cpu, memory, expected) in [(1, 1, Some(1)), (1, 0, None), (0, 1, None)] {
        let mut snapshot = one_node();
        snapshot.nodes[0].capacity = amounts(&[("cpu", cpu), ("memory", memory)]);
        let cluster = Cluster::from(snapshot);
        let size = Ledger::new(&cluster, &[], NOW)
            .account("a")
            .unwrap()
            .node_size
            .clone();
        assert_eq!(size.map(|x| x.cpu_millis), expected);
    }
}

#[test]
fn the_devices_of_a_gpu_driver_are_gpus() {
    assert_eq!(
        gpu_count(&amounts(&[
            ("gpu.amd.com/devices", 2),
            ("dra.net/devices", 5)
        ])),
        2
    );
}

#[test]
fn the_bill_is_of_the_machines_that_have_not_failed_at_a_current_nodes_worth() {
    assert_eq!(worth_of(2000, 4 << 30, 1), 2 * 33_174 + 4 * 4_446 + 700_000);
    assert_eq!(worth_of(i64::MAX, 0, 0), 1_000_000_000_000);
    let mut snapshot = one_node();
    snapshot.groups[0].template = Some(NodeTemplate {
        capacity: amounts(&[("cpu", 1)]),
        ..NodeTemplate::default()
    });
    snapshot.add_machine("a", "a1", 0);
    snapshot.add_machine("a", "a2", 0).failed = true;
    assert_eq!(
        bill(&snapshot.clone().into()).estimated_micros,
        2 * worth_of(4000, 16 << 30, 0)
    );
    snapshot.machines[0].outdated = true;
    assert_eq!(
        price_of(&snapshot.clone().into(), &snapshot.groups[0], None),
        None
    );
}

#[test]
fn a_schedule_holds_until_its_window_closes_and_its_policy_says_so() {
    // NOW is 03:46:40 UTC.
    let four = NOW + 800_000;
    let mut snapshot = one_node();
    let window = Some(TimeWindow {
        from_minute: 0,
        to_minute: 240,
        ..TimeWindow::default()
    });
    snapshot.scaling_policies.push(ScalingPolicy {
        groups: vec!["a".into()],
        schedules: vec![Schedule {
            window,
            min_replicas: 2,
            ..Schedule::default()
        }],
        max_node_age_ms: Some(7),
        ..ScalingPolicy::default()
    });
    let lower = Schedule {
        window: Some(TimeWindow {
            to_minute: 230,
            ..TimeWindow::default()
        }),
        ..Schedule::default()
    };
    let later = Schedule {
        window: Some(TimeWindow {
            to_minute: 300,
            ..TimeWindow::default()
        }),
        ..Schedule::default()
    };
    snapshot.scaling_policies[0]
        .schedules
        .extend([lower, later]);
    let cluster = Cluster::from(snapshot.clone());
    let reason = scheduled(&cluster, NOW)["a"].reason(&snapshot.groups[0]);
    assert_eq!(reason.until_unix_ms, Some(four));
    let pace = Pace::new(&cluster, &[], NOW);
    assert_eq!(pace.statuses()[0].next_change_unix_ms, Some(four - 600_000));
    assert_eq!(cluster.max_age_of("a").map(|(age, _)| age), Some(7));
    snapshot.groups[0].bounds = Some(Bounds { min: 2, max: 5 });
    assert!(scheduled(&snapshot.into(), NOW).is_empty());
}

#[test]
fn a_quota_that_stops_growth_tells_what_would_be_promised() {
    let reason = |most| {
        let mut snapshot = one_node();
        snapshot.quotas.push(Quota {
            limits: amounts(&[("nodes", most)]),
            ..Quota::default()
        });
        headroom(&snapshot, "a").1
    };
    assert_eq!(reason(5).code(), ReasonCode::GroupAtMax);
    assert!(
        reason(4).message.contains("(4 promised)"),
        "{:?}",
        reason(4)
    );
}

#[test]
fn a_quota_on_gpus_holds_no_group_without_any() {
    let mut snapshot = one_node();
    snapshot.quotas.push(Quota {
        limits: amounts(&[("nvidia.com/gpu", 0)]),
        ..Quota::default()
    });
    assert_eq!(headroom(&snapshot, "a").0, 4);
    let cluster = Cluster::from(snapshot.clone());
    let selects = |group| Ledger::new(&cluster, &[], 0).quotas()[0].selects(group);
    assert!(selects(&snapshot.groups[0]) && !selects(&Group::default()));
}
