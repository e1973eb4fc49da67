//! Finds the reasons for one pod, node or group among the engine's latest.

mod gone;
mod held;
mod many;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Fate, Ledger, check_replicas, fate, goes_by_price, price_of_machine};
use plimsoll_proto::v1::{
    ExplainResponse, Group, NodeFacts, Operation, Reason, ReasonCode, SubjectKind, Verdict,
};
use plimsoll_proto::words::brief;
use tonic::Status;

use super::status::group_status;
pub(crate) use gone::gone;
pub(crate) use held::held_back;
pub(crate) use many::pods_containing;

/// What is said of a subject that the engine is silent about.
pub const NO_REASON: &str = "the engine has given no reason for it";
const MOST_PODS: usize = 250;

/// What the engine and the guard last said.
pub struct LatestAnswers<'a> {
    pub reasons: Vec<&'a Reason>,
    pub verdicts: Vec<&'a Verdict>,
}

impl LatestAnswers<'_> {
    /// The reason of a subject that has none of its own.
    fn general(&self) -> Reason {
        let general = (self.reasons.iter()).find(|x| x.kind() == SubjectKind::Unspecified);
        general.map_or_else(
            || Reason::new(ReasonCode::Unspecified, NO_REASON),
            |x| (*x).clone(),
        )
    }
}

pub fn explain(
    cluster: &Cluster,
    operations: &[Operation],
    answers: &LatestAnswers,
    (kind, subject): (SubjectKind, &str),
    now: i64,
) -> Result<ExplainResponse, Status> {
    if let Some(reasons) = many::reasons(cluster, answers, (kind, subject))? {
        return Ok(ExplainResponse {
            now_unix_ms: now,
            subject: subject.into(),
            reasons,
            ..ExplainResponse::default()
        });
    }
    let unknown =
        |kind: &str| Status::not_found(format!("there is no {kind} {}", brief(subject, 300)));
    let said = |id: &str| -> Vec<Reason> {
        let about = answers
            .reasons
            .iter()
            .filter(|x| x.kind() == kind && x.subjects.iter().any(|s| s == id));
        about
            .map(|reason| Reason {
                subjects: vec![id.into()],
                ..(*reason).clone()
            })
            .collect()
    };
    // The steps that concern a subject are those on `stepped`.
    let (id, stepped, mut reasons) = match kind {
        SubjectKind::Pod => match cluster
            .pod(subject)
            .ok_or_else(|| unknown("unfinished pod"))?
        {
            pod if pod.is_bound() => (subject, Some(subject), vec![many::on_its_node(pod)]),
            _ => (subject, None, said(subject)),
        },
        SubjectKind::Node => {
            cluster
                .nodes()
                .get(subject)
                .ok_or_else(|| unknown("node"))?;
            let machine = cluster
                .machine_of(subject)
                .map_or(subject, |machine| &machine.id);
            let removal = operations
                .iter()
                .find(|operation| operation.node == subject);
            let leaving = removal.map(|x| {
                let removed = format!("it is being removed: {}", x.why);
                let reasons = [Reason::new(ReasonCode::Leaving, removed)].into_iter();
                reasons.chain(awaited(cluster, subject, now)).collect()
            });
            (
                subject,
                Some(machine),
                leaving.unwrap_or_else(|| said(subject)),
            )
        }
        SubjectKind::Group => {
            let group = find_group(cluster, subject)?.ok_or_else(|| unknown("group"))?;
            let mut reasons = said(&group.id);
            reasons.push(size_of(cluster, operations, group, now));
            let of_nodes = many::of_members(cluster, answers, group, &reasons);
            reasons.extend(of_nodes);
            (group.id.as_str(), Some(group.id.as_str()), reasons)
        }
        SubjectKind::Buffer => {
            cluster
                .buffers()
                .get(subject)
                .ok_or_else(|| unknown("heeded CapacityBuffer"))?;
            (subject, None, said(subject))
        }
        SubjectKind::Request => {
            (cluster.requests().get(subject))
                .ok_or_else(|| unknown("open, heeded ProvisioningRequest"))?;
            (subject, None, said(subject))
        }
        SubjectKind::Unspecified | SubjectKind::Workload => {
            return Err(Status::invalid_argument(
                "kind: must be a pod, a node, a group, a workload, a buffer or a request",
            ));
        }
    };
    if reasons.is_empty() {
        reasons.push(answers.general());
    }
    // Any refused resize may be the one that a pending pod was to get.
    let concerns = |verdict: &Verdict| {
        stepped.map_or(cluster.groups().contains_key(&verdict.subject), |id| {
            verdict.subject == id
        })
    };
    let refusals = answers
        .verdicts
        .iter()
        .filter(|verdict| !verdict.is_accepted() && concerns(verdict));
    Ok(ExplainResponse {
        now_unix_ms: now,
        subject: id.into(),
        reasons,
        refusals: refusals
            .take(20)
            .map(|verdict| (*verdict).clone())
            .collect(),
        node: (kind == SubjectKind::Node).then(|| facts(cluster, id)),
        ..ExplainResponse::default()
    })
}

