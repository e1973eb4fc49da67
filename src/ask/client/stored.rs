//! Reads the history from its ConfigMaps, which needs no running actuator.

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject};
use plimsoll_actuator::page::{LABEL, answer};
use plimsoll_proto::v1::{GetHistoryRequest, GetHistoryResponse};

use super::find::labelled;
use super::target::Target;
use crate::connect::PATIENCE;

/// The answer, unless no ConfigMap was found, and where they were looked for.
pub async fn stored_history(
    target: &Target,
    request: &GetHistoryRequest,
) -> anyhow::Result<(Option<GetHistoryResponse>, String)> {
    let (client, kind) = (
        target.kube.client().await?,
        ApiResource::erase::<ConfigMap>(&()),
    );
    let list = labelled::<DynamicObject>(&client, &kind, target.kube.namespace.as_deref(), LABEL);
    let list = tokio::time::timeout(PATIENCE, list).await;
    let (maps, place) = (list.context("the API server stopped answering")?)
        .context("cannot list the history's ConfigMaps")?;
    let homes = BTreeSet::from_iter(maps.iter().filter_map(|x| x.metadata.namespace.as_deref()));
    if homes.len() > 1 {
        let homes = Vec::from_iter(homes).join(", or -n ");
        bail!("several namespaces hold a history: give -n {homes}");
    }
    let pages = maps.iter().map(plimsoll_actuator::page::Page::parse);
    Ok((
        (!maps.is_empty()).then(|| answer(pages, Vec::new(), request)),
        place,
    ))
}
