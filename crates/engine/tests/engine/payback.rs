//! Moves that would not pay back, or that would hurt, are not made.

use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::prices::{priced, replacement};
use crate::shapes::*;

/// Its one node could be replaced by one that is a tenth cheaper.
fn a_little_dear(shape: &Shape) -> Lab {
    let mut lab = priced(&[("dear", 1, S, Some(100)), ("cheap", 0, S, Some(90))]);
    lab.run("dear-0", shape);
    lab
}

#[test]
fn a_jobs_pod_is_not_moved_for_a_saving() {
    assert_ne!(replacement(&a_little_dear(&pod(3000)).down_later()), "");
    let decision = a_little_dear(&pod(3000).of("Job/default/long")).down_later();
    assert_eq!(replacement(&decision), "");
    assert_eq!(decision.code("dear-0"), ReasonCode::PodMustComplete);
}

#[test]
fn under_a_wave_a_small_saving_waits_until_demand_has_settled() {
    let mut lab = a_little_dear(&pod(2500));
    for _ in 0..2 {
        lab.run("dear-0", &pod(1400));
        lab.down();
        lab.wait(30 * MINUTE);
        lab.snapshot.pods.pop();
        lab.down();
        lab.wait(30 * MINUTE);
    }
    let decision = lab.down_later();
    assert_eq!(replacement(&decision), "");
    let says_why =
        |x: &Reason| x.message.contains("would not pay back") && x.until_unix_ms.is_some();
    assert!(decision.reasons.iter().any(says_why), "{decision:?}");
    lab.wait(HOUR);
    assert_ne!(replacement(&lab.down_later()), "");
}

#[test]
fn a_pod_that_was_just_moved_is_left_in_peace() {
    let web = pod(3000).of("Deployment/default/web");
    let mut lab = a_little_dear(&web);
    lab.situation.operations = vec![Operation {
        cause: RemovalCause::Underutilized.into(),
        started_unix_ms: lab.now(),
        ..lab.removal("dear-0")
    }];
    lab.up();
    lab.situation.operations.clear();
    lab.snapshot.pods[0].created_unix_ms = lab.now();
    let decision = lab.down_later();
    assert_eq!(replacement(&decision), "");
    assert!(
        decision
            .reasons
            .iter()
            .any(|x| x.message.contains("has just been moved"))
    );
    lab.wait(10 * MINUTE);
    assert_ne!(replacement(&lab.down()), "");
}