fn facts(cluster: &Cluster, node: &str) -> NodeFacts {
    let machine = cluster.machine_of(node);
    let mut pods = Vec::from_iter(cluster.pods_on(node).map(|pod| pod.id.to_string()));
    let pod_count = pods.len() as i32;
    pods.sort();
    pods.truncate(MOST_PODS);
    NodeFacts {
        group: machine.map(|x| x.group.clone()).unwrap_or_default(),
        price: machine.and_then(|x| price_of_machine(cluster, x)),
        pods,
        pod_count,
    }
}

fn find_group<'a>(cluster: &'a Cluster, subject: &str) -> Result<Option<&'a Group>, Status> {
    let mut named = cluster
        .groups()
        .values()
        .filter(|group| group.id == subject || group.name == subject);
    match (named.next(), named.next()) {
        (Some(one), Some(other)) => Err(Status::invalid_argument(format!(
            "that could be {} or {}",
            one.id, other.id
        ))),
        (group, _) => Ok(group),
    }
}

/// What a drain waits for, which may take long.
fn awaited(cluster: &Cluster, node: &str, now: i64) -> Option<Reason> {
    let mut pods = Vec::from_iter(cluster.pods_on(node));
    pods.retain(|pod| !matches!(fate(cluster, pod, now), Ok(Fate::Ignored | Fate::DaemonSet)));
    let held = check_replicas(cluster, &pods, now).err().map(|veto| *veto);
    held.or_else(|| {
        let (end, pod) = (pods
            .iter()
            .filter_map(|x| Some((x.gone_by_unix_ms()?, &x.id))))
        .max()?;
        let message = format!("it waits for pod {pod} to shut down");
        Some(Reason::new(ReasonCode::Leaving, message).until(end))
    })
}

fn size_of(cluster: &Cluster, operations: &[Operation], group: &Group, now: i64) -> Reason {
    let ledger = Ledger::new(cluster, operations, now);
    let (status, headroom) = (
        group_status(cluster, &ledger, group, now),
        ledger.headroom(group),
    );
    let price = status
        .price
        .filter(|x| !x.estimated || goes_by_price(cluster));
    let price = price
        .map(|x| format!("; {x} an hour each"))
        .unwrap_or_default();
    let size = format!(
        "{} has {} replicas ({} ready, {} arriving, {} leaving{price})",
        group.name, status.replicas, status.ready, status.arriving, status.leaving
    );
    match headroom.nodes {
        0 => Reason {
            message: format!("{size} and cannot grow: {}", headroom.bound_by.message),
            ..headroom.bound_by
        },
        more => Reason::new(
            ReasonCode::Unspecified,
            format!("{size} and may grow by {more}"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::{Node, Snapshot};

    use super::*;

    /// The tests that require a reason for each pod and node rely on it.
    #[test]
    fn what_the_engine_has_said_nothing_of_gets_no_reason_code() {
        let mut snapshot = Snapshot::with_default_policy();
        snapshot.add_node("n", Node::default(), 0);
        snapshot.add_pod("ns/p", 0, "", 0);
        let cluster = Cluster::from(snapshot);
        let other = Reason::new(ReasonCode::Gated, "a gate").about(SubjectKind::Pod, ["ns/other"]);
        let answers = LatestAnswers {
            reasons: vec![&other],
            verdicts: Vec::new(),
        };
        for subject in [(SubjectKind::Node, "n"), (SubjectKind::Pod, "ns/p")] {
            let reasons = explain(&cluster, &[], &answers, subject, 0)
                .unwrap()
                .reasons;
            let codes: Vec<_> = reasons.iter().map(Reason::code).collect();
            assert_eq!(codes, [ReasonCode::Unspecified]);
        }
    }
}
