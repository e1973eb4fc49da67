//! Reading a live cluster.

mod discovery;
mod list;
pub(crate) mod page;
mod request;
mod supervise;
mod watch;

use std::collections::BTreeSet;

use futures::future::join_all;
use plimsoll_proto::v1::Snapshot;

pub(crate) use request::Clients;
pub(crate) use supervise::supervise;

use crate::failure::{Error, Failure};
use crate::kinds::feeds::{Served, feeds};
use crate::settings::Settings;
use crate::state::Shared;
use discovery::discover;
use list::Age;
use request::Endpoint;
use supervise::note_machine_apis;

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
        wanted.retain(|feed| done.insert(feed.clone()));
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
