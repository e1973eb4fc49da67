//! Drains that stopped for lack of room, or after which a node had to be bought.

use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::prices::{priced, replacement};
use crate::shapes::*;
use crate::tenants::buffer;

/// The pod of `a-1` has room on `a-0`.
fn two_nodes() -> Lab {
    let mut lab = Lab::new().group("a", 2, 1..=5, S);
    lab.run("a-0", &pod(2500).app("steady"));
    lab.run("a-1", &pod(1000).app("mover"));
    lab
}

/// Drains the underused node. Its pod then finds `a-0` closed, and gets a new node.
fn drain_and_buy(lab: &mut Lab, meanwhile: impl FnOnce(&mut Lab)) {
    lab.wait(10 * MINUTE);
    let decision = lab.down_later();
    let [machine] = decision.removed()[..] else {
        panic!("no removal in {decision:#?}");
    };
    let operation = Operation {
        id: machine.into(),
        cause: RemovalCause::Underutilized.into(),
        started_unix_ms: lab.now(),
        ..lab.removal(machine)
    };
    lab.situation.operations = vec![operation];
    lab.down();
    lab.situation.operations.clear();
    lab.land(&decision);
    meanwhile(lab);
    lab.node("a-0").cordoned = true;
    let purchase = lab.up();
    assert_eq!(purchase.resizes(), ["a=2"]);
    lab.land(&purchase);
    lab.join_all();
    lab.schedule();
    lab.node("a-0").cordoned = false;
    lab.wait(20 * MINUTE);
}

fn undone_twice() -> Lab {
    let mut lab = two_nodes();
    drain_and_buy(&mut lab, |_| {});
    drain_and_buy(&mut lab, |_| {});
    lab
}

#[test]
fn a_drain_that_was_undone_twice_is_not_tried_again_for_a_day() {
    let mut lab = undone_twice();
    let decision = lab.down_later();
    assert_eq!(decision.unneeded_nodes, NOTHING);
    assert_eq!(decision.code("a-3"), ReasonCode::NoRoomElsewhere);
    let until = decision.reason("a-3").until_unix_ms.unwrap();
    assert!((22 * HOUR..24 * HOUR).contains(&(until - lab.now())));
    lab.wait(until - lab.now());
    assert_eq!(lab.down_later().removed(), ["a-3"]);
}

/// From Kubernetes 1.35 on, binding gives a pod its node's zone as a label.
#[test]
fn a_successor_is_known_by_its_workload_though_its_labels_differ() {
    let mover = |label: &str| pod(1000).app(label).of("Deployment/default/mover");
    let mut lab = Lab::new().group("a", 2, 1..=5, S);
    lab.run("a-0", &pod(2500).app("steady"));
    lab.run("a-1", &mover("bound"));
    let bound = lab.snapshot.pods[1].shape;
    lab.run("a-1", &mover("pending"));
    let pending = lab.snapshot.pods.remove(2).shape;
    for _ in 0..2 {
        drain_and_buy(&mut lab, |lab| lab.snapshot.pods[1].shape = pending);
        lab.snapshot.pods[1].shape = bound;
    }
    assert_eq!(lab.down_later().code("a-3"), ReasonCode::NoRoomElsewhere);
}

#[test]
fn it_is_tried_again_when_pods_have_gone_or_the_node_runs_others() {
    let mut fewer = undone_twice();
    fewer.snapshot.pods.remove(0);
    fewer.node("a-0").scale_down_disabled = true;
    assert_eq!(fewer.down_later().removed(), ["a-3"]);

    let mut others = undone_twice();
    others.run("a-3", &pod(100));
    assert_eq!(others.down_later().removed(), ["a-3"]);
}

#[test]
fn a_drain_that_stopped_for_lack_of_room_is_not_tried_again_with_the_same_pods() {
    let after = |obstacle: Obstacle, was_seen_in_flight: bool| {
        let mut lab = two_nodes();
        assert_eq!(lab.down_later().removed(), ["a-1"]);
        let operation = Operation {
            id: "drain".into(),
            cause: RemovalCause::Underutilized.into(),
            started_unix_ms: lab.now(),
            ..lab.removal("a-1")
        };
        if was_seen_in_flight {
            lab.situation.operations = vec![operation.clone()];
            lab.down();
            lab.situation.operations.clear();
        }
        lab.wait(MINUTE);
        lab.end(operation, Ending::Failed);
        lab.situation.outcomes[0].set_obstacle(obstacle);
        lab.down();
        lab.situation.outcomes.clear();
        lab.wait(HOUR);
        lab
    };
    for was_seen_in_flight in [true, false] {
        let mut lab = after(Obstacle::Unspecified, was_seen_in_flight);
        assert_eq!(lab.down_later().removed(), ["a-1"]);

        let mut lab = after(Obstacle::NoRoom, was_seen_in_flight);
        assert_eq!(lab.down_later().code("a-1"), ReasonCode::NoRoomElsewhere);
        lab.run("a-1", &pod(100));
        assert_eq!(lab.down_later().removed(), ["a-1"]);
    }
}

