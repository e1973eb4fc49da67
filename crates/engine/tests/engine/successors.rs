//! A move is judged by the pod that follows, and by where the scheduler would put that.

use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

/// `a-0` stays, and has 1500m free. `a-1` runs these pods.
fn beside_a_busy_node(pods: &[Shape]) -> Lab {
    let mut lab = Lab::new().group("a", 2, 1..=5, S);
    lab.run("a-0", &pod(2500).app("steady"));
    for shape in pods {
        lab.run("a-1", shape);
    }
    lab
}

fn resized(from: i64, to: i64) -> Shape {
    pod(to).with(|x| x.successor_requests = pod(from).requests)
}

fn tolerant(cpu: i64) -> Shape {
    let shape = pod(cpu).of("Deployment/default/web");
    shape.with(|x| {
        x.tolerations.push(Toleration::default());
        x.controller = "ReplicaSet/web-1".into();
    })
}

#[test]
fn a_pod_that_was_made_smaller_needs_the_room_of_its_template() {
    let mut lab = beside_a_busy_node(&[resized(1400, 200)]);
    assert_eq!(lab.down_later().removed(), ["a-1"]);
    let mut lab = beside_a_busy_node(&[resized(1600, 200)]);
    assert_eq!(lab.down_later().code("a-1"), ReasonCode::NoRoomElsewhere);
}

#[test]
fn it_takes_only_its_own_room_where_it_runs() {
    let mut lab = beside_a_busy_node(&[pod(1000)]);
    lab.run("a-0", &resized(3000, 200));
    assert_eq!(lab.down_later().removed(), ["a-1"]);
}

fn bridge_and_client() -> [Shape; 2] {
    let client = pod(1000).app("client").follows("bridge", HOST);
    [pod(200).app("bridge"), client]
}

#[test]
fn a_pod_follows_a_smaller_one() {
    let mut lab = beside_a_busy_node(&bridge_and_client());
    assert_eq!(lab.down_later().removed(), ["a-1"]);
}

#[test]
fn an_anchor_stays_if_the_scheduler_would_put_it_where_its_follower_cannot_go() {
    let [bridge, client] = bridge_and_client();
    let mut lab = Lab::new().group("a", 2, 1..=5, S).labelled("pool", "a");
    lab = lab.group("b", 1, 1..=1, S);
    lab.run("a-0", &pod(2500).app("steady"));
    lab.run("a-1", &bridge);
    lab.run("a-1", &client.selects("pool", "a"));
    assert_eq!(lab.down_later().code("a-1"), ReasonCode::NoRoomElsewhere);
    lab.run("b-0", &pod(3500).app("steady"));
    assert_eq!(lab.down_later().removed(), ["a-1"]);
}

/// The scheduler would prefer the empty `b-0` to `a-1`.
fn tolerant_beside_an_empty_node() -> Lab {
    beside_a_busy_node(&[tolerant(500)]).group("b", 1, 1..=1, S)
}

#[test]
fn a_pod_that_tolerates_a_closed_node_goes_only_if_another_would_draw_its_successor() {
    let decision = beside_a_busy_node(&[tolerant(500)]).down_later();
    let words = &decision.reason("a-1").message;
    assert!(words.contains("tolerates the taint"), "{words}");
    let mut lab = tolerant_beside_an_empty_node();
    assert_eq!(lab.down_later().removed(), ["a-1"]);
}

#[test]
fn the_soft_taint_is_enough_for_a_pod_that_heeds_it() {
    let shape = tolerant(500).with(|x| x.tolerations[0].set_effect(TaintEffect::NoSchedule));
    let mut lab = beside_a_busy_node(&[shape]);
    assert_eq!(lab.down_later().removed(), ["a-1"]);
    lab.down_policy().max_bulk_soft_taints = 0;
    assert_eq!(lab.down_later().code("a-1"), ReasonCode::NoRoomElsewhere);
}

/// Tells the engine of it twice, as the actuator may, and lets the machine's own rest pass.
fn defeat(lab: &mut Lab, obstacle: Obstacle, culprit: &str) {
    let operation = Operation {
        started_unix_ms: lab.now(),
        ..lab.removal("a-1")
    };
    for _ in 0..2 {
        lab.wait(MINUTE);
        lab.end(operation.clone(), Ending::Failed);
        lab.situation.outcomes[0].set_obstacle(obstacle);
        lab.situation.outcomes[0].culprit = culprit.into();
        lab.down();
        lab.situation.outcomes.clear();
    }
    lab.wait(HOUR);
}

#[test]
fn a_pod_that_came_back_keeps_its_node_for_longer_each_time_or_until_a_rollout() {
    let mut lab = tolerant_beside_an_empty_node();
    for days in [1, 2] {
        let began = lab.now();
        defeat(&mut lab, Obstacle::PodReturned, "ReplicaSet/default/web-1");
        let until = lab.down_later().reason("a-1").until_unix_ms.unwrap();
        assert_eq!(until - began, days * 24 * HOUR);
        lab.wait(until - lab.now());
        assert_eq!(lab.down_later().removed(), ["a-1"]);
    }
    defeat(&mut lab, Obstacle::PodReturned, "ReplicaSet/default/web-1");
    lab.snapshot.pods.retain(|pod| pod.node != "a-1");
    let next = tolerant(500).with(|x| x.controller = "ReplicaSet/web-2".into());
    lab.run("a-1", &next);
    assert_eq!(lab.down_later().removed(), ["a-1"]);
}

#[test]
fn a_second_pod_may_fail_once_and_a_count_that_was_put_back_not_at_all() {
    for (culprit, tries) in [
        ("ReplicaSet/default/web-1", 2),
        ("Deployment/default/web", 1),
    ] {
        let single = tolerant(500).with(|x| x.tolerations.clear());
        let mut lab = beside_a_busy_node(&[single.facts(|x| x.deployment = "default/web".into())]);
        lab.snapshot.single_replicas.push(SingleReplica {
            id: "default/web".into(),
            ..SingleReplica::default()
        });
        for _ in 0..tries {
            assert_eq!(lab.down_later().removed(), ["a-1"]);
            defeat(&mut lab, Obstacle::NoSecondPod, culprit);
        }
        assert_eq!(lab.down_later().code("a-1"), ReasonCode::PodSurge);
        lab.snapshot.single_replicas[0].never = "it is annotated so".into();
        assert_eq!(lab.down_later().removed(), ["a-1"]);
    }
}
