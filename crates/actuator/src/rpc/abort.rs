//! Undoes what can still be undone: orders to drain, replacements, and removals before their decrement.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{
    DrainOrder, Ending, Obstacle, Operation, Refusal, ReplacementStage, ReplacementStatus, Verdict,
};
use plimsoll_proto::words::{brief, short_name};
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::drain::{record, write_order};
use crate::guard::Next;
use crate::state::{InFlight, Stop, Term};

/// For the snapshot to show that an order is withdrawn, and again for the nodes to be reopened.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn abort(
    term: &Term,
    target: &str,
    caller: Option<&str>,
) -> Result<Vec<Verdict>, Status> {
    let mut abort = Abort {
        term,
        scope: term.with_state(|x, cluster| Scope::of(target, x, cluster)),
        stopped: BTreeMap::new(),
    };
    abort.stop_work();
    let ordered = abort.scope.ordered_nodes(&term.process.view.cluster());
    for node in &ordered {
        write_order(term, node, DrainOrder::Unspecified).await?;
    }
    let is_shown = async {
        while !abort
            .scope
            .ordered_nodes(&term.process.view.cluster())
            .is_empty()
        {
            sleep(Duration::from_millis(50)).await;
        }
    };
    let _ = timeout(PATIENCE, is_shown).await;
    // Until now, the engine may have planned by those orders.
    abort.stop_work();
    let _ = timeout(
        PATIENCE,
        term.until_ended(|x| x.is_removal() && abort.stopped.contains_key(&x.id)),
    )
    .await;
    abort.stop_work();
    let saved = term.save().await;
    saved
        .map_err(|fault| Status::unavailable(format!("it would not survive a restart: {fault}")))?;
    term.wake.notify_one();

    let withdrawn = |node: String| {
        (
            Verdict {
                step: format!("drain node {node}"),
                ..Verdict::default()
            },
            node,
        )
    };
    let verdicts = Vec::from_iter(ordered.into_iter().map(withdrawn).chain(abort.verdicts()));
    if verdicts.is_empty() && !target.is_empty() {
        return Err(Status::not_found(format!(
            "nothing is in flight for {}",
            brief(target, 260)
        )));
    }
    for (verdict, node) in verdicts.iter().filter(|(x, _)| x.is_accepted()) {
        record(term, node, &format!("aborted: {}", verdict.step), caller);
    }
    Ok(verdicts.into_iter().map(|(verdict, _)| verdict).collect())
}

/// What is to be undone. A replacement is undone as a whole, whichever part is named.
struct Scope {
    /// The id of an operation or a replacement. `None` for everything.
    id: Option<String>,
    /// The ids of the machines that are to stay.
    machines: Vec<String>,
}

impl Scope {
    /// What is meant to go at this moment. The nodes that the abort itself has given back are no part of it.
    fn everything(in_flight: &InFlight, cluster: &Cluster) -> Self {
        let removed = in_flight.operations.iter().map(|x| &x.machine);
        let replaced = in_flight
            .open_replacements
            .iter()
            .flat_map(|x| &x.status.machines);
        let ordered = cluster.nodes().values().filter(|x| x.is_to_be_drained());
        let ordered = ordered.filter_map(|x| Some(&cluster.machine_of(&x.name)?.id));
        Self {
            id: None,
            machines: removed.chain(replaced).chain(ordered).cloned().collect(),
        }
    }

    fn of(target: &str, in_flight: &InFlight, cluster: &Cluster) -> Self {
        if target.is_empty() {
            return Self::everything(in_flight, cluster);
        }
        let operation = in_flight.operations.iter().find(|x| x.id == target);
        let of_node = target
            .strip_prefix("node/")
            .and_then(|x| cluster.machine_of(x));
        let machine = of_node
            .map(|x| &x.id)
            .or(operation.map(|x| &x.machine))
            .filter(|x| !x.is_empty());
        let is_named = |x: &&ReplacementStatus| {
            x.id == target
                || operation.is_some_and(|part| part.replacement == x.id)
                || machine.is_some_and(|id| x.machines.contains(id))
        };
        let replacement = in_flight
            .open_replacements
            .iter()
            .map(|x| &x.status)
            .find(is_named);
        Self {
            id: Some(target.into()),
            machines: replacement.map_or_else(
                || machine.into_iter().cloned().collect(),
                |x| x.machines.clone(),
            ),
        }
    }

