//! What one namespace asks for costs no other its nodes.

use plimsoll_engine::{scale_down_within, scale_up_within};
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

const LIMIT: u64 = 2_000_000;

/// A tiny pod of the namespace `greedy`, which fits nowhere and takes 300,000 steps to find that out.
pub fn costly(serial: usize) -> Shape {
    let keys = (0..3).map(|x| format!("key-{serial}-{x}"));
    let shape = keys.fold(pod(0), |shape, key| shape.follows("nobody", &key));
    shape.with(|x| x.namespace = "greedy".into())
}

/// Two full nodes and a nearly idle one, whose pod fits on a fourth.
fn lab() -> Lab {
    let mut lab = Lab::new().group("a", 4, 0..=9, S);
    for (node, cpu) in [("a-0", 4000), ("a-1", 4000), ("a-2", 3000), ("a-3", 500)] {
        lab.run(node, &pod(cpu));
    }
    lab
}

fn request(lab: &mut Lab, id: &str, shape: Shape, count: i32) {
    let id_of_shape = lab.shape(&shape);
    let pod = Some(shape.with(|x| x.id = id_of_shape));
    lab.snapshot.requests.push(CapacityRequest {
        id: id.into(),
        pod_sets: vec![PodSet { pod, count }],
        may_grow: true,
        expires_unix_ms: i64::MAX,
        ..CapacityRequest::default()
    });
}

pub fn buffer(lab: &mut Lab, id: &str, shape: Shape, replicas: i32) {
    lab.policy().keeps_buffers = true;
    let id_of_shape = lab.shape(&shape);
    lab.snapshot.buffers.push(Buffer {
        id: id.into(),
        pod: Some(shape.with(|x| x.id = id_of_shape)),
        replicas,
        ..Buffer::default()
    });
}

#[test]
fn pods_that_use_up_their_share_of_the_work_stop_nobody_else() {
    let mut lab = lab();
    let greedy = Vec::from_iter((0..20).map(|serial| lab.pend(1, &costly(serial))));
    lab.wait(MINUTE);
    let younger = lab.pend(1, &pod(3900));
    request(&mut lab, "default/gang", pod(3901), 1);
    buffer(&mut lab, "default/spare", pod(3902), 1);

    let up = scale_up_within(&lab.cluster(), &lab.situation, LIMIT);
    assert_eq!(up.resizes(), ["a=7"]);
    assert_eq!(up.code(&younger), ReasonCode::ScalingUp);
    let declined = up.reason(&greedy[19]);
    assert_eq!(
        (declined.code(), &*declined.names["namespace"]),
        (ReasonCode::OverShare, "greedy")
    );

    let down = scale_down_within(&lab.cluster(), &lab.situation, LIMIT);
    assert_eq!(down.unneeded_nodes, ["a-3"]);
}

#[test]
fn buffers_that_use_up_their_share_leave_room_for_another_and_are_told_so() {
    let mut lab = lab();
    for serial in 0..10 {
        buffer(&mut lab, &format!("a/b{serial}"), pod(999_000), 10_000);
    }
    buffer(&mut lab, "default/spare", pod(3900), 1);
    let up = lab.up();
    assert_eq!(up.resizes(), ["a=5"]);
    assert_eq!(
        ["a/b4", "a/b5"].map(|x| up.code(x)),
        [ReasonCode::NoGroupFits, ReasonCode::OverShare]
    );
}

#[test]
fn a_request_beyond_its_namespaces_share_waits_until_a_booking_ends() {
    let mut lab = Lab::new().group("a", 1, 0..=1, S);
    let nothing = Shape::default();
    lab.node("a-0").allocatable.insert("pods".into(), 1_000_000);
    for id in ["a/first", "a/second", "b/other"] {
        request(&mut lab, id, nothing.clone(), 40_000);
    }
    let up = lab.up();
    use ReasonCode::{FitsExistingNode, OverShare};
    assert_eq!(
        ["a/first", "a/second", "b/other"].map(|x| up.code(x)),
        [FitsExistingNode, OverShare, FitsExistingNode]
    );
    lab.snapshot.requests.remove(0);
    assert_eq!(lab.up().code("a/second"), FitsExistingNode);
}

