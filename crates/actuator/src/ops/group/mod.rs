//! One task for each group that has work. It is the only writer of the group's replicas and of its
//! Machines' delete marks, and does one job at a time. So no increase can cancel a decrement that
//! the controller has yet to see, and no mark is lifted while a decrement is on its way.
//!
//! [`queue`] says which job is next, [`change`] which request is next, and [`perform`] sends it.

mod change;
mod choose;
mod last_look;
mod look;
mod marks;
mod perform;
mod queue;

use std::collections::BTreeMap;
use std::sync::Arc;

use opentelemetry::context::FutureExt;
use parking_lot::Mutex;
use plimsoll_proto::v1::{DeleteMark, Group, Machine, Operation, Phase};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use tracing::Instrument;

use super::Executor;
use crate::state::{Stop, Term};
use change::Change;
use choose::{Objection, first_objection};
use perform::perform;
pub(crate) use queue::Job;
use queue::{Next, Queue, Request};

/// By group. A group has an entry for as long as its task runs.
#[derive(Default)]
pub(super) struct Queues(Mutex<BTreeMap<String, (Queue, Arc<Notify>)>>);

impl Queues {
    fn with<T>(&self, group: &str, work: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        self.0.lock().get_mut(group).map(|(queue, _)| work(queue))
    }
}

impl Executor {
    /// Queues a job at once, and gives its result. Jobs that are due are done in this order.
    pub(crate) fn ask(
        &self,
        group: Group,
        job: Job,
    ) -> impl Future<Output = Result<(), Stop>> + use<> {
        let (patience, (reply, mut result)) = (job.patience(), oneshot::channel());
        // The engine backs off from a group whose resize has failed.
        let give_up = match job {
            Job::Resize(..) => Stop::Failed,
            _ => Stop::Abandoned,
        };
        let (queues, id, name) = (self.queues.clone(), group.id.clone(), group.name.clone());
        let ticket = {
            let mut all = queues.0.lock();
            let (queue, news) = all.entry(id.clone()).or_insert_with(|| {
                let news = Arc::new(Notify::new());
                (self.term).spawn(keep_serving(self.clone(), id.clone(), news.clone()));
                (Queue::default(), news)
            });
            news.notify_one();
            queue.push(Request::new(group, job, reply))
        };
        async move {
            let result = match timeout(patience, &mut result).await {
                Ok(result) => result,
                Err(_) if queues.with(&id, |x| x.withdraw(&ticket)) == Some(true) => {
                    let why = format!("an earlier write to {name} has not ended");
                    return Err(give_up(why));
                }
                Err(_) => result.await,
            };
            result.unwrap_or_else(|_| Err(Stop::leader_stopped("its leader stopped")))
        }
    }

    pub(crate) fn is_changing(&self, group: &str) -> bool {
        self.queues.0.lock().contains_key(group)
    }
}

async fn keep_serving(executor: Executor, group: String, news: Arc<Notify>) {
    loop {
        let marked = removals_marked_by_a_person(&executor.term, &group);
        let next = {
            let mut all = executor.queues.0.lock();
            let queue = all.get_mut(&group);
            let Some(next) = queue.and_then(|(queue, _)| queue.next(&marked, Instant::now()))
            else {
                all.remove(&group);
                return;
            };
            next
        };
        match next {
            Next::Wait(until) => _ = timeout_at(until, news.notified()).await,
            Next::Serve(batch) => {
                let (span, context) = (batch[0].span.clone(), batch[0].context.clone());
                (serve(&executor, batch).instrument(span))
                    .with_context(context)
                    .await
            }
        }
    }
}

fn removals_marked_by_a_person(term: &Term, group: &str) -> Vec<String> {
    term.with_state(|in_flight, cluster| {
        let is_marked = |operation: &&Operation| {
            let machine = cluster.machines().get(&operation.machine);
            machine.is_some_and(|x| x.group == group && x.mark() == DeleteMark::Person)
        };
        let marked = in_flight.operations.iter().filter(is_marked);
        marked.map(|operation| operation.id.clone()).collect()
    })
}

