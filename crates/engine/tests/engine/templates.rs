//! What a group's next node is taken to be.

use plimsoll_proto::keys::CANDIDATE_TAINT;
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

const ARCH: &str = "kubernetes.io/arch";

/// Takes group `a`, whose nodes are empty, to zero.
fn shrink_to_zero(lab: &mut Lab) {
    let decision = lab.down_later();
    lab.land(&decision);
    assert_eq!(lab.spec("a").replicas, 0);
}

#[test]
fn reserved_resources_cost_at_most_one_wrong_node() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S).group("b", 0, 0..=5, L);
    lab.each_node("a", |node| node.allocatable.extend([("cpu".into(), 3500)]));
    lab.pend(1, &pod(3800));
    assert_eq!(lab.play(120), 3, "a grows, b grows, a shrinks");
    assert_eq!(lab.replicas(), [0, 1]);
    lab.pend(2, &pod(3800));
    assert_eq!(lab.up().resizes(), ["b=2"]);
}

#[test]
fn a_zonal_volume_wakes_the_empty_group_in_its_zone() {
    let lab = Lab::new().group("a", 1, 1..=3, S).labelled(ZONE, "a");
    let mut lab = lab.group("b", 0, 0..=3, S).labelled(ZONE, "b");
    let volume = nodes_with("topology.ebs.csi.aws.com/zone", "b");
    lab.pend(1, &pod(1000).with(|x| x.volume_affinity.push(volume)));
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["b=1"]);
    lab.land(&decision);
    lab.join_all();
    assert_eq!(
        lab.up().resizes(),
        NOTHING,
        "the driver has not labelled the node yet"
    );
}

#[test]
fn a_local_volume_buys_nothing() {
    let mut lab = Lab::new()
        .group("a", 1, 1..=3, S)
        .labelled("lvm/node", "a-0")
        .full();
    lab.declared("a").labels.clear();
    lab.pend(
        1,
        &pod(1000).with(|x| x.volume_affinity.push(nodes_with("lvm/node", "a-0"))),
    );
    lab.pend(1, &pod(1000).selects(HOST, "a-0"));
    assert_eq!(lab.up().resizes(), NOTHING);
}

#[test]
fn what_was_learned_survives_a_trip_to_zero() {
    let mut lab = Lab::new().group("a", 1, 0..=3, S);
    lab.node("a-0").labels.insert("found".into(), "yes".into());
    shrink_to_zero(&mut lab);
    lab.pend(1, &pod(1000).selects("found", "yes"));
    assert_eq!(lab.up().resizes(), ["a=1"]);
}

#[test]
fn a_taint_that_the_group_no_longer_declares_is_forgotten() {
    for edited_at_zero in [true, false] {
        let mut lab = Lab::new().group("a", 2, 0..=3, S);
        (lab.declared("a").capacity, lab.declared("a").taints) = (resources(S), vec![taint("old")]);
        lab.each_node("a", |node| node.taints.push(taint("old")));
        lab.down();
        if edited_at_zero {
            shrink_to_zero(&mut lab);
        }
        lab.declared("a").taints.clear();
        lab.spec("a").template_key = 1;
        lab.pend(1, &pod(1000));
        assert_eq!(lab.up().resizes().len(), 1, "{edited_at_zero}");
    }
}

#[test]
fn an_edit_of_the_size_outweighs_older_members() {
    let mut lab = Lab::new().group("a", 1, 1..=9, S).full();
    lab.down();
    lab.declared("a").capacity = resources(L);
    lab.pend(4, &pod(4000));
    assert_eq!(lab.up().resizes(), ["a=3"]);
}

#[test]
fn an_empty_group_has_the_architecture_of_the_cluster() {
    for (arch, expected) in [("arm64", &["a=1"][..]), ("amd64", &[])] {
        let lab = Lab::new()
            .group("other", 1, 1..=1, S)
            .labelled(ARCH, "arm64");
        let mut lab = lab.group("a", 0, 0..=3, S).full();
        lab.declared("a")
            .default_labels
            .insert(ARCH.into(), "amd64".into());
        lab.pend(1, &pod(1000).selects(ARCH, arch));
        assert_eq!(lab.up().resizes(), expected);
    }
}

