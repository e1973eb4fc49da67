//! Why each waiting pod waits, and why a group does not grow.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::rules::Shares;
use plimsoll_proto::v1::{Group, Reason, ReasonCode, SubjectKind};

use super::scout::scout;
use crate::buy::{Market, Suitability};
use crate::place::{Claimant, KindId, Placement};
use crate::round::{Answer, Round, count};
use crate::scene::{Demand, Origin, Packer, Scene};
use crate::survey::no_template;
use crate::undo::Undo;

/// How many groups one reason hears, and how many of them its sentence quotes.
const HEARD_GROUPS: usize = 50;
const QUOTED_GROUPS: usize = 3;
/// In one decision. Past its share of these, a namespace's reasons have one detail each.
const MOST_DETAILS: u64 = 10_000;
const GIVE_BOUNDS: &str = "a MachineAutoscaler, or the min-size and max-size annotations";

pub(crate) struct Explainer {
    details: Shares<String>,
    /// The ids of the groups that would take a waiting pod, but for a maximum, a limit or a quota.
    pub limited_groups: BTreeSet<String>,
}

/// Gives their reason to the demands for which no more work is done, and takes them away.
pub(super) fn drop_cut_short(
    answer: &mut Answer,
    placement: &mut Placement,
    demands: &mut Vec<Demand>,
) {
    demands.retain(|demand| {
        let Some(reason) = placement.cut_short(demand.kind) else {
            return true;
        };
        let pods = demand.unplaced_pods().map(|pod| &pod.id);
        answer.explain(SubjectKind::Pod, pods, reason);
        false
    });
}

impl Explainer {
    pub(crate) fn new() -> Self {
        Self {
            details: Shares::new(MOST_DETAILS),
            limited_groups: BTreeSet::new(),
        }
    }

    pub(crate) fn pods<'a>(
        &mut self,
        answer: &mut Answer,
        market: &mut Market,
        scene: &mut Scene<'a>,
        packer: &Packer<'a>,
        suits: &Suitability,
    ) {
        let mut placed: BTreeMap<(Origin, &str), Vec<&String>> = BTreeMap::new();
        for (index, demand) in packer.demands.iter().enumerate() {
            for (pod, host) in demand.placed_pods() {
                let home = (
                    scene.origins[host],
                    scene.placement.site(host).node.name.as_str(),
                );
                placed.entry(home).or_default().push(&pod.id);
            }
            let Some(pod) = demand.next() else { continue };
            let reason = scout(market, scene, demand.kind, pod).unwrap_or_else(|| {
                self.left_over(market, scene, demand.kind, pod, |x| suits.holds(x, index))
            });
            self.limited_groups.extend(limited_groups(&reason));
            let left = demand.unplaced_pods();
            answer.explain(SubjectKind::Pod, left.map(|pod| &pod.id), reason);
        }
        for ((origin, node), pods) in placed {
            answer.explain(SubjectKind::Pod, pods, has_room(market, origin, node));
        }
    }

    /// Hears first the groups whose nodes would suit the pod: theirs is the likeliest remedy.
    pub(super) fn left_over(
        &mut self,
        market: &Market,
        scene: &mut Scene,
        kind: KindId,
        pod: Claimant,
        suits: impl Fn(usize) -> bool,
    ) -> Reason {
        if let Some(reason) = scene.placement.cut_short(kind) {
            return reason;
        }
        let groups = || {
            let is_scaled = |group: &Group| group.bounds.is_some() || !group.frozen.is_empty();
            (0..market.offers.len()).filter(move |x| is_scaled(market.offers[*x].view.group))
        };
        scene.placement.work.charge(3 * market.offers.len());
        let suited = groups().filter(|group| suits(*group));
        let heard = suited.chain(groups().filter(|group| !suits(*group)));
        let namespace = &scene.placement.kind(kind).shape.namespace;
        let most = if self.details.room(namespace) > 0 {
            HEARD_GROUPS
        } else {
            1
        };
        let hear = |group| refusal(market, scene, kind, pod, group);
        let mut details: Vec<Reason> = heard.take(most).map(hear).collect();
        self.details.charge(namespace, details.len() as u64);
        // A group that the pod does not even select has the least to say.
        details.sort_by_key(|detail| detail.code() == ReasonCode::NodeMismatch);

        let Some(first) = details.first() else {
            let reason = Reason::new(ReasonCode::NoGroupFits, "no group is autoscaled");
            return reason.with_remedy(format!("Give a group {GIVE_BOUNDS}."));
        };
        let mut quoted: Vec<&str> = details.iter().map(|x| x.message.as_str()).collect();
        quoted.dedup();
        let unquoted =
            groups().count() - details.len() + quoted.len().saturating_sub(QUOTED_GROUPS);
        quoted.truncate(QUOTED_GROUPS);
        let mut message = format!("no group can take the pod: {}", quoted.join("; "));
        if unquoted > 0 {
            message = format!("{message}; and {}", count(unquoted, "more group"));
        }
        Reason {
            remedy: first.remedy.clone(),
            until_unix_ms: details
                .iter()
                .filter_map(|detail| detail.until_unix_ms)
                .min(),
            details,
            ..Reason::new(ReasonCode::NoGroupFits, message)
        }
    }
}

