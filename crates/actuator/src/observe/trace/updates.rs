//! The snapshot's latest updates, one of which will be shown as the cause of a decision.

#![expect(clippy::disallowed_methods, reason = "spans carry real times")]

use std::time::{Duration, SystemTime};

use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanBuilder, SpanKind};
use plimsoll_proto::v1::{PodState, WatchSnapshotsResponse};
use plimsoll_proto::words::brief;

use crate::observe::notice::Call;

/// A call follows a change within this time. Past it, a timer made the call.
const FRESH: Duration = Duration::from_secs(6);
const PODS_SHOWN: usize = 10;

#[derive(Default)]
pub(crate) struct Updates {
    /// Those that brought unschedulable pods since the last ScaleUp, merged.
    demand: Option<Update>,
    change: Option<Update>,
    /// Heartbeats count here.
    latest: Option<Update>,
    /// The chunks so far of the one that is arriving.
    arriving: Option<Update>,
}

#[derive(Clone)]
pub(crate) struct Update {
    pub began: SystemTime,
    pub arrived: SystemTime,
    revision: u64,
    full: bool,
    /// Changed or removed: groups, machines, nodes and pods.
    counts: [usize; 4],
    changed: bool,
    unschedulable: usize,
    pods: Vec<String>,
}

impl Updates {
    pub(crate) fn hear(&mut self, chunk: &WatchSnapshotsResponse) {
        let update = Update::of(chunk);
        let update = Update::merged(self.arriving.take().filter(|_| !chunk.reset), update);
        if chunk.more {
            self.arriving = Some(update);
            return;
        }
        if update.unschedulable > 0 {
            let earlier = self.demand.take().filter(Update::is_fresh);
            self.demand = Some(Update::merged(earlier, update.clone()));
        }
        if update.changed {
            self.change = Some(update.clone());
        }
        self.latest = Some(update);
    }

    pub(crate) fn cause_of(&mut self, call: Call) -> Option<Update> {
        let demand = self.demand.take_if(|_| call == Call::ScaleUp);
        let recent = demand
            .into_iter()
            .chain(self.change.clone())
            .find(Update::is_fresh);
        recent.or_else(|| self.latest.clone())
    }
}

impl Update {
    fn of(chunk: &WatchSnapshotsResponse) -> Self {
        let (arrived, delta) = (SystemTime::now(), chunk.delta.as_ref());
        let changed = delta.and_then(|delta| delta.changed.as_ref());
        let removed = delta.and_then(|delta| delta.removed.as_ref());
        let sizes = [
            changed.map(|x| {
                [
                    x.groups.len(),
                    x.machines.len(),
                    x.nodes.len(),
                    x.pods.len(),
                ]
            }),
            removed.map(|x| {
                [
                    x.groups.len(),
                    x.machines.len(),
                    x.nodes.len(),
                    x.pods.len(),
                ]
            }),
        ];
        let pods = changed.into_iter().flat_map(|changed| &changed.pods);
        let pods = pods.filter(|pod| pod.state() == PodState::Unschedulable);
        let held = Duration::from_micros(chunk.held_micros).min(FRESH);
        Self {
            began: arrived.checked_sub(held).unwrap_or(arrived),
            arrived,
            revision: chunk.revision,
            full: chunk.reset,
            counts: sizes.into_iter().flatten().fold([0; 4], sums),
            changed: delta.is_some(),
            unschedulable: pods.clone().count(),
            pods: pods
                .take(PODS_SHOWN)
                .map(|pod| brief(&pod.id, 320))
                .collect(),
        }
    }

    fn merged(earlier: Option<Self>, later: Self) -> Self {
        let Some(mut earlier) = earlier else {
            return later;
        };
        earlier.pods.extend(later.pods);
        earlier.pods.truncate(PODS_SHOWN);
        Self {
            arrived: later.arrived,
            revision: later.revision,
            counts: sums(earlier.counts, later.counts),
            changed: earlier.changed || later.changed,
            unschedulable: earlier.unschedulable + later.unschedulable,
            ..earlier
        }
    }

    fn is_fresh(&self) -> bool {
        self.arrived.elapsed().is_ok_and(|age| age < FRESH)
    }

    /// The name of the time from its arrival to the call.
    pub(crate) fn wait(&self) -> &'static str {
        if self.changed {
            "gather changes"
        } else {
            "wait for a timer"
        }
    }

    pub(crate) fn span(&self) -> SpanBuilder {
        let name = match self {
            Self { full: true, .. } => "full snapshot",
            Self {
                unschedulable: 1.., ..
            } => "pods are unschedulable",
            Self { changed: true, .. } => "the cluster changed",
            _ => "the cluster is unchanged",
        };
        let keys = [
            "changed.groups",
            "changed.machines",
            "changed.nodes",
            "changed.pods",
            "unschedulable.count",
        ];
        let counts = keys
            .into_iter()
            .zip(self.counts.into_iter().chain([self.unschedulable]));
        let counts = counts.filter(|(_, count)| *count > 0);
        let pods = (!self.pods.is_empty())
            .then(|| KeyValue::new("unschedulable.pods", self.pods.join(", ")));
        let attributes = counts
            .map(|(key, count)| KeyValue::new(key, count as i64))
            .chain([KeyValue::new("revision", self.revision as i64)])
            .chain(pods);
        SpanBuilder::from_name(name)
            .with_kind(SpanKind::Producer)
            .with_start_time(self.began)
            .with_attributes(attributes)
    }
}

fn sums(a: [usize; 4], b: [usize; 4]) -> [usize; 4] {
    std::array::from_fn(|index| a[index] + b[index])
}
