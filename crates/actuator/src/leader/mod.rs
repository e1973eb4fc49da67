//! Waiting for the Lease, leading while it is held, and handing it over.

pub(crate) mod clean_up;
mod lease;
mod takeover;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_proto::Cluster;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::api::Api;
use crate::history::{RecordingQueue, writer};
use crate::observe::Trouble;
use crate::ops::deletion_costs;
use crate::ops::sweep::Shunned;
use crate::ops::{Executor, retiring, sweep};
use crate::planner::{keep_deciding, memory};
use crate::report::{keep_reporting, keep_statuses};
use crate::settings::Mode;
use crate::state::{InFlight, Process, Task, Term, holds, sync};
use lease::Lease;
use takeover::take_over;

/// How long a stop waits for drains to be undone. A successor takes over what is left.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

enum End {
    /// The process was asked to stop, or has cleaned up.
    Finished,
    Deposed,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("an operation ended abnormally")]
    Task(#[source] tokio::task::JoinError),
}

/// The term in progress, once its takeover is done.
#[derive(Default)]
pub(crate) struct CurrentTerm(Mutex<Option<Executor>>);

impl CurrentTerm {
    pub(crate) fn get(&self) -> Option<Executor> {
        self.0.lock().clone()
    }

    /// Shows a term to callers until the result is dropped.
    fn show(&self, executor: &Executor) -> Shown<'_> {
        *self.0.lock() = Some(executor.clone());
        Shown(self)
    }
}

struct Shown<'a>(&'a CurrentTerm);

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        *self.0.0.lock() = None;
    }
}

pub(crate) struct Leader<'a> {
    pub process: &'a Arc<Process>,
    pub current: &'a CurrentTerm,
    pub stop: &'a CancellationToken,
    pub recording: Option<RecordingQueue>,
}

impl Leader<'_> {
    pub(crate) async fn lead(self) -> Result<(), Error> {
        let (process, stop) = (self.process, self.stop);
        let election =
            (process.settings.election.clone()).filter(|_| process.settings.mode != Mode::DryRun);
        let Some(election) = election else {
            while let End::Deposed = self.serve(&process.api, false).await? {
                tracing::warn!("another actuator is running; turn leader election on");
                stop.run_until_cancelled(sleep(Duration::from_secs(15)))
                    .await;
            }
            return Ok(());
        };
        let mut lease = Lease::new(process, election);
        let started = Instant::now();
        let gives_up = |renewed| clean_up::may_leave_it_to_the_holder(process, started, renewed);
        while let Some(Some(tenure)) = stop.run_until_cancelled(lease.acquire(gives_up)).await {
            let (api, had_leader) = (process.api.during(tenure.clone()), lease.had_holder);
            let end = tokio::select! {
                biased;
                () = lease.keep(&tenure) => End::Deposed,
                end = self.serve(&api, had_leader) => end?,
            };
            if let End::Finished = end {
                break;
            }
            tracing::warn!("no longer leading");
            lease.had_holder = true;
        }
        lease.release().await;
        Ok(())
    }

    /// Runs one term.
    async fn serve(&self, api: &Api, had_leader: bool) -> Result<End, Error> {
        let _timed = self.process.observer.liveness.term();
        let (tasks, queued) = mpsc::unbounded_channel();
        let work = async {
            let begin = self.begin(api, had_leader, &tasks);
            let Some(executor) = self.stop.run_until_cancelled(begin).await else {
                return End::Finished;
            };
            let _shown = self.current.show(&executor);
            tokio::select! {
                biased;
                () = executor.term.superseded() => return End::Deposed,
                () = self.stop.cancelled() => {}
                () = self.govern(&executor) => {}
            }
            let _ = timeout(STOP_PATIENCE, wind_down(&executor.term)).await;
            End::Finished
        };
        tokio::select! {
            biased;
            error = run_tasks(queued) => Err(error),
            end = work => Ok(end),
        }
    }

    async fn begin(
        &self,
        api: &Api,
        had_leader: bool,
        tasks: &mpsc::UnboundedSender<Task>,
    ) -> Executor {
        let process = self.process;
        if process.settings.mode == Mode::DryRun {
            return Executor::new(Term::new(
                process.clone(),
                api.clone(),
                0,
                None,
                tasks.clone(),
            ));
        }
        loop {
            match take_over(process, api, had_leader, tasks).await {
                Ok(executor) => {
                    process.observer.clear_problem(Trouble::Takeover);
                    return executor;
                }
                Err(fault) => process.observer.set_problem(Trouble::Takeover, fault),
            }
            sleep(Duration::from_secs(2)).await;
        }
    }

    /// Returns only when a clean-up is complete.
    async fn govern(&self, executor: &Executor) {
        let (term, mode) = (&executor.term, self.process.settings.mode);
        let (wishes, wished) =
            watch::channel((mode == Mode::CleanUp).then(Shunned::for_a_clean_up));
        tokio::select! {
            biased;
            () = until_clean(term), if mode == Mode::CleanUp => {}
            never = keep_deciding(executor, self.recording.as_ref(), &wishes), if mode != Mode::CleanUp => match never {},
            never = sync::keep_synced(term), if mode != Mode::CleanUp => match never {},
            never = sweep::keep_swept(executor, wished.clone()), if mode != Mode::DryRun => match never {},
            never = deletion_costs::keep_written(term, wished), if mode != Mode::DryRun => match never {},
            never = memory::keep_stored(&term.api, term.memory.subscribe()), if mode == Mode::Act => match never {},
            never = term.keep_saved() => match never {},
            never = term.keep_pauses_timed() => match never {},
            never = holds::keep_stored(term), if mode == Mode::Act => match never {},
            never = keep_statuses(term), if mode == Mode::Act => match never {},
            never = keep_reporting(term), if mode == Mode::Act => match never {},
            never = writer::keep_written(term), if mode == Mode::Act => match never {},
        }
    }
}

async fn until_clean(term: &Term) {
    let is_clean = |in_flight: &mut InFlight, cluster: &Cluster| {
        in_flight.operations.is_empty()
            && sweep::leftovers(cluster, &[]).is_empty()
            && sweep::soft_taints(cluster, &Shunned::default()).is_empty()
            && retiring::changes(cluster, Some(&Shunned::for_a_clean_up().retiring)).is_empty()
            && deletion_costs::changes(cluster, &BTreeSet::new()).is_empty()
    };
    // Twice, in case the snapshot was behind the earlier leader's last taint.
    let mut looks = 0;
    while looks < 2 {
        sleep(Duration::from_secs(1)).await;
        looks = if term.not_current().is_none() && term.with_state(is_clean) {
            looks + 1
        } else {
            0
        };
    }
}

async fn wind_down(term: &Term) {
    term.stopping.cancel();
    let memory = term.memory.borrow().clone();
    if !term.is_dry() && !memory.is_empty() {
        let _ = memory::store(&term.api, memory).await;
    }
    term.until_ended(|_| true).await;
    if term.process.settings.mode == Mode::Act && !term.history.waiting().1.is_empty() {
        let _ = writer::write(term).await;
    }
}

/// Runs a term's background work. Dropping this aborts it all.
async fn run_tasks(mut queued: mpsc::UnboundedReceiver<Task>) -> Error {
    let mut running = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            Some(task) = queued.recv() => drop(running.spawn(task)),
            Some(ended) = running.join_next() => if let Err(error) = ended {
                return Error::Task(error);
            },
            else => match std::future::pending::<Infallible>().await {},
        }
    }
}