#[test]
fn daemon_sets_take_room_where_they_would_run() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S).group("b", 0, 0..=5, L);
    lab.daemon_set(pod(1000).selects("no", "match"));
    lab.pend(1, &pod(3500));
    assert_eq!(lab.up().resizes(), ["a=1"]);
    lab.daemon_set(pod(1000).tolerates(""));
    assert_eq!(lab.up().resizes(), ["b=1"]);
}

#[test]
fn a_half_drained_sample_still_counts_its_daemon_sets() {
    let mut lab = Lab::new().group("a", 1, 0..=5, S).group("b", 0, 0..=5, L);
    lab.node("a-0").cordoned = true;
    lab.daemon_set(pod(1000).tolerates(""));
    lab.pend(1, &pod(3500));
    assert_eq!(lab.up().resizes(), ["b=1"]);
}

#[test]
fn mirror_pods_and_injected_containers_take_room() {
    let mut lab = Lab::new().group("a", 1, 1..=9, S);
    lab.daemon_set(pod(500));
    lab.run("a-0", &pod(1000).owned_by(Owner::DaemonSet));
    lab.run("a-0", &pod(1000).owned_by(Owner::Mirror));
    lab.pend(6, &pod(1000));
    assert_eq!(lab.up().resizes(), ["a=3"]);
}

#[test]
fn an_undeclared_startup_taint_buys_no_second_node() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S);
    let waiting = lab.pend(1, &pod(3000));
    let decision = lab.up();
    lab.land(&decision);
    lab.join("a-0")
        .taints
        .push(taint("network/agent-not-ready"));
    lab.wait(MINUTE);
    assert_eq!(lab.up().code(&waiting), ReasonCode::NodeOnItsWay);
    assert_eq!(lab.down().code("a-0"), ReasonCode::RoomReserved);
    lab.pend(1, &pod(3000));
    assert_eq!(
        lab.up().resizes(),
        ["a=2"],
        "the taint is not in the template"
    );
}

#[test]
fn a_taint_that_never_lifts_is_learned_instead_of_bought_again() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S);
    lab.each_node("a", |node| node.taints.push(taint("for-good")));
    lab.pend(1, &pod(3000));
    assert_eq!(lab.play(6 * 60), 4, "two nodes are bought, and removed");
}

#[test]
fn a_label_on_one_old_node_does_not_buy_up_to_the_maximum() {
    let mut lab = Lab::new().group("a", 1, 1..=9, S).full();
    lab.node("a-0")
        .labels
        .insert("special".into(), "yes".into());
    lab.pend(1, &pod(3000).selects("special", "yes"));
    assert_eq!(lab.play(150), 2, "one node is bought, and removed");
}

#[test]
fn a_late_device_buys_no_second_node() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S);
    lab.declared("a").capacity.insert(GPU.into(), 1);
    let waiting = lab.pend(1, &pod(1000).asks(GPU, 1));
    let decision = lab.up();
    lab.land(&decision);
    lab.join_all();
    lab.run("a-0", &pod(100));
    let decision = lab.up();
    assert_eq!(decision.code(&waiting), ReasonCode::NodeOnItsWay);
    assert_eq!(decision.wake_unix_ms, Some(lab.now() + 15 * MINUTE));
}

#[test]
fn what_was_done_to_one_node_is_not_expected_of_the_next() {
    for tainted in ["a-0", "a-1"] {
        let mut lab = Lab::new().group("a", 2, 1..=5, S).full();
        lab.node(tainted).taints.push(taint("maintenance"));
        lab.each_node("a", |node| {
            node.taints
                .push(taint("node.kubernetes.io/memory-pressure"));
            node.taints
                .push(taint("status-taint.cluster-autoscaler.kubernetes.io/x"));
        });
        lab.pend(1, &pod(3000));
        assert_eq!(lab.up().resizes(), ["a=3"]);
    }
}

