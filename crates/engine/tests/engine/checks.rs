//! The contract that the lab holds every decision to notices what it must.

use plimsoll_proto::v1::*;

use crate::contract::check_down;
use crate::lab::*;
use crate::shapes::*;

/// Checks a decision that drains one of two nodes, under a policy that the engine did not see.
fn drain_in_spite_of(policy: ScalingPolicy) {
    let mut lab = Lab::new().group("a", 2, 0..=2, S);
    lab.run("a-0", &pod(100));
    lab.run("a-1", &pod(3000));
    let decision = lab.down_later();
    assert_eq!(decision.removed(), ["a-0"]);
    lab.snapshot.scaling_policies.push(ScalingPolicy {
        id: "ns/policy".into(),
        groups: vec!["a".into()],
        ..policy
    });
    lab.situation.disruptions.push(Disruption {
        group: "a".into(),
        started_unix_ms: lab.now() - MINUTE,
    });
    check_down(&lab.cluster(), &lab.situation, &decision);
}

#[test]
#[should_panic(expected = "1 in an hour")]
fn a_drain_beyond_the_pace_breaks_the_contract() {
    drain_in_spite_of(ScalingPolicy {
        max_per_hour: Some(1),
        ..ScalingPolicy::default()
    });
}

#[test]
#[should_panic(expected = "minimum of 2")]
fn a_drain_below_a_schedules_minimum_breaks_the_contract() {
    let all_day = TimeWindow {
        to_minute: 1440,
        ..TimeWindow::default()
    };
    drain_in_spite_of(ScalingPolicy {
        schedules: vec![Schedule {
            window: Some(all_day),
            min_replicas: 2,
            ..Schedule::default()
        }],
        ..ScalingPolicy::default()
    });
}
