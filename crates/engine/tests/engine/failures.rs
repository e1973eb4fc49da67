//! Machines that come to nothing, backoff, and the health gates.

use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

/// Group `a` is preferred, and has just been grown by two for two pods.
fn preferred_group_grown() -> Lab {
    let mut lab = Lab::new()
        .group("a", 0, 0..=5, S)
        .group("b", 0, 0..=5, (4000, 32 * GI));
    lab.pend(2, &pod(3000));
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["a=2"]);
    lab.land(&decision);
    lab
}

fn backoff(lab: &mut Lab) -> Option<i64> {
    let reasons = lab.up().reasons.into_iter();
    let mut found = reasons.filter(|reason| reason.code() == ReasonCode::GroupBackedOff);
    Some(found.next()?.until_unix_ms? - lab.now())
}

#[test]
fn an_error_message_alone_is_no_failure() {
    let mut lab = preferred_group_grown();
    (lab.machine("a-1").broken, lab.machine("a-1").error) = (true, "retrying".into());
    lab.wait(3 * MINUTE);
    assert_eq!(lab.up().resizes(), NOTHING);
    assert_eq!(lab.down().removed(), NOTHING);
    assert_eq!(backoff(&mut lab), None);
}

#[test]
fn failed_machines_fall_back_at_once_and_go_whatever_the_delays() {
    let mut lab = preferred_group_grown();
    lab.down_policy().enabled = false;
    lab.fail("a-0");
    lab.fail("a-1");
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["b=2"]);
    assert!(
        decision
            .reason("a")
            .message
            .ends_with("machine a-0 failed (quota exceeded)")
    );
    lab.land(&decision);
    assert_eq!(lab.down().removed(), ["a-0", "a-1"]);
}

#[test]
fn machines_that_never_join_fall_back_after_the_provision_time() {
    let mut lab = preferred_group_grown();
    assert_eq!(lab.up().wake_unix_ms, Some(lab.now() + 15 * MINUTE));
    lab.wait(15 * MINUTE);
    assert_eq!(lab.up().resizes(), ["b=2"]);
    let removals = lab.down().plan.unwrap().removals;
    assert_eq!(
        Vec::from_iter(removals.iter().map(Removal::cause)),
        [RemovalCause::NeverJoined; 2]
    );
}

#[test]
fn a_second_failure_does_not_make_pods_wait_for_the_attempt_between() {
    for (delivers, expected) in [(false, &["b=1"][..]), (true, &[])] {
        let mut lab = Lab::new()
            .group("a", 4, 0..=5, S)
            .group("b", 0, 0..=5, (4000, 32 * GI));
        lab.snapshot.machines.clear();
        lab.snapshot.nodes.clear();
        let [first, second, third] = [(); 3].map(|()| lab.boot("a"));
        lab.fail(&first);
        lab.down();
        lab.wait(6 * MINUTE);
        lab.boot("a");
        if delivers {
            lab.join(&third);
            lab.run(&third, &pod(3000));
        } else {
            lab.snapshot.remove_machine(&third);
            lab.spec("a").replicas -= 1;
        }
        lab.down();
        lab.wait(MINUTE);
        lab.fail(&second);
        lab.declared("a").capacity = resources(S);
        lab.pend(1, &pod(3000));
        assert_eq!(lab.up().resizes(), expected, "{delivers}");
    }
}

#[test]
fn one_stuck_machine_backs_its_group_off_once() {
    let mut lab = preferred_group_grown();
    lab.spec("a").bounds = Some(Bounds { min: 2, max: 5 });
    lab.fail("a-0");
    lab.join("a-1");
    assert_eq!(backoff(&mut lab), Some(5 * MINUTE));
    assert_eq!(lab.down().removed(), NOTHING, "never below the minimum");
    lab.wait(5 * MINUTE);
    assert_eq!(backoff(&mut lab), None);
}