#[test]
fn a_group_above_its_maximum_still_shrinks() {
    let mut lab = undone_twice();
    lab.spec("a").bounds = Some(Bounds { min: 1, max: 1 });
    assert_eq!(lab.down_later().removed(), ["a-3"]);
}

#[test]
fn a_purchase_for_new_demand_blames_no_drain() {
    let mut lab = two_nodes();
    for _ in 0..2 {
        drain_and_buy(&mut lab, |lab| _ = lab.run("a-0", &pod(100)));
    }
    assert_eq!(lab.down_later().removed(), ["a-3"]);
}

#[test]
fn no_pod_is_moved_while_a_request_holds_room_that_it_would_buy_again() {
    let mut lab = Lab::new().group("a", 2, 0..=9, S);
    let policy = lab.down_policy();
    (policy.unneeded_time_ms, policy.delay_after_add_ms) = (0, 0);
    for node in lab.snapshot.nodes.clone() {
        lab.run(&node.name, &pod(1000));
    }
    lab.snapshot.requests.push(CapacityRequest {
        id: "ns/gang".into(),
        pod_sets: vec![PodSet {
            pod: Some(pod(3500).with(|x| x.id = 999)),
            count: 1,
        }],
        expires_unix_ms: i64::MAX,
        may_grow: true,
        ..CapacityRequest::default()
    });
    let purchase = lab.up();
    lab.land(&purchase);
    assert_eq!(lab.replicas(), [3]);
    assert!(lab.down().removed().is_empty());

    lab.join_all();
    lab.snapshot.requests[0].booked_until_unix_ms = Some(lab.now() + 10 * MINUTE);
    let held = lab.down();
    assert!(held.removed().is_empty());
    assert!(held.unneeded_nodes.is_empty());

    lab.snapshot.requests[0].may_grow = false;
    assert_eq!(lab.down().removed().len(), 1);
}

#[test]
fn a_purchase_for_a_buffer_is_blamed_only_on_drains_whose_pods_took_its_room() {
    let verdict = |pool_of_the_buffer: &str| {
        let mut lab = Lab::new().group("web", 4, 1..=9, S).labelled("pool", "web");
        lab = lab.group("batch", 1, 1..=9, S).labelled("pool", "batch");
        lab.run("batch-0", &pod(4000).app("batch"));
        lab.run("web-0", &pod(2500).app("steady"));
        let mover = pod(300).selects("pool", "web");
        for node in ["web-1", "web-2", "web-3"] {
            lab.run(node, &mover);
        }
        lab.situation.operations = Vec::from_iter(["web-1", "web-2"].map(|machine| Operation {
            id: machine.into(),
            cause: RemovalCause::Underutilized.into(),
            started_unix_ms: lab.now(),
            ..lab.removal(machine)
        }));
        lab.down();
        lab.snapshot
            .pods
            .retain(|x| !["web-1", "web-2"].contains(&&*x.node));
        (0..2).for_each(|_| _ = lab.run("web-0", &mover));

        let spare = pod(3900).selects("pool", pool_of_the_buffer);
        let id = lab.shape(&spare);
        lab.policy().keeps_buffers = true;
        lab.snapshot.buffers.push(Buffer {
            id: "default/spare".into(),
            pod: Some(Shape { id, ..spare }),
            replicas: 1,
            ..Buffer::default()
        });
        assert_eq!(lab.up().resizes().len(), 1);
        lab.down().code("web-3")
    };
    assert_eq!(verdict("web"), ReasonCode::NoRoomElsewhere);
    assert_ne!(verdict("batch"), ReasonCode::NoRoomElsewhere);
}

#[test]
fn consolidation_may_win_back_a_buffers_lost_room_until_that_was_lost_three_times() {
    let move_after = |losses: usize| {
        let mut lab = priced(&[("a", 1, S, Some(400)), ("b", 0, S, Some(100))]);
        lab.run("a-0", &pod(3000));
        buffer(&mut lab, "default/spare", pod(3900).app("spare"), 1);
        for serial in 0..losses {
            // Its pod counts as its own successor, and the buffer is short of room.
            lab.situation.operations = vec![Operation {
                id: format!("drain-{serial}"),
                cause: RemovalCause::Underutilized.into(),
                started_unix_ms: lab.now(),
                node: "a-0".into(),
                machine: "gone".into(),
                phase: Phase::Draining.into(),
                ..Operation::default()
            }];
            assert_eq!(lab.up().resizes(), ["b=1"]);
        }
        lab.situation.operations.clear();
        lab.down_later();
        replacement(&lab.down_later())
    };
    assert_eq!(move_after(2), "replace a-0 with 1 of b");
    assert_eq!(move_after(3), "");
}
