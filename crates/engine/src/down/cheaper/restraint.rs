//! Nodes that a move leaves alone for a while, though it would pay.

use plimsoll_proto::rules::Veto;
use plimsoll_proto::v1::{Reason, ReasonCode};

use crate::down::candidate::Candidate;
use crate::round::Round;

/// In unneeded times: how long steering is given, and how long a pod that was moved is left in peace.
const FOR_STEERING: i64 = 1;
const AFTER_A_MOVE: i64 = 2;

pub(super) fn hold(round: &Round, candidate: &Candidate) -> Option<Veto> {
    let unit = candidate.view.policy.unneeded_time_ms;
    let steered = candidate.steered_since.map(|since| {
        let until = since.saturating_add(unit.saturating_mul(FOR_STEERING));
        (
            until,
            "its pods are first given time to leave by themselves".to_owned(),
        )
    });
    let moved = candidate.pods.iter().filter_map(|pod| {
        let at = round.memory.moved_at(round.cluster, pod)?;
        Some((at.saturating_add(unit.saturating_mul(AFTER_A_MOVE)), pod))
    });
    let moved = moved.max_by_key(|(until, _)| *until);
    let moved = moved.map(|(until, pod)| (until, format!("pod {} has just been moved", pod.id)));
    let (until, message) = steered.max(moved).filter(|(until, _)| round.now < *until)?;
    Some(
        Reason::new(ReasonCode::CoolingDown, message)
            .until(until)
            .into(),
    )
}