#[test]
fn backoff_doubles_to_its_cap_and_is_forgotten() {
    let mut lab = Lab::new().group("a", 1, 1..=5, S);
    for (minutes, pause) in [(5, 0), (10, 0), (20, 0), (30, 0), (30, 3 * HOUR), (5, 0)] {
        let resize = lab.resize("a", 2);
        lab.end(resize, Ending::Failed);
        assert_eq!(backoff(&mut lab), Some(minutes * MINUTE));
        assert_eq!(
            backoff(&mut lab),
            Some(minutes * MINUTE),
            "an outcome counts once"
        );
        lab.wait(minutes * MINUTE + pause);
    }
}

#[test]
fn an_abandoned_operation_starts_nothing() {
    let mut lab = Lab::new().group("a", 2, 1..=5, S);
    lab.down_policy().unneeded_time_ms = 0;
    lab.down_policy().delay_after_delete_ms = HOUR;
    for operation in [lab.resize("a", 3), lab.removal("a-0"), lab.removal("a-1")] {
        lab.end(operation, Ending::Abandoned);
    }
    assert_eq!(backoff(&mut lab), None);
    assert_eq!(lab.down().removed().len(), 1);
}

#[test]
fn replicas_that_get_no_machine_are_taken_back() {
    let mut lab = preferred_group_grown();
    lab.snapshot.machines.pop();
    lab.join("a-0");
    assert_eq!(lab.up().resizes(), NOTHING);
    lab.wait(15 * MINUTE);
    assert_eq!(lab.up().resizes(), ["a=1", "b=1"]);
    assert_eq!(backoff(&mut lab), Some(5 * MINUTE));
}

#[test]
fn a_machine_that_never_joined_stays_during_a_rollout_and_is_reported() {
    let mut lab = Lab::new().group("a", 3, 1..=6, S).full();
    lab.spec("a").cannot_shrink = "it is rolling out".into();
    lab.boot("a");
    lab.wait(20 * MINUTE);
    let decision = lab.down();
    assert_eq!(decision.removed(), NOTHING);
    let expected = "machine a-3 has no node, and a cannot shrink: it is rolling out";
    assert_eq!(decision.reason("a").message, expected);
}

#[test]
fn a_failed_machine_with_a_node_goes_despite_its_pods_and_backs_nothing_off() {
    let mut lab = Lab::new().group("a", 2, 1..=5, S).full();
    lab.run("a-1", &pod(0).owned_by(Owner::Unspecified));
    lab.fail("a-1");
    assert_eq!(backoff(&mut lab), None);
    assert_eq!(lab.down().removed(), ["a-1"]);
}

#[test]
fn an_unready_node_goes_after_the_unready_time() {
    let mut lab = Lab::new().group("a", 2, 1..=5, S).full();
    (lab.node("a-1").ready, lab.node("a-1").ready_changed_unix_ms) = (false, lab.now());
    assert_eq!(lab.down().wake_unix_ms, Some(lab.now() + 20 * MINUTE));
    lab.wait(20 * MINUTE);
    assert_eq!(lab.down().removed(), ["a-1"]);
    lab.down_policy().unready_enabled = false;
    assert_eq!(lab.down().removed(), NOTHING);
}

#[test]
fn a_node_that_never_starts_backs_its_group_off() {
    let mut lab = preferred_group_grown();
    lab.each_node("a", |node| node.ready = false);
    lab.join_all();
    lab.wait(14 * MINUTE);
    assert_eq!(lab.up().resizes(), NOTHING);
    lab.wait(MINUTE);
    assert_eq!(lab.up().resizes(), ["b=2"]);
}

#[test]
fn a_young_node_that_breaks_down_is_not_waited_for() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S);
    lab.pend(1, &pod(3000));
    lab.play(3);
    (lab.node("a-0").ready, lab.node("a-0").ready_changed_unix_ms) = (false, lab.now());
    lab.pend(1, &pod(500));
    assert_eq!(lab.up().resizes(), ["a=2"]);
}

#[test]
fn a_machine_whose_node_was_deleted_gets_time_to_come_back() {
    let mut lab = Lab::new().group("a", 2, 1..=5, S);
    lab.snapshot.nodes.pop();
    lab.run("a-0", &pod(4000));
    assert_eq!(lab.down_later().removed(), NOTHING);
    lab.wait(10 * MINUTE);
    assert_eq!(lab.down().removed(), ["a-1"]);
}