/// The batch is one job, or removals that share a decrement.
async fn serve(executor: &Executor, mut batch: Vec<Request>) {
    let (term, group) = (&executor.term, batch[0].group.clone());
    let change = match &batch[0].job {
        Job::Release(machine, fence) => {
            let result = marks::release(term, &group, machine, *fence).await;
            return end_all(batch, result);
        }
        Job::Annotate(machine, step) => {
            let result = marks::annotate(term, &group, machine, step).await;
            return end_all(batch, result);
        }
        Job::Resize(_, sizes) => Change::resize(group, *sizes, Instant::now()),
        Job::Inherited(_) => inherit(term, group, &batch).await,
        Job::Decrement(_) => match begin_decrement(executor, &group, &mut batch).await {
            Ok(Some(change)) => change,
            Ok(None) => return,
            Err(stop) => return end_all(batch, Err(stop)),
        },
    };
    let victims = Vec::from_iter(batch.iter().filter_map(|x| x.job.victim().cloned()));
    let results = perform(term, &operations(&batch), &victims, change).await;
    for (request, result) in batch.into_iter().zip(results) {
        request.end(result);
    }
}

fn end_all(batch: Vec<Request>, result: Result<(), Stop>) {
    (batch.into_iter()).for_each(|request| request.end(result.clone()));
}

fn operations(batch: &[Request]) -> Vec<String> {
    let ids = batch.iter().filter_map(|request| request.job.operation());
    ids.map(Into::into).collect()
}

fn machines(batch: &[Request]) -> Vec<Machine> {
    let victims = batch.iter().filter_map(|request| request.job.victim());
    victims.map(|victim| victim.machine.clone()).collect()
}

/// Leaves in the batch the machines that one decrement is sure to take, and journals that they
/// may have a mark from now on.
async fn begin_decrement(
    executor: &Executor,
    planned: &Group,
    batch: &mut Vec<Request>,
) -> Result<Option<Change>, Stop> {
    let term = &executor.term;
    let (group, live) = look::current(term, planned).await?;
    let (members, from) = (term.members(&group).await?, live.replicas.unwrap_or(0));
    // Otherwise a late watch has the same removal planned and given up again and again.
    look::which_are_deleted(term, &group, &members, &machines(batch)).await?;
    batch.sort_by_key(|request| !request.job.is_marked_by_a_person());
    // Leaving one machine out can make it a rival of the others, so look again after each.
    while let Some((index, objection)) = first_objection(&group, from, &members, &machines(batch)) {
        let request = batch.remove(index);
        match objection {
            Objection::Lasting(why) => request.end(Err(Stop::Abandoned(why))),
            Objection::Passing(why) => {
                (executor.queues).with(&group.id, |x| x.pass_over(request, why, Instant::now()));
            }
        }
    }
    if batch.is_empty() {
        return Ok(None);
    }
    term.set_phase(&operations(batch), Phase::Marking);
    term.save().await?;
    let change = Change::decrement(group, from, machines(batch), Instant::now());
    Ok(Some(change))
}

async fn inherit(term: &Term, group: Group, batch: &[Request]) -> Change {
    let inherited = batch.iter().filter_map(|request| match &request.job {
        Job::Inherited(operation) => Some(operation),
        _ => None,
    });
    let operations = Vec::from_iter(inherited);
    let (mut members, mut backoff) = (Vec::new(), term.api.backoff());
    // The journal has no UIDs.
    while operations.iter().any(|x| x.is_removal()) {
        match term.members(&group).await {
            Ok(listed) => {
                members = listed.machines;
                break;
            }
            Err(_) => backoff.pause().await,
        }
    }
    term.with_in_flight(|x| {
        let now = Instant::now();
        Change::inherited(group, &operations, &x.preconditions, &members, now)
    })
}
