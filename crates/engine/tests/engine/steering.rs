//! Which busy nodes are left to empty by themselves.

use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;
use crate::tenants::buffer;

/// Nodes of 4 CPUs, with this many pods of 100m each.
fn with_pods(counts: &[usize], shape: &Shape) -> Lab {
    let mut lab = Lab::new().group("a", counts.len() as i32, 0..=200, S);
    let shape = lab.shape(&shape.clone().asks("memory", 1 << 20));
    for (index, count) in counts.iter().enumerate() {
        (0..*count).for_each(|_| _ = lab.add_pod(&format!("a-{index}"), shape));
    }
    lab
}

/// Each is above the threshold, and two could hold all.
fn loose() -> Lab {
    with_pods(&[26, 22, 24], &pod(100))
}

#[test]
fn the_least_used_node_is_steered_and_says_so_and_nothing_is_evicted() {
    let decision = loose().down_later();
    assert_eq!(decision.steered_nodes, ["a-1"]);
    assert!(decision.removed().is_empty() && decision.unneeded_nodes.is_empty());
    let told = decision
        .reasons
        .iter()
        .filter(|x| x.message.contains("being emptied"));
    assert_eq!(Vec::from_iter(told.flat_map(|x| &x.subjects)), ["a-1"]);
    assert_eq!(decision.code("a-1"), ReasonCode::Utilized);
}

#[test]
fn the_choice_is_stable_and_is_lifted_when_the_room_is_needed() {
    let mut lab = loose();
    lab.down();
    let mut steered_after = |node: &str, pods: usize| {
        (0..pods).for_each(|_| _ = lab.run(node, &pod(100).asks("memory", 1 << 20)));
        lab.down().steered_nodes
    };
    assert_eq!(
        steered_after("a-1", 3),
        ["a-1"],
        "though a-2 is now emptier"
    );
    assert_eq!(steered_after("a-0", 7), ["a-1"], "though 200m are lacking");
    assert_eq!(steered_after("a-0", 4), NOTHING);
}

#[test]
fn a_pinned_node_comes_last() {
    for pins in [
        pod(100).facts(|x| x.set_safe_to_evict(SafeToEvict::No)),
        pod(100).of("Job/default/report"),
    ] {
        let mut lab = loose();
        lab.run("a-1", &pins);
        assert_eq!(lab.down().steered_nodes, ["a-2"]);
    }
}

#[test]
fn no_node_is_steered_that_could_not_go() {
    let edits: [fn(&mut Lab); 7] = [
        |lab| lab.down_policy().enabled = false,
        |lab| lab.down_policy().max_bulk_soft_taints = 0,
        |lab| lab.spec("a").bounds = Some(Bounds { min: 3, max: 9 }),
        |lab| lab.each_node("a", |node| node.scale_down_disabled = true),
        |lab| lab.node("a-0").cordoned = true,
        |lab| {
            lab.each_node("a", |node| {
                _ = node.labels.insert(ZONE.into(), node.name.clone())
            })
        },
        |lab| buffer(lab, "default/spare", pod(1000), 1),
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        let mut lab = loose();
        edit(&mut lab);
        assert_eq!(lab.down().steered_nodes, NOTHING, "edit {index}");
    }
}

#[test]
fn no_more_marked_nodes_are_steered_than_the_minimum_lets_go() {
    let mut lab = with_pods(&[21; 6], &pod(100));
    lab.spec("a").bounds = Some(Bounds { min: 5, max: 9 });
    (lab.snapshot.machines.iter_mut()).for_each(|x| x.set_mark(DeleteMark::Person));
    assert_eq!(lab.down().steered_nodes.len(), 1);
}

#[test]
fn room_that_the_pods_could_not_use_does_not_count() {
    assert_eq!(with_pods(&[1; 3], &pod(2500)).down().steered_nodes, NOTHING);
    let apart = pod(100).with(|x| x.prefers_apart = vec![term("web", HOST)]);
    assert_eq!(
        with_pods(&[26, 22, 24], &apart).down().steered_nodes,
        NOTHING
    );

    let mut lab = loose();
    lab.node("a-1").labels.insert("disk".into(), "fast".into());
    lab.run("a-1", &pod(100).selects("disk", "fast"));
    assert_eq!(lab.down().steered_nodes, NOTHING);
}

#[test]
fn a_large_cluster_is_steered_ten_nodes_a_minute() {
    let mut lab = with_pods(&[6; 100], &pod(400));
    for nodes in [10, 20, 30, 40, 40] {
        let decision = lab.down();
        assert_eq!(decision.steered_nodes.len(), nodes);
        assert_eq!(lab.down().steered_nodes.len(), nodes);
        lab.wait(MINUTE);
    }
}

#[test]
fn with_steer_the_unneeded_time_runs_from_the_choice() {
    for steer in [false, true] {
        let mut lab = loose();
        lab.down_policy().steer = steer;
        lab.down_later();
        let leaving = lab.snapshot.pods.iter().filter(|x| x.node == "a-1").take(5);
        let leaving = Vec::from_iter(leaving.map(|x| x.id.clone()));
        lab.snapshot.pods.retain(|x| !leaving.contains(&x.id));
        assert_eq!(lab.down().removed().len(), usize::from(steer));
    }
}
