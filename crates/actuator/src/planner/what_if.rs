//! Questions to the engine that change nothing.

use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::v1::what_if_service_client::WhatIfServiceClient;
use plimsoll_proto::v1::{
    DrainOrder, DrainPreview, FindSavingsRequest, Savings, Situation, TryDrainRequest,
};
use std::sync::Arc;
use tokio::time::timeout;
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

use crate::state::Term;

/// However often savings are asked for, the engine works them out no more often than this.
const LEAST_AGE_MS: i64 = 5_000;
const AGE_FOR_METRICS_MS: i64 = 600_000;

async fn ask<T, F: Future<Output = Result<Response<T>, Status>>>(
    term: &Term,
    call: impl FnOnce(WhatIfServiceClient<Channel>) -> F,
) -> Result<T, Status> {
    if let Some(why) = term.process.view.staleness() {
        return Err(Status::unavailable(why));
    }
    let client = WhatIfServiceClient::new(term.process.engine.clone());
    let call = call(client.max_decoding_message_size(MAX_MESSAGE_BYTES));
    match timeout(term.process.settings.engine_timeout, call).await {
        Ok(Err(status)) if status.code() == Code::Unimplemented => Err(Status::unimplemented(
            "its engine does not serve WhatIfService",
        )),
        Ok(answer) => answer.map(Response::into_inner),
        Err(_) => Err(Status::deadline_exceeded("the engine does not answer")),
    }
}

pub(crate) async fn savings(term: &Term, max_age_ms: i64) -> Result<Savings, Status> {
    let process = &term.process;
    let _one_at_a_time = term.finding_savings.lock().await;
    let now_unix_ms = process.now();
    let is_recent = |x: &&Savings| {
        (0..=max_age_ms.max(LEAST_AGE_MS)).contains(&now_unix_ms.saturating_sub(x.at_unix_ms))
    };
    if let Some(known) = process.latest.lock().savings.as_ref().filter(is_recent) {
        return Ok(known.clone());
    }
    let situation = Some(Situation {
        now_unix_ms,
        ..Situation::default()
    });
    let answer = ask(term, |mut client| async move {
        client.find_savings(FindSavingsRequest { situation }).await
    })
    .await;
    let found = answer.map(|x| Savings {
        at_unix_ms: now_unix_ms,
        ..x.savings.unwrap_or_default()
    });
    process.latest.lock().savings = found.as_ref().ok().cloned();
    found
}

/// A scrape shows the last answer, and has the next one worked out. So this costs nothing unless someone looks.
pub(crate) fn refresh_savings(term: Arc<Term>) {
    if term.finding_savings.try_lock().is_ok() {
        term.clone()
            .spawn(async move { drop(savings(&term, AGE_FOR_METRICS_MS).await) });
    }
}

pub(crate) async fn try_drain(
    term: &Term,
    nodes: Vec<String>,
    order: DrainOrder,
) -> Result<Vec<DrainPreview>, Status> {
    let memory = term.memory.borrow().clone();
    let situation = Some(Situation {
        now_unix_ms: term.process.now(),
        memory,
        disruptions: term.with_in_flight(|x| x.recent_drains.disruptions.clone()),
        ..Situation::default()
    });
    let request = TryDrainRequest {
        situation,
        nodes,
        order: order.into(),
    };
    Ok(ask(
        term,
        |mut client| async move { client.try_drain(request).await },
    )
    .await?
    .previews)
}
