use plimsoll_actuator::guard::{Next, next};
use plimsoll_proto::Cluster;
use plimsoll_proto::rules::Delivery;
use plimsoll_proto::v1::Refusal::{Bounds, Busy, Ceiling, Frozen, Invalid, Protected};
use plimsoll_proto::v1::*;

use crate::scene::{ACCEPTED, NOW, Scene, node, removing, replacement as step};

fn scene() -> Scene {
    Scene::new(&[("a", 3, 1, 5), ("b", 0, 0, 2), ("c", 0, 0, 2)])
}

#[test]
fn a_wrong_replacement_is_refused_whole_and_takes_no_room() {
    let mut scene = scene();
    scene.limits().max_nodes = Some(4);
    scene.pod("a2").drain = Some(DrainFacts::default());
    for (wrong, refusal) in [
        (step(&[], &[("b", 0, 1)]), Invalid),
        (step(&["nope"], &[]), Invalid),
        (step(&["a0"; 33], &[]), Invalid),
        (step(&["a0", "a0"], &[]), Busy),
        (step(&["a0", "a1", "a2"], &[]), Bounds),
        (step(&["a2"], &[("b", 0, 1)]), Protected),
        (step(&["a0"], &[("a", 3, 2)]), Invalid),
        (step(&["a0"], &[("b", 0, 1), ("b", 1, 2)]), Busy),
        (step(&["a0", "a1"], &[("b", 0, 1), ("c", 0, 1)]), Ceiling),
    ] {
        let right = step(&["a0"], &[("b", 0, 1)]);
        assert_eq!(
            scene.replace(&[wrong, right.clone(), right]),
            [refusal, ACCEPTED, Busy]
        );
    }
    scene.context.from_operator = true;
    assert_eq!(scene.replace(&[step(&["a0"], &[("b", 0, 1)])]), [ACCEPTED]);
}

#[test]
fn nothing_is_bought_from_a_group_that_could_not_give_it_back() {
    let mut scene = scene();
    scene.snapshot.groups[1].cannot_shrink = "its provider picks the victims".into();
    let steps = [step(&["a0"], &[("b", 0, 1)]), step(&["a0"], &[("c", 0, 1)])];
    assert_eq!(scene.replace(&steps), [Frozen, ACCEPTED]);
}

#[test]
fn the_drain_waits_for_ready_nodes_in_which_the_pods_fit() {
    let mut scene = Scene::new(&[("a", 1, 0, 5), ("b", 0, 0, 2)]);
    for _ in 0..2 {
        scene.pod("a0").requests.insert("cpu".into(), 2000);
    }
    let cluster = Cluster::from(scene.snapshot.clone());
    let status = ReplacementStatus::new("r".into(), &step(&["a0"], &[("b", 0, 1)]), &cluster, NOW);
    scene.context.replacements.push(status.clone());
    assert_eq!(scene.remove(&["a0"]), [Busy]);
    let next = |scene: &Scene| {
        next(
            &scene.snapshot.clone().into(),
            &[],
            &status,
            &[],
            &Default::default(),
            &scene.context,
        )
    };
    assert!(matches!(next(&scene), Next::GiveUp(_, why) if why.contains("did not grow")));

    scene.snapshot.groups[1].replicas = 1;
    assert_eq!(next(&scene), Next::Wait);
    scene.snapshot.add_machine("b", "b0", NOW).node = "b0".into();
    scene.snapshot.add_node("b0", node(), NOW).ready = false;
    assert_eq!(next(&scene), Next::Wait);
    scene.snapshot.nodes[1].ready = true;
    assert!(matches!(next(&scene), Next::Drain(removals) if removals[0].machine == "a0"));
    let leaving = [Operation {
        group: "b".into(),
        machine: "b0".into(),
        ..Default::default()
    }];
    let cluster = Cluster::from(scene.snapshot.clone());
    assert_eq!(status.delivery(&cluster, &leaving, NOW), Delivery::Awaited);

    let spoilers: [fn(&mut Node); 4] = [
        |node| _ = node.allocatable.insert("cpu".into(), 3999),
        |node| _ = node.allocatable.insert("pods".into(), 1),
        |node| node.cordoned = true,
        |node| {
            node.taints.push(Taint {
                effect: TaintEffect::NoSchedule.into(),
                ..Default::default()
            })
        },
    ];
    for spoil in spoilers {
        let good = scene.snapshot.nodes[1].clone();
        spoil(&mut scene.snapshot.nodes[1]);
        assert!(matches!(next(&scene), Next::Delayed(Obstacle::NoRoom, _)));
        scene.snapshot.nodes[1] = good;
    }
}

#[test]
fn the_room_of_an_expendable_pod_is_only_for_one_that_may_preempt_and_break_no_budget() {
    for (never_preempts, has_budget, cpu, fits) in [
        (false, false, 4000, true),
        (true, false, 1000, true),
        (true, false, 1001, false),
        (false, true, 1000, true),
        (false, true, 1001, false),
    ] {
        let mut scene = Scene::new(&[("a", 2, 0, 5)]);
        let moving = scene.pod("a0");
        (moving.requests, moving.never_preempts) = ([("cpu".into(), cpu)].into(), never_preempts);
        let expendable = scene.pod("a1");
        (expendable.requests, expendable.priority) = ([("cpu".into(), 3000)].into(), -20);
        if has_budget {
            scene.budget(1);
        }
        let cluster = Cluster::from(scene.snapshot.clone());
        let status = ReplacementStatus::new("r".into(), &step(&["a0"], &[]), &cluster, NOW);
        let next = next(
            &cluster,
            &[],
            &status,
            &[],
            &Default::default(),
            &scene.context,
        );
        assert_eq!(matches!(next, Next::Drain(_)), fits, "{cpu}: {next:?}");
    }
}

#[test]
fn a_purchase_needs_a_group_at_rest_and_other_drains_do_not_count() {
    let mut scene = Scene::new(&[("a", 2, 0, 5), ("b", 1, 0, 5), ("c", 1, 0, 5)]);
    scene.pod("a0");
    scene.pod("b0");
    scene.budget(1);
    scene.operations.push(removing("b0"));
    scene.snapshot.groups[2].replicas = 2;
    for (purchase, verdict) in [
        (("b", 1, 2), Busy),
        (("c", 2, 3), Busy),
        (("a", 2, 3), ACCEPTED),
    ] {
        assert_eq!(scene.replace(&[step(&["a0"], &[purchase])]), [verdict]);
    }
}

#[test]
fn its_machines_go_together_or_not_at_all() {
    let mut scene = scene();
    scene.machine("a2").set_mark(DeleteMark::Person);
    assert_eq!(
        scene.replace(&[step(&["a0"], &[])]),
        [Refusal::WrongMachine]
    );
    for (most, verdict) in [(1, Busy), (2, ACCEPTED)] {
        scene
            .policy()
            .scale_down
            .as_mut()
            .unwrap()
            .max_parallel_removals = most;
        assert_eq!(scene.replace(&[step(&["a2", "a0"], &[])]), [verdict]);
    }
}
