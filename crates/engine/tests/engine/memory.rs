//! What is carried between decisions.

use plimsoll_proto::v1::{ReasonCode, SubjectKind};

use crate::lab::*;
use crate::shapes::*;

#[test]
fn bytes_of_another_format_read_as_no_memory() {
    let mut lab = Lab::new().group("a", 2, 1..=5, S);
    let ours = lab.down().memory;
    lab.wait(10 * MINUTE);
    assert_eq!(lab.clone().down().removed().len(), 1);
    let newer = ours
        .iter()
        .enumerate()
        .map(|(i, x)| if i == 16 { b'2' } else { *x });
    let cut = ours[..ours.len() - 1].to_vec();
    for foreign in [
        b"{\"idle\":{}}".to_vec(),
        vec![0xff; 99],
        newer.collect(),
        cut,
    ] {
        lab.situation.memory.clear();
        let fresh = lab.down();
        lab.situation.memory = foreign;
        assert_eq!(lab.down(), fresh);
    }
}

#[test]
fn lost_memory_keeps_the_delay_that_the_outcomes_tell() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S);
    lab.down_policy().unneeded_time_ms = 0;
    lab.pend(1, &pod(3000));
    lab.play(2);
    lab.snapshot.pods.clear();
    lab.situation.memory.clear();
    assert_eq!(lab.down().wake_unix_ms, Some(lab.now() + 8 * MINUTE));
}

#[test]
fn a_timer_from_the_future_starts_now() {
    let mut lab = Lab::new().group("a", 2, 1..=5, S);
    lab.down();
    lab.wait(-5 * HOUR);
    assert_eq!(lab.down_later().removed().len(), 1);
}

#[test]
fn when_memory_is_short_samples_give_way_and_timers_stay() {
    let mut lab = Lab::new();
    for index in 0..100 {
        lab = lab
            .group(&format!("g{index}"), 50, 0..=50, S)
            .labelled("long", &"x".repeat(9000));
    }
    let decision = lab.down_later();
    assert_eq!(
        (decision.removed().len(), decision.unneeded_nodes.len()),
        (10, 5000)
    );
    assert_eq!(
        decision.count(SubjectKind::Node, ReasonCode::Parallelism),
        4990
    );
    assert_eq!(lab.down().memory, decision.memory);
}
