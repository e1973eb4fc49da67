//! Reading a live cluster.

mod discovery;
mod list;
mod page;
mod request;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use plimsoll_proto::v1::Snapshot;
use tokio::task::JoinSet;
use tokio::time::sleep;

pub use request::Clients;

use crate::failure::{Error, Failure};
use crate::kinds::apis::Api;
use crate::kinds::feeds::{Feed, Served, feeds};
use crate::model::Model;
use crate::settings::Settings;
use crate::state::{DISCOVERY, Shared};
use discovery::discover;
use list::Age;
use request::Endpoint;
use watch::Watcher;

/// How often to look for APIs that were absent.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(10);

/// Keeps a watch running for each feed that is served. It returns only if one of them crashes.
pub async fn supervise(settings: &Settings, clients: &Clients, shared: &Arc<Shared>) -> Error {
    let mut watchers = JoinSet::new();
    let (mut served, mut running, mut ended) =
        (Served::default(), BTreeSet::new(), Vec::<Feed>::new());
    let (mut failures, mut announced) = (0_u32, None);
    loop {
        let templates = shared.lock().model.template_kinds().clone();
        let found = discover(settings, clients, &templates, &mut served).await;
        if let Err(failure) = &found {
            failures = failures.saturating_add(1);
            // Otherwise the watches tell whether the snapshot is fresh.
            if running.is_empty() || !ended.is_empty() {
                shared.update(|state| state.fail(DISCOVERY, failure));
            }
            sleep(failure.pause(failures)).await;
            continue;
        }
        failures = 0;
        announce(served.machine_apis(settings), &mut announced);
        // In one step, so that no reader sees a fresh snapshot between an old version and a new.
        shared.update(|state| {
            let wanted = feeds(settings, &served, &templates);
            for feed in ended.drain(..) {
                running.remove(&feed.to_string());
                state.catch_up(&feed.to_string());
                if !wanted
                    .iter()
                    .any(|next| next.to_string() == feed.to_string())
                {
                    state.model.retain(&feed, |_| false);
                }
            }
            for feed in wanted
                .into_iter()
                .filter(|feed| running.insert(feed.to_string()))
            {
                state.fall_behind(&feed.to_string(), format!("{feed} are being listed"));
                let endpoint = Endpoint::new(clients, feed.side(), &feed);
                watchers.spawn(Watcher::new(feed, endpoint, shared.clone()).run());
            }
            note_machine_apis(settings, &served, &mut state.model);
            state.template_kinds_sought = templates.len();
            state.catch_up(DISCOVERY);
        });
        tokio::select! {
            biased;
            Some(result) = watchers.join_next() => match result {
                Ok(feed) => {
                    ended.push(feed);
                    served = Served::default();
                    // Discovery may lag, and name the kind again.
                    sleep(Duration::from_secs(1)).await;
                }
                Err(error) => return error.into(),
            },
            () = shared.new_template_kind.notified() => {}
            () = sleep(DISCOVERY_PERIOD) => {}
        }
    }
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

fn note_machine_apis(settings: &Settings, served: &Served, model: &mut Model) {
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

/// Lists the cluster once, with no watch. An optional kind that cannot be read, and the
/// absence of every machine API, are problems in the snapshot.
pub async fn read_snapshot(
    settings: &Settings,
    workload: kube::Client,
    management: kube::Client,
) -> Result<Snapshot, Error> {
    let (clients, shared) = (
        Clients {
            workload,
            management,
        },
        Shared::new(settings.clone()),
    );
    let (mut served, mut done) = (Served::default(), BTreeSet::new());
    let fatal = |failure: Failure| Error::Read(failure.to_string());
    // The second round reads the infrastructure templates that the first has found named.
    for _ in 0..2 {
        let templates = shared.lock().model.template_kinds().clone();
        discover(settings, &clients, &templates, &mut served)
            .await
            .map_err(fatal)?;
        let mut wanted = feeds(settings, &served, &templates);
        wanted.retain(|feed| done.insert(feed.to_string()));
        let endpoints: Vec<_> = wanted
            .iter()
            .map(|feed| Endpoint::new(&clients, feed.side(), feed))
            .collect();
        let lists = wanted
            .iter()
            .zip(&endpoints)
            .map(|(feed, endpoint)| list::list(feed, endpoint, &shared, Age::Current));
        for (feed, result) in wanted.iter().zip(join_all(lists).await) {
            match result {
                Err(failure) if !feed.optional => return Err(fatal(failure)),
                Err(failure) => shared
                    .lock()
                    .model
                    .store
                    .set_problem(&feed.problem_id(), Some(failure.to_string())),
                Ok(_) => {}
            }
        }
    }
    let model = &mut shared.lock().model;
    note_machine_apis(settings, &served, model);
    model.settle();
    Ok(model.store.cluster().snapshot())
}
