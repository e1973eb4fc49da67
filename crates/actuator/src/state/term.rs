//! One spell of leadership. Dropping it stops all of its work, as a crash would.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Ending, Group, Operation, Outcome, Pause, Phase, Problem};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::in_flight::InFlight;
use super::journal::Journal;
use super::journal_format::{Contents, VERSION};
use super::process::Process;
use super::stop::{Stop, outcome};
use super::unwritten::Unwritten;
use crate::api::{Api, Fault, Members};
use crate::observe::{Notice, trace};
use crate::settings::Mode;

const AFTER_FAILED_SAVE: Duration = Duration::from_secs(10);

pub(crate) type Task = BoxFuture<'static, ()>;

/// Why a term starts no operation, whatever the guard says.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Hold {
    #[error("this is a dry run")]
    DryRun,
    #[error("an operator has paused it")]
    Paused,
    #[error("the actuator is stopping")]
    Stopping,
    #[error("the actuator is cleaning up")]
    CleaningUp,
    /// A ClusterAutoscaler was deleted, and the flags are looser.
    #[error("{}: {}", .0.id, .0.message)]
    LostLimits(Problem),
}

pub(crate) struct Term {
    pub process: Arc<Process>,
    pub api: Api,
    /// The epoch, and a random part.
    pub id: String,
    epoch: u64,
    /// A dry run has none, and so can start nothing.
    journal: Option<Journal>,
    in_flight: Mutex<InFlight>,
    pub memory: watch::Sender<Vec<u8>>,
    pub history: Unwritten,
    /// Wakes the deciding loop.
    pub wake: Notify,
    /// Changes whenever an operation ends.
    pub endings: watch::Sender<()>,
    /// Cancelled when the process is asked to stop: drains are then undone.
    pub stopping: CancellationToken,
    /// Cancelled once the takeover has noted which generations the snapshot must show.
    pub has_caught_up: CancellationToken,
    /// Held for the length of an `Apply`, so that a duplicate waits for the first.
    pub applying: tokio::sync::Mutex<()>,
    /// Held while the engine is asked for savings, so that callers share one answer.
    pub finding_savings: tokio::sync::Mutex<()>,
    /// Changes whenever a sync of the snapshot ends.
    pub syncs: watch::Sender<()>,
    /// Signalled when an operator sets or ends a pause.
    pub pause_changed: Notify,
    /// Signalled when the copy of the holds may be out of date.
    pub holds_changed: Notify,
    /// Held from the copy's read to its write, so that an earlier state never lands after a later one.
    pub copying_holds: tokio::sync::Mutex<()>,
    /// The ids of the removals in flight that an operator has aborted.
    pub aborted: watch::Sender<BTreeSet<String>>,
    save_failed: Notify,
    tasks: mpsc::UnboundedSender<Task>,
    serial: AtomicU64,
}

impl Term {
    pub(crate) fn new(
        process: Arc<Process>,
        api: Api,
        epoch: u64,
        journal: Option<Journal>,
        tasks: mpsc::UnboundedSender<Task>,
    ) -> Self {
        Self {
            id: format!("{epoch}-{:08x}", api.random() as u32),
            process,
            api,
            epoch,
            journal,
            in_flight: Mutex::default(),
            history: Unwritten::default(),
            memory: watch::Sender::default(),
            wake: Notify::new(),
            endings: watch::Sender::default(),
            stopping: CancellationToken::new(),
            has_caught_up: CancellationToken::new(),
            applying: tokio::sync::Mutex::default(),
            finding_savings: tokio::sync::Mutex::default(),
            syncs: watch::Sender::default(),
            pause_changed: Notify::new(),
            holds_changed: Notify::new(),
            copying_holds: tokio::sync::Mutex::default(),
            aborted: watch::Sender::default(),
            save_failed: Notify::new(),
            tasks,
            serial: AtomicU64::new(0),
        }
    }

