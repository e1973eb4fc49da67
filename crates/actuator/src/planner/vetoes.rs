//! The steps that a delegating engine has taken out of another's plan.
//!
//! Left alone, the first engine would plan the same step for ever, keep its turn from every other
//! node, and tell that it is under way. So each becomes a veto in the following requests.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::GroupPolicy;
use plimsoll_proto::v1::{Decision, Reason, ReasonCode, SubjectKind};

/// How long a group is passed over. Pods wait meanwhile, so it is soon proposed again.
const GROUP_MS: i64 = 30_000;
const LEAST_NODE_MS: i64 = 15_000;

type Subject = (SubjectKind, String);

#[derive(Debug, Default)]
pub(super) struct DelegateVetoes(BTreeMap<Subject, Veto>);

#[derive(Debug)]
struct Veto {
    reason: Reason,
    ends_unix_ms: i64,
}

impl DelegateVetoes {
    /// Those that have not ended.
    pub(super) fn for_request(&mut self, now: i64) -> Vec<Reason> {
        self.0.retain(|_, veto| now < veto.ends_unix_ms);
        self.0.values().map(|veto| veto.reason.clone()).collect()
    }

    /// Notes what was taken out, and puts the rest of the decision in step with that.
    /// Tells whether any of it is new, so that the engine should be asked again.
    pub(super) fn learn(&mut self, cluster: &Cluster, decision: &mut Decision, now: i64) -> bool {
        let struck = taken_out(cluster, decision);
        let mut is_news = false;
        if !struck.is_empty() {
            drop_claims(decision, &struck);
        }
        let (reasons, are_named) = with_reasons(&decision.reasons, &struck);
        for (subject, reason) in reasons {
            let end = now.saturating_add(struck[&subject]);
            let until = reason.until_unix_ms.filter(|until| now < *until);
            let reason = Reason {
                until_unix_ms: until,
                ..reason.about(subject.0, [&subject.1])
            };
            if !are_named {
                decision.reasons.push(reason.clone());
            }
            let ends_unix_ms = until.map_or(end, |until| until.min(end));
            let veto = Veto {
                reason,
                ends_unix_ms,
            };
            is_news |= self.0.insert(subject, veto).is_none();
        }
        let ends = self.0.values().map(|veto| veto.ends_unix_ms);
        let again = is_news.then(|| now.saturating_add(1));
        decision.wake_unix_ms = ends.chain(again).chain(decision.wake_unix_ms).min();
        is_news
    }
}

/// Each with the length of its veto. A node's outlasts the timers of those that may go in its stead.
fn taken_out(cluster: &Cluster, decision: &Decision) -> BTreeMap<Subject, i64> {
    let kept: BTreeSet<&String> = decision.plan.iter().flat_map(|x| x.moved()).collect();
    let subject = |id: &String| {
        if cluster.groups().contains_key(id) {
            return Some(((SubjectKind::Group, id.clone()), GROUP_MS));
        }
        let machine = cluster.machines().get(id)?;
        let node = cluster.node_of(machine)?.name.clone();
        let unneeded = GroupPolicy::of(cluster, cluster.group_of(machine)).unneeded_time_ms;
        let length = unneeded.saturating_mul(2).max(LEAST_NODE_MS);
        Some(((SubjectKind::Node, node), length))
    };
    let missing = decision.proposed.iter().filter(|id| !kept.contains(id));
    missing.filter_map(subject).collect()
}

/// Takes back what the first engine said of steps that will not be taken.
fn drop_claims(decision: &mut Decision, struck: &BTreeMap<Subject, i64>) {
    let stays = |node: &String| struck.contains_key(&(SubjectKind::Node, node.clone()));
    let grows = decision.plan.iter().any(|plan| !plan.resizes.is_empty());
    decision.unneeded_nodes.retain(|node| !stays(node));
    decision.steered_nodes.retain(|node| !stays(node));
    decision.retiring_nodes.retain(|node| !stays(node));
    decision.reasons.retain_mut(|reason| match reason.code() {
        ReasonCode::Leaving => {
            reason.subjects.retain(|node| !stays(node));
            !reason.subjects.is_empty()
        }
        code => grows || code != ReasonCode::ScalingUp,
    });
}

/// The subjects to veto, and whether the other engine named them. If it names some, the rest may
/// only have shared a step with those.
fn with_reasons(
    reasons: &[Reason],
    struck: &BTreeMap<Subject, i64>,
) -> (Vec<(Subject, Reason)>, bool) {
    if struck.is_empty() {
        return Default::default();
    }
    let about = reasons.iter().flat_map(|reason| {
        (reason.subjects.iter()).map(move |id| ((reason.kind(), id.clone()), reason))
    });
    let mut found: BTreeMap<_, _> = about.filter(|(x, _)| struck.contains_key(x)).collect();
    let silence = "the engine took this step out of the plan, and gave no reason";
    let silence = Reason::new(ReasonCode::Unspecified, silence);
    let are_named = !found.is_empty();
    if !are_named {
        let is_its_own = |x: &&Reason| {
            x.kind() == SubjectKind::Unspecified || x.code() == ReasonCode::Unspecified
        };
        let general = reasons.iter().rfind(is_its_own).unwrap_or(&silence);
        found.extend(struck.keys().map(|subject| (subject.clone(), general)));
    }
    (
        found.into_iter().map(|(x, why)| (x, why.gist())).collect(),
        are_named,
    )
}
