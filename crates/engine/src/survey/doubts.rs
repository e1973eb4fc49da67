//! Groups that have not failed themselves, and yet come last: those of a zone that is down, and
//! those whose nodes the cloud is taking back. Each is on trial for as long as its cause lasts.

use std::collections::BTreeMap;

use plimsoll_proto::keys::ZONE_LABEL;
use plimsoll_proto::rules::dead_zones;
use plimsoll_proto::v1::{Reason, ReasonCode};

use super::GroupView;
use crate::digest::digest;
use crate::memory::{Supply, Trial};
use crate::round::Round;

/// One group that fails may only have run out of its own type.
const FEWEST_FAILING_GROUPS: usize = 2;
const EFFECT: &str = "so it gets only the pods that no other group takes";

pub(crate) struct Doubt {
    pub reason: Reason,
    /// Whether its cause can still be seen, so that no node need be bought to learn more.
    pub is_evident: bool,
}

struct Outage {
    cause: String,
    since: i64,
    is_evident: bool,
}

pub(super) fn cast(round: &mut Round, groups: &mut [GroupView]) {
    let outages = outages(round, groups);
    for view in groups.iter_mut().filter(|view| view.group.bounds.is_some()) {
        let name = &view.group.name;
        let mut nodes = view.members.iter().filter_map(|member| member.node);
        if let Some((zone, outage)) = zone_of(view).and_then(|x| outages.get_key_value(x)) {
            let reason = Reason::new(
                ReasonCode::ZoneDown,
                format!(
                    "{name} is in a zone that is down, {EFFECT}: {}",
                    outage.cause
                ),
            )
            .with_remedy("It ends when a node of that zone becomes Ready.")
            .with_name("zone", zone);
            // Nor can the machines that are booting there be counted on.
            let trial = Trial {
                since: i64::MIN,
                failed_at: outage.since,
                ordered_at: outage.since,
            };
            view.doubt(reason, outage.is_evident, trial);
        } else if let Some(node) = nodes.find(|node| node.terminating) {
            let message = format!(
                "the cloud is taking back node {} of {name}, {EFFECT}",
                node.name
            );
            let now = round.now;
            let trial = Trial {
                since: now,
                failed_at: now,
                ordered_at: now,
            };
            view.doubt(Reason::new(ReasonCode::Reclaimed, message), true, trial);
        }
    }
}

impl GroupView<'_> {
    fn doubt(&mut self, reason: Reason, is_evident: bool, trial: Trial) {
        self.supply = Supply::OnTrial(self.supply.trial().unwrap_or(trial));
        self.doubt = Some(Doubt {
            reason: reason.with_name("group", &self.group.id),
            is_evident,
        });
    }
}

fn zone_of<'v>(view: &'v GroupView) -> Option<&'v str> {
    Some(view.template.as_ref()?.node.labels.get(ZONE_LABEL)?)
}

/// By zone. There are none unless some other zone is left to prefer.
fn outages(round: &mut Round, groups: &[GroupView]) -> BTreeMap<String, Outage> {
    let (cluster, now) = (round.cluster, round.now);
    let mut failures: BTreeMap<&str, Vec<i64>> = BTreeMap::new();
    for view in groups.iter().filter(|view| view.group.bounds.is_some()) {
        if let Some(zone) = zone_of(view) {
            failures
                .entry(zone)
                .or_default()
                .extend(view.supply.failed_at());
        }
    }
    let remembered = std::mem::take(&mut round.memory.zones_down);
    let mut outages = BTreeMap::new();
    if failures.len() < 2 {
        return outages;
    }
    let has_recovered = |zone: &str, since: i64| {
        let mut fresh = cluster
            .nodes()
            .values()
            .filter(|x| x.ready && x.ready_changed_unix_ms > since);
        fresh.any(|node| node.labels.get(ZONE_LABEL).is_some_and(|x| x == zone))
    };
    let (dead, reset_ms) = (
        dead_zones(cluster),
        cluster.health_policy().backoff_reset_ms,
    );
    for (&zone, times) in &failures {
        let lasts =
            |since: &i64| now.saturating_sub(*since) < reset_ms && !has_recovered(zone, *since);
        let outage = if let Some(dead) = dead.iter().find(|dead| dead.name == zone) {
            round.memory.zones_down.insert(digest(zone), dead.since);
            Outage {
                cause: dead.in_words(),
                since: dead.since,
                is_evident: true,
            }
        } else if let Some(since) = remembered.get(&digest(zone)).copied().filter(lasts) {
            round.memory.zones_down.insert(digest(zone), since);
            round.answer.wake_at(since.saturating_add(reset_ms));
            Outage {
                cause: format!("most nodes of {zone} died, and none has come since"),
                since,
                is_evident: false,
            }
        } else if times.len() >= FEWEST_FAILING_GROUPS && times.iter().max().is_some_and(lasts) {
            // The groups that have not been tried come before those that failed.
            let since = times
                .iter()
                .min()
                .map_or(now, |first| first.saturating_sub(1));
            Outage {
                cause: format!("{} groups of {zone} have failed to grow", times.len()),
                since,
                is_evident: false,
            }
        } else {
            continue;
        };
        outages.insert(zone.to_owned(), outage);
    }
    if outages.len() == failures.len() {
        outages.clear();
    }
    outages
}
