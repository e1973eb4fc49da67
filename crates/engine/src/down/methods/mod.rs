//! The grounds on which a machine may go, one to a file.

mod dead;
mod failed;
mod idle;
mod lost;
mod never_joined;
mod surplus;
mod unready;

use plimsoll_proto::rules::Veto;
use plimsoll_proto::v1::{Reason, ReasonCode};

use super::candidate::Method;
use crate::round::Round;
use crate::survey::{GroupView, Member, Survey};

/// A machine goes by the first method that applies to it. Those of earlier methods go first.
static METHODS: [Method; 7] = [
    failed::METHOD,
    never_joined::METHOD,
    surplus::METHOD,
    dead::METHOD,
    lost::METHOD,
    unready::METHOD,
    idle::METHOD,
];

/// The method for a member, and its place among all.
pub(super) fn choose(
    round: &mut Round,
    survey: &Survey,
    view: &GroupView,
    member: &Member,
) -> Result<(usize, &'static Method), Veto> {
    for (rank, method) in METHODS.iter().enumerate() {
        if !method.is_cleanup {
            check_scale_down(round, survey)?;
        }
        if (method.applies)(round, view, member)? {
            return Ok((rank, method));
        }
    }
    // Only a machine that names a node which has yet to register is left.
    Err(Reason::new(ReasonCode::NodeStarting, "it is joining").into())
}

/// Checks that scale-down is on, and the cluster healthy.
pub(super) fn check_scale_down(round: &Round, survey: &Survey) -> Result<(), Veto> {
    if !round.cluster.scale_down_policy().enabled {
        return Err(turned_off(
            "scale-down",
            "scaleDown.enabled (--scale-down-enabled)",
        ));
    }
    (survey.unhealthy.clone()).map_or(Ok(()), |reason| Err(reason.into()))
}

fn turned_off(what: &str, setting: &str) -> Veto {
    let message = format!("{what} is turned off");
    let reason = Reason::new(ReasonCode::ScaleDownDisabled, message);
    reason.with_remedy(format!("Set {setting}.")).into()
}