#[test]
fn a_request_holds_only_drains_whose_pods_could_take_room_that_it_cannot_spare() {
    let verdict = |cpu, is_tainted: bool| {
        let mut lab = lab().group("batch", 1, 1..=2, S).labelled("pool", "batch");
        lab.each_node("batch", |node| {
            node.taints.extend(is_tainted.then(|| taint("batch")))
        });
        request(
            &mut lab,
            "team/gang",
            pod(cpu).selects("pool", "batch").tolerates("batch"),
            1,
        );
        lab.up();
        lab.down_later().code("a-3")
    };
    assert_eq!(verdict(4000, false), ReasonCode::RoomReserved);
    assert_eq!(verdict(4000, true), ReasonCode::Leaving);
    assert_eq!(verdict(10, false), ReasonCode::Leaving);
}

#[test]
fn a_buffer_does_not_yield_to_a_request_for_whose_sake_no_node_could_go() {
    let mut lab = Lab::new().group("a", 1, 0..=9, S);
    lab.limits().max_nodes = Some(2);
    lab.run("a-0", &pod(1500).owned_by(Owner::Unspecified));
    request(&mut lab, "default/gang", pod(3000), 2);
    buffer(&mut lab, "default/spare", pod(3000).app("spare"), 1);
    assert_eq!(lab.up().resizes(), ["a=2"]);
}

#[test]
fn a_buffer_yields_to_a_pod_only_if_that_frees_enough() {
    let lab = |spare_nodes| {
        let mut lab = Lab::new().group("large", 1, 0..=9, (8000, 32 * GI));
        lab = lab.group("small", spare_nodes, 0..=9, S);
        lab.run("large-0", &pod(7000));
        lab.pend(1, &pod(7000));
        buffer(&mut lab, "default/spare", pod(3000).app("spare"), 1);
        lab
    };
    let cores = |max: i64| {
        Some(Range {
            min: 0,
            max: Some(max * 1000),
        })
    };
    let mut in_vain = lab(0);
    in_vain.limits().cpu_millis = cores(12);
    assert_eq!(in_vain.up().resizes(), ["small=1"]);

    let mut enough = lab(1);
    enough.limits().cpu_millis = cores(16);
    enough.up();
    assert_eq!(enough.down_later().removed(), ["small-0"]);
}

#[test]
fn a_buffer_yields_a_node_that_a_pod_cannot_use_in_a_group_at_its_maximum() {
    for (has_waiting_pod, removed) in [(false, &[][..]), (true, &["a-1"])] {
        let mut lab = Lab::new().group("a", 3, 0..=3, S);
        lab.run("a-0", &pod(3000));
        lab.run("a-2", &pod(3000));
        lab.node("a-1").taints.push(taint("repair"));
        let spare = pod(3000).app("spare").tolerates("repair");
        buffer(&mut lab, "default/spare", spare, 1);
        if has_waiting_pod {
            lab.pend(1, &pod(3000));
        }
        lab.up();
        assert_eq!(lab.down_later().removed(), removed);
    }
}

#[test]
fn a_buffer_keeps_a_node_whose_room_an_expendable_pod_under_a_budget_has() {
    let mut lab = Lab::new().group("a", 1, 0..=9, S);
    lab.run("a-0", &pod(3000).with(|x| x.priority = -20));
    lab.snapshot.budgets.push(budget("web", 1));
    buffer(&mut lab, "default/spare", pod(3000).app("spare"), 1);
    assert_eq!(lab.up().resizes(), NOTHING);
    assert_eq!(lab.down_later().code("a-0"), ReasonCode::RoomReserved);
}
