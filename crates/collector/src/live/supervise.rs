//! Keeps a watcher running for each feed that is wanted, and for no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{sleep, timeout};

use super::discovery::{discover, server_version};
use super::request::{Clients, Endpoint};
use super::watch::Watcher;
use crate::failure::Error;
use crate::kinds::apis::Api;
use crate::kinds::feeds::{Feed, Served, feeds};
use crate::model::Model;
use crate::settings::Settings;
use crate::state::{DISCOVERY, Shared, State};

/// How often to look for APIs that were absent.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(10);

/// Each set holds one watcher, so that it can be stopped and awaited alone.
type Running = BTreeMap<Feed, JoinSet<()>>;

/// It returns only if a watcher crashes.
pub(crate) async fn supervise(
    settings: &Settings,
    clients: &Clients,
    shared: &Arc<Shared>,
) -> Error {
    let (mut found, mut running, mut ended) = (Served::default(), Running::new(), Vec::new());
    let (mut failures, mut announced) = (0_u32, None);
    loop {
        let templates = shared.lock().model.template_kinds().clone();
        if let Err(failure) = discover(settings, clients, &templates, &mut found).await {
            failures = failures.saturating_add(1);
            // Otherwise the watches tell whether the snapshot is fresh.
            if running.is_empty() || !ended.is_empty() {
                shared.update(|state| state.fail(DISCOVERY, &failure));
            }
            sleep(failure.pause(failures)).await;
            continue;
        }
        failures = 0;
        // A restarting API server may leave a kind out, so only its watcher decides that it is gone.
        let mut served = found.clone();
        for feed in running.keys().filter(|feed| feed.is_custom()) {
            served.add(feed.resource.clone());
        }
        announce(served.machine_apis(settings), &mut announced);
        let wanted = feeds(settings, &served, &templates);
        let unwanted = Vec::from_iter(running.extract_if(.., |feed, _| !wanted.contains(feed)));
        for (feed, mut watcher) in unwanted {
            // Awaited, or its last write could follow the clearing up, or speak for its successor.
            watcher.shutdown().await;
            ended.push(feed);
        }
        // In one step, so that no reader sees a fresh snapshot between a feed and its successor.
        shared.update(|state| {
            for feed in ended.drain(..) {
                clear_up(&feed, &wanted, state);
            }
            for feed in wanted {
                running.entry(feed).or_insert_with_key(|feed| {
                    state.fall_behind(&feed.to_string(), format!("{feed} are being listed"));
                    if feed.is_of_machines() {
                        state.machine_lists.insert(feed.to_string(), 0);
                    }
                    let endpoint = Endpoint::new(clients, feed.side(), feed);
                    let watcher = Watcher::new(feed.clone(), endpoint, shared.clone());
                    JoinSet::from_iter([watcher.run()])
                });
            }
            note_machine_apis(settings, &served, &mut state.model);
            state.model.note_served(&served);
            state.template_kinds_sought = templates.len();
            state.catch_up(DISCOVERY);
        });
        tokio::select! {
            biased;
            Some(result) = next_to_end(&mut running) => match result {
                Ok(feed) => {
                    ended.push(feed);
                    found = Served::default();
                    // Discovery may lag, and name the kind again.
                    sleep(Duration::from_secs(1)).await;
                }
                Err(error) => return error.into(),
            },
            () = shared.new_template_kind.notified() => {}
            () = pause(clients, shared) => {}
        }
    }
}

/// Waits for the next discovery, and meanwhile sees whether the server has been upgraded.
async fn pause(clients: &Clients, shared: &Shared) {
    let look = async {
        if let Some(version) = server_version(clients).await
            && shared.lock().model.is_a_newer_version(&version)
        {
            shared.update(|state| state.model.note_version(&version));
        }
        std::future::pending::<()>().await
    };
    _ = timeout(DISCOVERY_PERIOD, look).await;
}

/// Waits for a watcher to find that its kind is gone, and takes it out.
async fn next_to_end(running: &mut Running) -> Option<Result<Feed, JoinError>> {
    let ends = running
        .iter_mut()
        .map(|(feed, watcher)| async { Some(watcher.join_next().await?.map(|()| feed.clone())) });
    let ended = FuturesUnordered::from_iter(ends).next().await??;
    Some(ended.inspect(|feed| drop(running.remove(feed))))
}

/// Removes what a stopped feed has left, but for the objects that a successor will list again.
fn clear_up(stopped: &Feed, wanted: &[Feed], state: &mut State) {
    state.catch_up(&stopped.to_string());
    state.machine_lists.remove(&stopped.to_string());
    state.model.store.set_problem(&stopped.problem_id(), None);
    let successors = || wanted.iter().filter(|feed| feed.reads(&stopped.resource));
    (state.model).retain(stopped, |key| successors().any(|feed| feed.covers(key)));
}

fn announce(apis: Vec<Api>, announced: &mut Option<Vec<Api>>) {
    if announced.as_ref() == Some(&apis) {
        return;
    }
    if !apis.is_empty() {
        tracing::info!("reading machines of {}", names(&apis));
    }
    *announced = Some(apis);
}

pub(crate) fn note_machine_apis(settings: &Settings, served: &Served, model: &mut Model) {
    let problem = served.machine_apis(settings).is_empty().then(|| {
        let sought = names(&Api::all(settings));
        format!("no machine API is served (looked for {sought})")
    });
    model.store.set_problem("CustomResourceDefinition", problem);
}

fn names(apis: &[Api]) -> String {
    let names: Vec<_> = apis
        .iter()
        .map(|api| format!("{}/{}", api.group, api.dialect.version))
        .collect();
    names.join(", ")
}
