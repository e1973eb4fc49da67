//! An operator's order to take nodes out. It is kept on each node, so it outlasts any restart.

use plimsoll_proto::rules::MOST_DRAINED_NODES;
use plimsoll_proto::v1::{DrainOrder, DrainRequest, DrainResponse, Verdict};
use plimsoll_proto::words::brief;
use tonic::Status;

use crate::api::Object;
use crate::guard::check_order;
use crate::ops::taints;
use crate::planner::what_if::try_drain;
use crate::report::status::waiting_for;
use crate::state::Term;

pub(super) async fn drain(
    term: &Term,
    request: DrainRequest,
    caller: Option<&str>,
) -> Result<DrainResponse, Status> {
    let (
        DrainRequest {
            nodes,
            force,
            dry_run,
        },
        process,
    ) = (request, &term.process);
    if !(1..=MOST_DRAINED_NODES).contains(&nodes.len()) {
        return Err(Status::invalid_argument(format!(
            "nodes: must have 1 to {MOST_DRAINED_NODES} names"
        )));
    } else if let Some(why) = process.view.staleness() {
        return Err(Status::unavailable(why));
    }
    let order = if force {
        DrainOrder::Force
    } else {
        DrainOrder::Drain
    };
    let mut response = DrainResponse::default();
    let mut accepted = Vec::new();
    for node in nodes {
        let step = format!(
            "drain node {}{}",
            brief(&node, 253),
            if force { " by force" } else { "" }
        );
        let verdict = response.verdicts.push_mut(Verdict {
            step,
            ..Verdict::default()
        });
        match term.with_state(|x, cluster| {
            check_order(cluster, &x.operations, &node, order, process.now())
        }) {
            Ok(()) if dry_run => accepted.push(node),
            Ok(()) => {
                write_order(term, &node, order).await?;
                record(term, &node, &format!("asked to {}", verdict.step), caller);
            }
            Err((refusal, why)) => {
                (verdict.refusal, verdict.message) = (refusal.into(), brief(&why, 400))
            }
        }
    }
    if !accepted.is_empty() {
        response.previews = try_drain(term, accepted, order).await?;
    }
    let held = term.with_state(|x, cluster| {
        term.hold(x)
            .map(|hold| hold.to_string())
            .or(x.removals_held(cluster))
    });
    response.waiting_for = held
        .or_else(|| waiting_for(process, Some(term)))
        .unwrap_or_default();
    Ok(response)
}

pub(super) async fn write_order(term: &Term, node: &str, order: DrainOrder) -> Result<(), Status> {
    let patch = |live: &Object| taints::order(live, order, term.process.now());
    let edited = term.api.edit(&term.api.nodes(), node, patch).await;
    edited
        .map(drop)
        .map_err(|fault| Status::unavailable(format!("node {node}: {fault}")))
}

/// In the log and the history.
pub(super) fn record(term: &Term, node: &str, what: &str, caller: Option<&str>) {
    tracing::info!(caller, "an operator {what}");
    (term.history).ordered(term.fresh_id(), term.process.now(), (node, what), caller);
}
