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
    let is_enabled = round.cluster.scale_down_policy().enabled;
    for (rank, method) in METHODS.iter().enumerate() {
        match &survey.unhealthy {
            _ if method.is_cleanup => {}
            _ if !is_enabled => {
                let setting = "scaleDown.enabled (--scale-down-enabled)";
                return Err(turned_off("scale-down", setting));
            }
            Some(reason) => return Err(reason.clone().into()),
            None => {}
        }
        if (method.applies)(round, view, member)? {
            return Ok((rank, method));
        }
    }
    // Only a machine that names a node which has yet to register is left.
    Err(Reason::new(ReasonCode::NodeStarting, "it is joining").into())
}

fn turned_off(what: &str, setting: &str) -> Veto {
    let message = format!("{what} is turned off");
    let reason = Reason::new(ReasonCode::ScaleDownDisabled, message);
    reason.with_remedy(format!("Set {setting}.")).into()
}