    /// Locks what is in flight and then the snapshot. The other order would deadlock, so this must
    /// not be called while the view is read, and `work` must not use the view.
    pub(crate) fn with_state<T>(&self, work: impl FnOnce(&mut InFlight, &Cluster) -> T) -> T {
        self.with_in_flight(|in_flight| work(in_flight, &self.process.view.cluster()))
    }

    /// As [`Self::with_state`], but it leaves the view free.
    pub(crate) fn with_in_flight<T>(&self, work: impl FnOnce(&mut InFlight) -> T) -> T {
        work(&mut self.in_flight.lock())
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.in_flight.lock().is_paused()
    }

    /// Any pause does, also one that lets groups grow.
    pub(crate) fn holds_evictions(&self) -> bool {
        self.in_flight.lock().pause.is_some()
    }

    pub(crate) fn set_phase(&self, ids: &[String], phase: Phase) {
        self.in_flight
            .lock()
            .update(ids, |operation| operation.set_phase(phase));
    }

    /// Waits until no operation in flight passes the test.
    pub(crate) async fn until_ended(&self, test: impl Fn(&Operation) -> bool) {
        let mut endings = self.endings.subscribe();
        while self.in_flight.lock().operations.iter().any(&test) {
            // The sender is ours, so the channel is never closed.
            let _ = endings.changed().await;
        }
    }

    /// Why nothing may be planned or judged now, if that is so.
    pub(crate) fn not_current(&self) -> Option<String> {
        self.process.view.staleness().or_else(|| {
            let shown = self.with_state(InFlight::is_shown_by);
            (!shown).then(|| "the snapshot lacks the latest writes".into())
        })
    }

    pub(crate) fn hold(&self, in_flight: &InFlight) -> Option<Hold> {
        match self.process.settings.mode {
            Mode::DryRun => Some(Hold::DryRun),
            _ if in_flight.is_paused() => Some(Hold::Paused),
            _ if self.stopping.is_cancelled() => Some(Hold::Stopping),
            Mode::CleanUp => Some(Hold::CleaningUp),
            Mode::Act => self.lost_limits().map(Hold::LostLimits),
        }
    }

    /// Only a leader that acts is held by them: no other can be resumed.
    pub(crate) fn lost_limits(&self) -> Option<Problem> {
        (self.process.view.lost_limits()).filter(|_| self.process.settings.mode == Mode::Act)
    }

    /// The group's Machines, read live. Only the snapshot knows whether a Failed Machine's node is
    /// Ready all the same, and whether a rollout's strategy lets a set shrink.
    pub(crate) async fn members(&self, group: &Group) -> Result<Members, Fault> {
        let mut members = self.api.members(group).await?;
        let cluster = self.process.view.cluster();
        for live in &mut members.machines {
            let seen = cluster.machines().get(&live.id);
            live.failed &= live.node.is_empty() || seen.is_some_and(|x| x.failed);
            live.in_shrinking_set &= seen.is_some_and(|x| x.in_shrinking_set);
        }
        Ok(members)
    }

    pub(crate) fn is_dry(&self) -> bool {
        self.journal.is_none()
    }

    /// A name that no other term has used or will use.
    pub(crate) fn fresh_id(&self) -> String {
        format!(
            "{}-{}",
            self.id,
            self.serial.fetch_add(1, Ordering::Relaxed) + 1
        )
    }