    fn has(&self, machine: &String) -> bool {
        self.machines.contains(machine)
    }

    fn ordered_nodes(&self, cluster: &Cluster) -> Vec<String> {
        let ordered = cluster.nodes().values().filter(|x| x.is_to_be_drained());
        let stays = |name: &&String| {
            cluster
                .machine_of(name)
                .map_or(self.id.is_none(), |x| self.has(&x.id) && !x.deleting)
        };
        ordered.map(|x| &x.name).filter(stays).cloned().collect()
    }
}

struct Abort<'a> {
    term: &'a Term,
    scope: Scope,
    /// By id: each operation and replacement that was found, in words, and its node.
    stopped: BTreeMap<String, (Verdict, String)>,
}

impl Abort<'_> {
    fn stop_work(&mut self) {
        let term = self.term;
        term.with_state(|in_flight, cluster| {
            in_flight
                .operations
                .iter()
                .for_each(|x| self.stop_operation(x));
            for status in in_flight
                .open_replacements
                .iter_mut()
                .map(|x| &mut x.status)
            {
                let stays = |id: &String| cluster.machines().get(id).is_some_and(|x| !x.deleting);
                // One that is removing is given up only once it is known that a machine stays.
                let is_removing = status.stage() == ReplacementStage::Removing
                    && (in_flight.operations.iter()).any(|x| status.machines.contains(&x.machine));
                if status.is_pursued()
                    && !is_removing
                    && status
                        .machines
                        .iter()
                        .any(|id| self.scope.has(id) && stays(id))
                {
                    Next::GiveUp(Obstacle::Aborted, Stop::aborted().to_string()).note_in(
                        status,
                        cluster,
                        term.process.now(),
                    );
                    let names =
                        Vec::from_iter(status.machines.iter().map(|id| short_name(id))).join(", ");
                    self.note(&status.id, format!("replace {names}"), "");
                }
            }
        });
    }

    fn stop_operation(&mut self, operation: &Operation) {
        let Operation {
            id, machine, node, ..
        } = operation;
        if operation.is_removal() && self.scope.has(machine) {
            self.term
                .aborted
                .send_if_modified(|ids| ids.insert(id.clone()));
            self.note(id, format!("remove {}", short_name(machine)), node);
        } else if self.scope.id.as_ref() == Some(id) && operation.replacement.is_empty() {
            let verdict = self.note(id, format!("resize {}", short_name(&operation.group)), "");
            verdict.set_refusal(Refusal::Stale);
            verdict.message =
                "a resize cannot be undone; scale-down removes what is not needed".into();
        }
    }

    fn note(&mut self, id: &str, step: String, node: &str) -> &mut Verdict {
        let verdict = Verdict {
            step,
            operation: id.into(),
            ..Verdict::default()
        };
        &mut self
            .stopped
            .entry(id.into())
            .or_insert((verdict, node.into()))
            .0
    }

    fn verdicts(self) -> impl Iterator<Item = (Verdict, String)> {
        self.stopped
            .into_iter()
            .map(move |(id, (mut verdict, node))| {
                let is_under_way = self.term.with_in_flight(|x| x.has(&id));
                let latest = self.term.process.latest.lock();
                let is_done = (latest.outcomes.iter())
                    .any(|x| x.ending() == Ending::Done && x.operation.iter().any(|x| x.id == id));
                if verdict.is_accepted() && (is_done || is_under_way) {
                    let (refusal, why) = match is_done {
                        true => (
                            Refusal::Stale,
                            "it is too late: the machine is being deleted",
                        ),
                        false => (
                            Refusal::Busy,
                            "it has not ended yet, and is undone unless replicas have been lowered",
                        ),
                    };
                    (verdict.refusal, verdict.message) = (refusal.into(), why.into());
                }
                (verdict, node)
            })
    }
}
