//! What is known of a group as a seller of nodes. No purchase changes it.

use plimsoll_proto::keys::ALWAYS_IGNORED_LABELS;
use plimsoll_proto::rules::{Ledger, Priorities};
use plimsoll_proto::v1::{Group, Reason, ReasonCode, ScaleUpPolicy};

use super::trend::Trend;
use crate::digest::digest;
use crate::round::Round;
use crate::survey::{GroupView, Template};

pub(crate) struct Offer<'a> {
    pub view: &'a GroupView<'a>,
    /// Its rank under the priority expander.
    pub priority: Option<i64>,
    /// Equal for groups whose labels allow them to be balanced.
    pub family: u64,
    /// Whether most of its members are not well.
    pub is_ailing: bool,
    /// Why it may not grow, apart from bounds and limits.
    pub barred: Option<Reason>,
    /// Its replicas before this decision.
    pub from: i32,
    pub trend: Trend,
}

impl<'a> Offer<'a> {
    pub(crate) fn new(
        round: &Round,
        view: &'a GroupView<'a>,
        ledger: &Ledger,
        priorities: &Priorities,
    ) -> Self {
        let group = view.group;
        let resizes = &round.answer.plan.resizes;
        let is_lowered = resizes.iter().any(|x| x.group == group.id);
        let barred = round.backed_off(group).or_else(|| view.unhealthy.clone());
        let ailing = view.members.iter().filter(|member| member.is_ailing());
        Self {
            view,
            trend: Trend::of(round, view),
            priority: priorities.of(&group.id),
            family: family(round.cluster.scale_up_policy(), view),
            is_ailing: 2 * ailing.count() > view.members.len(),
            barred: barred.or_else(|| is_lowered.then(|| in_mid_step(group))),
            from: ledger.account(&group.id).map_or(0, |account| account.size),
        }
    }
}

/// A digest of the labels that similar groups must share.
fn family(policy: &ScaleUpPolicy, view: &GroupView) -> u64 {
    let is_compared = |key: &String| match policy.balancing_labels.as_slice() {
        [] => {
            !ALWAYS_IGNORED_LABELS.contains(&key.as_str())
                && !policy.balancing_ignored_labels.contains(key)
        }
        only => only.contains(key),
    };
    let template = view
        .template
        .iter()
        .filter(|_| policy.balance_similar_groups);
    let labels = template.flat_map(|template| &compared(policy, template).node.labels);
    let shared = labels.filter(|(key, _)| is_compared(key));
    shared.fold(0, |sum, (key, value)| {
        digest(format!("{sum} {key}={value}"))
    })
}

/// The template by which a group is compared. A guess lacks much that live nodes have, so a twin's
/// node stands in, except under `--balancing-label`: a group must carry those labels itself.
pub(crate) fn compared<'t>(policy: &ScaleUpPolicy, template: &'t Template) -> &'t Template {
    let as_twin = template.as_twin.as_deref();
    (as_twin.filter(|_| policy.balancing_labels.is_empty())).unwrap_or(template)
}

/// Why a group takes no further step in this decision, though it has room.
pub(crate) fn in_mid_step(group: &Group) -> Reason {
    let message = format!("{} has moved as far as one step allows", group.name);
    Reason::new(ReasonCode::ScalingUp, message)
        .with_remedy("The next decision goes on from there.")
        .with_name("group", &group.id)
}