#[test]
fn the_soft_taint_changes_neither_templates_nor_timers() {
    let mut lab = Lab::new().group("a", 2, 1..=5, S);
    let before = lab.down();
    let mut soft = taint(CANDIDATE_TAINT);
    soft.set_effect(TaintEffect::PreferNoSchedule);
    lab.node(&before.unneeded_nodes[0]).taints.push(soft);
    lab.wait(MINUTE);
    assert_eq!(lab.down(), before);
}

#[test]
fn a_group_with_only_unready_nodes_blocks_no_other() {
    for seed in 0..4 {
        let mut lab = Lab::new()
            .group("a", 1, 1..=3, S)
            .group("b", 1, 1..=3, S)
            .full();
        (lab.node("a-0").ready, lab.situation.seed) = (false, seed);
        lab.pend(1, &pod(3000));
        assert_eq!(lab.up().resizes(), ["b=2"]);
    }
}

#[test]
fn a_cordoned_node_still_tells_what_its_group_is_like() {
    let mut lab = Lab::new()
        .group("b", 1, 1..=3, S)
        .group("a", 1, 1..=3, S)
        .labelled("pool", "a");
    lab.node("a-0").cordoned = true;
    lab.pend(1, &pod(3000).selects("pool", "a"));
    assert_eq!(lab.up().resizes(), ["a=2"]);
}

#[test]
fn a_taint_that_its_nodes_did_not_start_with_is_not_the_groups() {
    let mut lab = Lab::new().group("a", 3, 0..=5, S).full();
    lab.down();
    lab.each_node("a", |node| node.taints.push(taint("maintenance")));
    lab.pend(1, &pod(1000));
    assert_eq!(lab.up().resizes(), ["a=4"]);
}

#[test]
fn a_taint_on_a_groups_first_node_does_not_stop_it_from_growing() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S);
    let waiting = lab.pend(1, &pod(3000));
    let decision = lab.up();
    lab.land(&decision);
    lab.join("a-0").taints.push(taint("maintenance"));
    lab.play(60);
    assert_eq!(lab.cluster().pod(&waiting).unwrap().node(), "a-1");
}

#[test]
fn a_taint_on_one_new_node_does_not_stop_its_group_from_growing() {
    let mut lab = Lab::new().group("a", 1, 1..=5, S).full();
    lab.pend(1, &pod(3000));
    let decision = lab.up();
    lab.land(&decision);
    lab.join("a-1").taints.push(taint("maintenance"));
    for _ in 0..16 {
        lab.wait(MINUTE);
        lab.down();
    }
    assert_eq!(lab.up().resizes(), ["a=3"]);
}

#[test]
fn a_taint_that_earlier_nodes_lacked_is_learned_from_the_second_that_has_it() {
    for (pods, most) in [(1, 2), (1, 9), (3, 9)] {
        let mut lab = Lab::new().group("a", 1, 1..=most, S).full();
        lab.down();
        lab.each_node("a", |node| node.taints.push(taint("for-good")));
        lab.node("a-0").taints.clear();
        lab.pend(pods, &pod(3000));
        // One node is bought and removed twice, or three are bought together and removed.
        assert_eq!(lab.play(150), 4, "{pods} pods, at most {most} nodes");
    }
}

#[test]
fn without_memory_it_takes_two_nodes_to_show_a_taint() {
    for (nodes, expected) in [(1, &["a=2"][..]), (2, &[])] {
        let mut lab = Lab::new().group("a", nodes, 1..=3, S);
        lab.each_node("a", |node| node.taints.push(taint("found")));
        lab.pend(1, &pod(1000));
        assert_eq!(lab.up().resizes(), expected);
    }
}

#[test]
fn a_member_of_an_older_template_is_no_sample_of_the_new_one() {
    let mut lab = Lab::new().group("a", 1, 1..=9, S).full();
    lab.machine("a-0").outdated = true;
    lab.pend(4, &pod(2000));
    assert_eq!(lab.clone().up().resizes(), ["a=3"], "nothing else tells");
    lab.declared("a").capacity = resources(L);
    assert_eq!(lab.up().resizes(), ["a=2"]);
}
