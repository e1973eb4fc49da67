//! A term's entries for the history, from the operation that makes them until they are stored.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;
use plimsoll_proto::rules::{Fate, fate, price_of, price_of_machine};
use plimsoll_proto::v1::{Ending, HistoryEntry, Operation, Outcome, Price, SetPausedResponse};
use plimsoll_proto::words::brief;
use plimsoll_proto::{Cluster, OperationKind};
use tokio::sync::Notify;

use crate::observe::trace;

/// While the history cannot be written, older entries than these are lost.
const MOST_WAITING: usize = 4000;
const MOST_PODS: usize = 250;
/// A namespace, a slash and a name.
const LONGEST_POD_ID: usize = 63 + 1 + 253;

/// Its lock is taken last.
#[derive(Default)]
pub(crate) struct Unwritten {
    entries: Mutex<Entries>,
    pub added: Notify,
    /// The serial number of the newest stored page, once it is known.
    pub head: Mutex<Option<u64>>,
}

#[derive(Default)]
struct Entries {
    /// By id: the operations that this term has started, and not ended.
    open: BTreeMap<String, Open>,
    waiting: VecDeque<HistoryEntry>,
    /// How many have left `waiting`.
    passed: usize,
}

struct Open {
    pods: Vec<String>,
    evicted: Vec<String>,
    /// Of one machine. The group's last node may take the price with it.
    price: Option<Price>,
}

impl Unwritten {
    /// `cause` are the pods that a resize is for.
    pub(crate) fn started(&self, cluster: &Cluster, operation: &Operation, cause: &[String]) {
        let now = operation.started_unix_ms;
        let residents = (cluster.pods_on(&operation.node))
            .filter(|pod| operation.is_removal() && fate(cluster, pod, now) == Ok(Fate::Evicted));
        let pods = cause.iter().chain(residents.map(|pod| &pod.id));
        let pods = pods.take(MOST_PODS).map(|id| brief(id, LONGEST_POD_ID));
        let open = Open {
            pods: pods.collect(),
            evicted: Vec::new(),
            price: price(cluster, operation),
        };
        self.push(HistoryEntry {
            pods: open.pods.clone(),
            ..entry(operation)
        });
        self.entries.lock().open.insert(operation.id.clone(), open);
    }

    /// Names who asked for an operation that has just started.
    pub(crate) fn asked_for(&self, operation: &Operation, caller: &str) {
        self.push(HistoryEntry {
            asked_by: caller.into(),
            ..entry(operation)
        });
    }

    pub(crate) fn pause_changed(
        &self,
        id: String,
        now: i64,
        change: &SetPausedResponse,
        caller: &str,
    ) {
        let operation = Operation {
            id,
            started_unix_ms: now,
            ..Operation::default()
        };
        self.push(HistoryEntry {
            ending: Ending::Done.into(),
            ended_unix_ms: Some(now),
            asked_by: caller.into(),
            pause_change: Some(change.clone()),
            ..entry(&operation)
        });
    }

    /// `node` may be empty.
    pub(crate) fn ordered(
        &self,
        id: String,
        now: i64,
        (node, order): (&str, &str),
        caller: Option<&str>,
    ) {
        let operation = Operation {
            id,
            started_unix_ms: now,
            node: node.into(),
            ..Operation::default()
        };
        self.push(HistoryEntry {
            ending: Ending::Done.into(),
            ended_unix_ms: Some(now),
            asked_by: caller.unwrap_or("an operator").into(),
            order: order.into(),
            ..entry(&operation)
        });
    }

    pub(crate) fn evicted(&self, operation: &str, pod: String) {
        if let Some(open) = self.entries.lock().open.get_mut(operation)
            && open.pods.contains(&pod)
            && !open.evicted.contains(&pod)
        {
            open.evicted.push(pod);
        }
    }

    pub(crate) fn ended(&self, cluster: &Cluster, operation: &Operation, outcome: &Outcome) {
        let open = self.entries.lock().open.remove(&operation.id);
        let machines = match operation.kind() {
            OperationKind::Fence => return,
            _ if outcome.ending() != Ending::Done => 0,
            OperationKind::Grow => i64::from(operation.to()) - i64::from(operation.from()),
            OperationKind::Lower => 0,
            OperationKind::Removal => -1,
        };
        let each = open
            .as_ref()
            .map_or_else(|| price(cluster, operation), |x| x.price);
        let pods_were_evicted = open.is_some() && operation.is_removal();
        let pods = open.map(|x| if pods_were_evicted { x.evicted } else { x.pods });
        self.push(HistoryEntry {
            ending: outcome.ending,
            ended_unix_ms: Some(outcome.ended_unix_ms),
            message: outcome.message.clone(),
            pods: pods.unwrap_or_default(),
            pods_were_evicted,
            hourly_change: each.map(|each| Price {
                hourly_micros: each.hourly_micros.saturating_mul(machines),
                ..each
            }),
            ..entry(operation)
        });
    }

    fn push(&self, entry: HistoryEntry) {
        let mut entries = self.entries.lock();
        if entries.waiting.len() == MOST_WAITING {
            entries.waiting.pop_front();
            entries.passed += 1;
        }
        entries.waiting.push_back(entry);
        self.added.notify_one();
    }

    /// The entries that wait, and the position of the first. They stay until [`Self::stored`].
    pub(crate) fn waiting(&self) -> (usize, Vec<HistoryEntry>) {
        let entries = self.entries.lock();
        (entries.passed, entries.waiting.iter().cloned().collect())
    }

    /// Forgets the entries before this position.
    pub(crate) fn stored(&self, end: usize) {
        let mut entries = self.entries.lock();
        while entries.passed < end && entries.waiting.pop_front().is_some() {
            entries.passed += 1;
        }
    }
}

fn entry(operation: &Operation) -> HistoryEntry {
    HistoryEntry {
        operation: Some(operation.clone()),
        trace_id: trace::id_of(&operation.traceparent)
            .unwrap_or_default()
            .into(),
        ..HistoryEntry::default()
    }
}

/// A machine that has failed is on no bill.
fn price(cluster: &Cluster, operation: &Operation) -> Option<Price> {
    match cluster.machines().get(&operation.machine) {
        Some(machine) if machine.failed => price_of_machine(cluster, machine).map(|x| Price {
            hourly_micros: 0,
            ..x
        }),
        Some(machine) => price_of_machine(cluster, machine),
        None => price_of(cluster, cluster.groups().get(&operation.group)?, None),
    }
}