    /// Runs work in the background, until the term ends.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // This fails only if the term is over, and then the work must not start.
        let _ = self.tasks.send(task.boxed());
    }

    /// Writes what is in flight to the journal.
    pub(crate) async fn save(&self) -> Result<(), Fault> {
        let current = || {
            let in_flight = self.in_flight.lock();
            Contents {
                version: VERSION,
                epoch: self.epoch,
                term: self.id.clone(),
                paused: in_flight.pause.is_some(),
                pause: in_flight.pause.clone().unwrap_or_default().into(),
                disruptions: in_flight.recent_drains.records(),
                obeyed: self.process.view.obeyed(),
                operations: in_flight.records(),
                applied: in_flight.applied.clone(),
                replacements: in_flight.open_replacements.iter().map(Into::into).collect(),
            }
        };
        let Some(journal) = &self.journal else {
            return Ok(());
        };
        let saved = journal.save(current).await;
        saved.inspect_err(|_| self.save_failed.notify_one())
    }

    /// For a caller that holds the state locked.
    pub(crate) fn save_soon(self: &Arc<Self>) {
        let term = self.clone();
        self.spawn(async move { drop(term.save().await) });
    }

    /// Repeats a failed save. Otherwise the journal, and its problem, would wait for the next operation.
    pub(crate) async fn keep_saved(&self) -> Infallible {
        loop {
            self.save_failed.notified().await;
            sleep(AFTER_FAILED_SAVE).await;
            let _ = self.save().await;
        }
    }

    /// Ends each pause at its time.
    pub(crate) async fn keep_pauses_timed(&self) -> Infallible {
        loop {
            let now = self.process.now();
            let left = |pause: &Pause| Some(pause.until_unix_ms?.saturating_sub(now));
            if self
                .with_in_flight(|x| x.pause.take_if(|x| left(x).is_some_and(|ms| ms <= 0)))
                .is_some()
            {
                tracing::info!("the pause has ended");
                self.wake.notify_one();
                let _ = self.save().await;
            }
            match self.with_in_flight(|x| x.pause.as_ref().and_then(left)) {
                // The wall clock may be set meanwhile.
                Some(ms) => {
                    _ = timeout(
                        Duration::from_millis(ms.clamp(0, 60_000) as u64),
                        self.pause_changed.notified(),
                    )
                    .await
                }
                None => self.pause_changed.notified().await,
            }
        }
    }

    /// Returns once another leader is found to have written the journal.
    pub(crate) async fn superseded(&self) {
        match &self.journal {
            Some(journal) => journal.superseded.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// Ends an operation, and tells how.
    pub(crate) async fn finish(&self, id: &str, result: Result<(), Stop>) {
        let outcome = outcome(result, self.process.now());
        // An operator's outcome is saved before it is shown. Otherwise the next leader could find the
        // operation in flight, and end it in another way.
        let has_key = self.with_in_flight(|x| x.note_outcome(id, &outcome));
        while has_key && self.save().await.is_err() {
            sleep(AFTER_FAILED_SAVE).await;
        }
        self.with_state(|in_flight, cluster| {
            if let Some(operation) = in_flight.take(id) {
                let outcome = self.show(operation, outcome, cluster);
                for replacement in &mut in_flight.open_replacements {
                    replacement.note_end(&outcome, cluster);
                }
            }
        });
        self.aborted.send_if_modified(|aborted| aborted.remove(id));
        self.endings.send_replace(());
        self.wake.notify_one();
        if !has_key {
            // A failed save is harmless: the next leader finds the stale record, reads the group, and ends it.
            let _ = self.save().await;
        }
    }

    fn show(&self, operation: Operation, mut outcome: Outcome, cluster: &Cluster) -> Outcome {
        let (ending, message, observer) =
            (outcome.ending(), &outcome.message, &self.process.observer);
        let Operation {
            id,
            group,
            machine,
            from,
            to,
            ..
        } = &operation;
        match ending {
            Ending::Done => tracing::info!(operation = id, group, machine, from, to, "done"),
            Ending::Failed => tracing::warn!(operation = id, group, machine, "failed: {message}"),
            _ => tracing::info!(operation = id, group, machine, "abandoned: {message}"),
        }
        trace::ended(ending, message);
        observer.tally.ended(&operation, ending, cluster);
        self.history.ended(cluster, &operation, &outcome);
        outcome.operation = Some(operation);
        observer.tell(Notice::Ended(Arc::new(outcome.clone())));
        self.process.latest.lock().add_outcome(outcome.clone());
        outcome
    }
}