/// The ids of the groups that would take a pod that is left over, but for a maximum, a limit or a quota.
pub(super) fn limited_groups(reason: &Reason) -> impl Iterator<Item = String> {
    use ReasonCode::{GroupAtMax, NodeLimit, Quota, ResourceLimit};
    let details = reason.details.iter();
    let limited =
        details.filter(|x| matches!(x.code(), GroupAtMax | NodeLimit | ResourceLimit | Quota));
    limited.filter_map(|detail| detail.names.get("group").cloned())
}

/// Why one group adds no node for a pod.
fn refusal(
    market: &Market,
    scene: &mut Scene,
    kind: KindId,
    pod: Claimant,
    index: usize,
) -> Reason {
    let group = market.offers[index].view.group;
    let reason = scene.trial(|scene| match scene.open(Origin::Planned(index)) {
        None if group.frozen.is_empty() => no_template(group),
        None => market.headroom(index).bound_by,
        Some(host) => match scene.placement.check(kind, pod, host) {
            Ok(()) => market.headroom(index).bound_by,
            Err(misfit) => {
                let name = format!("a new {} node", group.name);
                let reason = scene.placement.explain(kind, pod, host, misfit, &name);
                match &market.offers[index].view.template {
                    Some(template) => template.advise(group, reason),
                    None => reason,
                }
            }
        },
    });
    reason
        .with_name("group", &group.id)
        .about(SubjectKind::Group, [&group.id])
}

/// `node` is empty for one that has not registered.
fn has_room(market: &Market, origin: Origin, node: &str) -> Reason {
    let (code, index, words) = match origin {
        Origin::Existing => {
            let remedy = "The scheduler should place it. If it does not, read the pod's events.";
            let reason = Reason::new(
                ReasonCode::FitsExistingNode,
                format!("the pod fits node {node}"),
            );
            return reason.with_remedy(remedy).with_name("node", node);
        }
        Origin::Arriving(group) => (ReasonCode::NodeOnItsWay, group, "is on its way"),
        Origin::Planned(group) => (ReasonCode::ScalingUp, group, "is being added"),
    };
    let group = market.offers[index].view.group;
    let reason = if node.is_empty() {
        Reason::new(
            code,
            format!("the pod fits a node of {} that {words}", group.name),
        )
    } else {
        let message = format!("the pod fits node {node}, which is still starting");
        Reason::new(code, message).with_name("node", node)
    };
    reason.with_name("group", &group.id)
}

/// What keeps a group from growing, as far as the group itself and the memory tell.
pub(crate) fn group(round: &mut Round, group: &Group) {
    let (name, replicas) = (&group.name, group.replicas);
    let mut reasons = Vec::new();
    if !group.frozen.is_empty() {
        let message = format!("{name} is frozen: {}", group.frozen);
        reasons.push(Reason::new(ReasonCode::GroupFrozen, message));
    }
    if let Some(bounds) = group.bounds {
        reasons.extend(round.backed_off(group));
        if replicas >= bounds.max {
            let side = if replicas > bounds.max { "above" } else { "at" };
            let message = format!("{name} is {side} its maximum of {}", bounds.max);
            let reason =
                Reason::new(ReasonCode::GroupAtMax, message).with_number("max", bounds.max);
            reasons.push(reason.with_remedy(format!("Raise the maximum of {name}.")));
        }
        if replicas < bounds.min && !round.cluster.scale_up_policy().enforce_min_size {
            let message = format!(
                "{name} is below its minimum of {}, which is not enforced",
                bounds.min
            );
            let reason =
                Reason::new(ReasonCode::GroupBelowMin, message).with_number("min", bounds.min);
            reasons.push(
                reason.with_remedy("Set enforceNodeGroupMinSize (--enforce-node-group-min-size)."),
            );
        }
    } else if group.frozen.is_empty() {
        let reason = Reason::new(
            ReasonCode::NotAutoscaled,
            format!("{name} is not autoscaled"),
        );
        reasons.push(reason.with_remedy(format!("Give it {GIVE_BOUNDS}.")));
    }
    for reason in reasons {
        round
            .answer
            .explain_group(group, reason.with_name("group", &group.id));
    }
}
