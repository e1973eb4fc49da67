//! What nodes really offer, against what their groups and labels say.

use plimsoll_proto::keys::ACCELERATOR_LABEL;
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

const OTHER_NAMES: [&str; 4] = [
    "nvidia.com/mig-2g.20gb",
    "nvidia.com/gpu.shared",
    "amd.com/gpu",
    "example.com/npu",
];

/// A group that declares one GPU, and whose nodes have four of `device`.
fn declaring_a_gpu(replicas: i32, device: &str) -> Lab {
    let mut lab = Lab::new()
        .group("a", replicas, replicas..=9, S)
        .labelled(ACCELERATOR_LABEL, "card");
    lab.declared("a").capacity = resources(S);
    lab.declared("a").capacity.insert(GPU.into(), 1);
    lab.each_node("a", |node| node.allocatable.extend([(device.into(), 4)]));
    lab
}

#[test]
fn nodes_whose_device_has_another_name_are_healthy() {
    for device in OTHER_NAMES {
        let mut lab = declaring_a_gpu(5, device).full();
        lab.pend(5, &pod(100).asks(device, 1));
        assert_eq!(lab.up().resizes(), ["a=7"], "{device}");
    }
}

#[test]
fn a_node_whose_slices_are_taken_is_in_use() {
    let mut lab = declaring_a_gpu(2, OTHER_NAMES[0]);
    lab.spec("a").bounds = Some(Bounds { min: 0, max: 9 });
    lab.run("a-0", &pod(100).asks(OTHER_NAMES[0], 3));
    assert_eq!(lab.down().code("a-0"), ReasonCode::Utilized);
}

#[test]
fn a_declared_device_that_nodes_offer_otherwise_buys_nothing() {
    for device in OTHER_NAMES {
        let mut lab = declaring_a_gpu(1, device);
        let waiting = lab.pend(1, &pod(100).asks(GPU, 1));
        let decision = lab.up();
        assert_eq!(decision.resizes(), NOTHING, "{device}");
        assert!(
            decision
                .reason(&waiting)
                .remedy
                .contains("have not offered")
        );
    }
}

#[test]
fn a_node_that_is_bought_for_a_dead_members_device_is_kept_while_it_starts() {
    let mut lab = Lab::new().group("a", 1, 1..=9, S);
    lab.declared("a").capacity = resources(S);
    lab.down_policy().delay_after_add_ms = 0;
    lab.down_policy().unneeded_time_ms = 0;
    let dead = lab.node("a-0");
    dead.allocatable.insert(GPU.into(), 1);
    (dead.ready, dead.scale_down_disabled) = (false, true);
    lab.pend(1, &pod(100).asks(GPU, 1));
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["a=2"]);
    lab.land(&decision);
    lab.join("a-1").taints.push(taint("example.com/starting"));
    assert_eq!(lab.up().resizes(), NOTHING);
    assert_eq!(lab.down().code("a-1"), ReasonCode::RoomReserved);
}

#[test]
fn an_empty_group_is_wrong_about_its_device_once() {
    for device in OTHER_NAMES {
        let mut lab = declaring_a_gpu(0, device);
        lab.pend(1, &pod(100).asks(GPU, 1));
        assert_eq!(lab.play(15 * 60), 2, "{device}: bought, and removed");
    }
}

#[test]
fn one_node_without_any_device_may_be_broken_but_two_tell_of_the_group() {
    let mut lab = declaring_a_gpu(1, "devices.kubevirt.io/kvm");
    lab.pend(1, &pod(100).asks(GPU, 1));
    assert_eq!(lab.play(11 * 60), 2, "one is bought, and one removed");
    lab.wait(2 * HOUR);
    assert_eq!(lab.up().resizes(), ["a=2"], "the driver may be mended");
}

#[test]
fn devices_that_no_node_lists_are_known_from_the_pods_that_hold_them() {
    let mut lab = Lab::new()
        .group("a", 5, 0..=9, S)
        .labelled(ACCELERATOR_LABEL, "card")
        .full();
    lab.run("a-1", &pod(0).asks(GPU, 2));
    lab.pend(4, &pod(100).asks(GPU, 1));
    assert_eq!(lab.up().resizes(), ["a=7"]);
    lab.snapshot.pods.retain(|pod| pod.node.is_empty());
    (lab.snapshot.nodes, lab.snapshot.machines) = (Vec::new(), Vec::new());
    lab.spec("a").replicas = 0;
    assert_eq!(lab.up().resizes(), ["a=2"], "also after a trip to zero");
}

#[test]
fn a_virtual_kubelet_counts_toward_no_limit_and_no_health_gate() {
    let mut lab = Lab::new().group("a", 1, 1..=9, S).full();
    for index in 0..5 {
        lab.snapshot.nodes.push(Node {
            name: format!("virtual-{index}"),
            labels: [("type".into(), "virtual-kubelet".into())].into(),
            capacity: resources((5_000_000, 9000 * GI)),
            ..Node::default()
        });
    }
    lab.limits().max_nodes = Some(4);
    lab.limits().cpu_millis = Some(Range {
        min: 0,
        max: Some(12_000),
    });
    lab.pend(5, &pod(3000));
    assert_eq!(lab.up().resizes(), ["a=3"]);
}
