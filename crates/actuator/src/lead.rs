//! Waiting for the Lease, leading while it is held, and handing it over.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::api::{Api, Tenure};
use crate::decide::keep_deciding;
use crate::lease::Lease;
use crate::report::keep_reporting;
use crate::shared::Shared;
use crate::takeover::take_over;
use crate::term::{Task, Term};
use crate::work::sweep;
use crate::{Error, Mode, clean_up, memory};

/// How long a stop waits for drains to be undone. A successor takes over what is left.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

enum End {
    /// The process was asked to stop, or has cleaned up.
    Finished,
    Deposed,
}

pub(crate) async fn lead(shared: &Arc<Shared>, stop: &CancellationToken) -> Result<(), Error> {
    let settings = &shared.settings;
    let election = settings
        .election
        .clone()
        .filter(|_| settings.mode != Mode::DryRun);
    let unbounded = Api {
        shared: shared.clone(),
        tenure: Tenure::default(),
    };
    let Some(election) = election else {
        while let End::Deposed = serve(&unbounded, false, stop).await? {
            tracing::warn!("another actuator is running; turn leader election on");
            stop.run_until_cancelled(sleep(Duration::from_secs(15)))
                .await;
        }
        return Ok(());
    };
    let mut lease = Lease::new(unbounded, election);
    let started = Instant::now();
    let gives_up = |renewed| clean_up::may_leave_it_to_the_holder(shared, started, renewed);
    while let Some(Some(tenure)) = stop.run_until_cancelled(lease.acquire(gives_up)).await {
        let (api, had_leader) = (
            Api {
                shared: shared.clone(),
                tenure,
            },
            lease.had_holder,
        );
        let end = tokio::select! {
            biased;
            () = lease.keep(&api.tenure) => End::Deposed,
            end = serve(&api, had_leader, stop) => end?,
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
async fn serve(api: &Api, had_leader: bool, stop: &CancellationToken) -> Result<End, Error> {
    let _pulse = api.shared.pulse.term();
    let (tasks, queued) = mpsc::unbounded_channel();
    let work = async {
        let Some(term) = stop
            .run_until_cancelled(begin(api, had_leader, &tasks))
            .await
        else {
            return End::Finished;
        };
        let _seat = Seat::take(&term);
        tokio::select! {
            biased;
            () = term.superseded() => return End::Deposed,
            () = stop.cancelled() => {}
            () = govern(&term) => {}
        }
        let _ = timeout(STOP_PATIENCE, wind_down(&term)).await;
        End::Finished
    };
    tokio::select! {
        biased;
        error = run_tasks(queued) => Err(error),
        end = work => Ok(end),
    }
}

async fn begin(api: &Api, had_leader: bool, tasks: &mpsc::UnboundedSender<Task>) -> Arc<Term> {
    if api.shared.settings.mode == Mode::DryRun {
        return Arc::new(Term::new(api.clone(), 0, None, tasks.clone()));
    }
    loop {
        match take_over(api, had_leader, tasks).await {
            Ok(term) => {
                api.shared.all_clear("takeover");
                return term;
            }
            Err(fault) => api.shared.complain("takeover", fault),
        }
        sleep(Duration::from_secs(2)).await;
    }
}

/// Returns only when a clean-up is complete.
async fn govern(term: &Arc<Term>) {
    let mode = term.shared().settings.mode;
    let (unneeded, to_sweep) = watch::channel((mode == Mode::CleanUp).then(BTreeSet::new));
    tokio::select! {
        biased;
        () = until_clean(term), if mode == Mode::CleanUp => {}
        never = keep_deciding(term, &unneeded), if mode != Mode::CleanUp => match never {},
        never = sweep::keep_swept(term, to_sweep), if mode != Mode::DryRun => match never {},
        never = memory::keep_stored(&term.api, term.memory.subscribe()), if mode == Mode::Act => match never {},
        never = term.keep_saved() => match never {},
        never = keep_reporting(term), if mode == Mode::Act => match never {},
    }
}

async fn until_clean(term: &Term) {
    let is_clean = || {
        let (book, cluster) = (term.book.lock(), term.shared().view.cluster());
        book.operations.is_empty()
            && sweep::leftovers(&cluster, &[]).is_empty()
            && sweep::soft_taints(&cluster, &BTreeSet::new()).is_empty()
    };
    // Twice, in case the snapshot was behind the earlier leader's last taint.
    let mut looks = 0;
    while looks < 2 {
        sleep(Duration::from_secs(1)).await;
        looks = if term.not_current().is_none() && is_clean() {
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
    let mut endings = term.endings.subscribe();
    while !term.book.lock().operations.is_empty() {
        let _ = endings.changed().await;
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

/// Shows a term to callers for as long as it lasts.
struct Seat<'a>(&'a Shared);

impl<'a> Seat<'a> {
    fn take(term: &'a Arc<Term>) -> Self {
        *term.shared().term.lock() = Some(term.clone());
        Self(term.shared())
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        *self.0.term.lock() = None;
    }
}