#[test]
fn an_unhealthy_cluster_only_clears_away_failed_machines() {
    let mut lab = Lab::new().group("a", 4, 0..=9, S).group("b", 4, 0..=9, S);
    lab.each_node("a", |node| node.ready = false);
    lab.fail("b-3");
    let waiting = lab.pend(9, &pod(3000));
    assert_eq!(lab.up().code(&waiting), ReasonCode::ClusterUnhealthy);
    assert_eq!(lab.down_later().removed(), ["b-3"]);
    lab.node("a-0").ready = true;
    assert_eq!(lab.up().resizes(), ["b=9"]);
}

#[test]
fn a_snapshot_without_a_policy_removes_nothing() {
    let mut lab = preferred_group_grown();
    lab.snapshot.policy = None;
    assert_eq!(lab.down().removed(), NOTHING);
}

#[test]
fn a_removal_that_is_abandoned_again_and_again_rests() {
    let mut lab = Lab::new().group("a", 1, 0..=5, S);
    lab.down_policy().unneeded_time_ms = 0;
    for expected in [&["a-0"][..], &[]] {
        lab.wait(MINUTE);
        let removal = lab.removal("a-0");
        lab.end(removal, Ending::Abandoned);
        assert_eq!(lab.down().removed(), expected);
    }
}

#[test]
fn only_a_stopped_leader_leaves_the_timer_of_an_undone_removal_running() {
    for (obstacle, expected) in [
        (Obstacle::LeaderStopped, &["a-0"][..]),
        (Obstacle::Unspecified, &[]),
    ] {
        let mut lab = Lab::new().group("a", 1, 0..=5, S);
        assert_eq!(lab.down_later().removed(), ["a-0"]);
        lab.start_removal("a-0");
        lab.down();
        let removal = lab.situation.operations.remove(0);
        lab.end(removal, Ending::Abandoned);
        lab.situation.outcomes[0].set_obstacle(obstacle);
        assert_eq!(lab.down().removed(), expected);
    }
}

#[test]
fn of_groups_that_have_all_failed_the_earliest_is_tried_next() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S).group("b", 0, 0..=5, L);
    lab.pend(1, &pod(3000));
    for group in ["b", "a"] {
        let resize = lab.resize(group, 1);
        lab.end(resize, Ending::Failed);
        lab.wait(10 * MINUTE);
    }
    assert_eq!(lab.up().resizes(), ["b=1"]);
}

#[test]
fn an_increase_that_gave_a_node_may_be_taken_back_once() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S);
    lab.pend(1, &pod(3000));
    for expected in [None, Some(5 * MINUTE)] {
        let decision = lab.up();
        lab.land(&decision);
        lab.join_all();
        lab.up();
        lab.wait(MINUTE);
        lab.spec("a").replicas = 0;
        (lab.snapshot.machines, lab.snapshot.nodes) = Default::default();
        assert_eq!(backoff(&mut lab), expected);
    }
}

#[test]
fn nothing_is_bought_that_is_of_use_only_if_a_failing_zone_delivers() {
    let mut lab = Lab::new()
        .group("a", 1, 1..=9, S)
        .labelled(ZONE, "a")
        .group("b", 1, 1..=9, S)
        .labelled(ZONE, "b")
        .full();
    let resize = lab.resize("b", 2);
    lab.pend(6, &pod(3000).app("web").spreads(ZONE));
    lab.wait(SECOND);
    lab.end(resize, Ending::Failed);
    lab.wait(10 * MINUTE);
    let retry = lab.up();
    assert_eq!(retry.resizes(), ["a=2", "b=3"]);
    lab.land(&retry);
    assert_eq!(lab.up().resizes(), NOTHING);
    lab.join_all();
    lab.schedule();
    assert_eq!(lab.up().resizes(), ["a=4", "b=4"]);
}

#[test]
fn a_machine_that_cannot_be_chosen_stays_and_says_why() {
    let mut lab = Lab::new().group("a", 2, 0..=5, S);
    lab.machine("a-0").cannot_go = "is another API's".into();
    let decision = lab.down_later();
    assert_eq!(decision.removed(), ["a-1"]);
    assert_eq!(
        decision.reason("a-0").message,
        "machine a-0 is another API's"
    );
}
