//! The disruptions of the last hour, which count toward the rates of ScalingPolicies.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{MOST_DISRUPTIONS, Pace, RATE_PERIOD_MS};
use plimsoll_proto::v1::{Disruption, Operation};
use xxhash_rust::xxh3::xxh3_64;

/// A group's id as a hash, to keep the journal small, and a start in Unix milliseconds.
pub(crate) type DrainRecord = (u32, i64);

#[derive(Clone, Debug, Default)]
pub(crate) struct RecentDrains {
    /// Oldest first.
    pub disruptions: Vec<Disruption>,
}

fn hash(group: &str) -> u32 {
    xxh3_64(group.as_bytes()) as u32
}

fn is_disruption(cluster: &Cluster, operation: &Operation, now: i64) -> bool {
    let machine = cluster.machines().get(&operation.machine);
    machine.is_some_and(|machine| Pace::new(cluster, &[], now).concerns(machine))
}

fn start_of(operation: &Operation) -> Disruption {
    Disruption {
        group: operation.group.clone(),
        started_unix_ms: operation.started_unix_ms,
    }
}

impl RecentDrains {
    /// The records of groups that are gone count for no policy, and are dropped.
    pub(crate) fn restore(&mut self, records: &[DrainRecord], cluster: &Cluster) {
        let ids = cluster.groups().keys().map(String::as_str).chain([""]);
        let ids: BTreeMap<u32, &str> = ids.map(|id| (hash(id), id)).collect();
        let known = records.iter().filter_map(|&(group, started_unix_ms)| {
            let group = ids.get(&group)?.to_string();
            Some(Disruption {
                group,
                started_unix_ms,
            })
        });
        self.disruptions = known.collect();
    }

    /// Notes that any number of drains may have started up to now.
    pub(crate) fn note_loss(&mut self, cluster: &Cluster, now: i64) {
        if cluster
            .scaling_policies()
            .values()
            .any(|x| x.max_per_hour.is_some())
        {
            self.disruptions.push(Disruption {
                group: String::new(),
                started_unix_ms: now,
            });
        }
    }

    /// Not saved here: the removal's own write of the journal stores it before the node is closed.
    pub(crate) fn note_start(&mut self, cluster: &Cluster, operation: &Operation) {
        let now = operation.started_unix_ms;
        (self.disruptions).retain(|x| now.saturating_sub(x.started_unix_ms) < RATE_PERIOD_MS);
        if is_disruption(cluster, operation, now) {
            self.disruptions.push(start_of(operation));
            self.disruptions
                .drain(..self.disruptions.len().saturating_sub(MOST_DISRUPTIONS));
        }
    }

    /// Whether a removal that is going on has had its turn, or needs none.
    pub(crate) fn covers(&self, cluster: &Cluster, operation: &Operation, now: i64) -> bool {
        self.disruptions.contains(&start_of(operation)) || !is_disruption(cluster, operation, now)
    }

    pub(crate) fn records(&self) -> Vec<DrainRecord> {
        Vec::from_iter(
            self.disruptions
                .iter()
                .map(|x| (hash(&x.group), x.started_unix_ms)),
        )
    }
}
