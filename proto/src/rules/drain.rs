//! Which nodes may be emptied, and which pods keep a node.

use super::{Veto, budgets, is_dead, is_expendable, surge};
use crate::contract::keys::{LINGER_MS, SAFE_TO_EVICT, SCALE_DOWN_DISABLED};
use crate::contract::v1::{
    DrainFacts, Machine, Node, Owner, Pod, Reason, ReasonCode, SafeToEvict, Shape,
};
use crate::contract::words;
use crate::snapshot::Cluster;

/// What a drain does with a pod that does not keep its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// A mirror pod, or one that should have gone long ago.
    Ignored,
    /// It goes with the node, and needs no new home.
    DaemonSet,
    /// It is already being deleted, and is waited for.
    Leaving,
    /// It is evicted. It needs a new home unless it is expendable.
    Evicted,
}

/// Checks what protects a node, whatever runs on it.
pub fn node_veto(cluster: &Cluster, node: &Node) -> Result<(), Veto> {
    protect_node(cluster, node, node.updating)
}

/// As [`node_veto`], for a machine's node. An update that a dead node never finished keeps nothing.
pub fn machine_veto(
    cluster: &Cluster,
    machine: &Machine,
    node: &Node,
    now: i64,
) -> Result<(), Veto> {
    protect_node(
        cluster,
        node,
        node.updating && !is_dead(cluster, machine, now),
    )
}

fn protect_node(cluster: &Cluster, node: &Node, is_updating: bool) -> Result<(), Veto> {
    let reason = if node.scale_down_disabled {
        Reason::new(
            ReasonCode::NodeProtected,
            format!("it is annotated {SCALE_DOWN_DISABLED}"),
        )
        .with_remedy("Remove the annotation.")
    } else if is_updating {
        Reason::new(
            ReasonCode::NodeUpdating,
            "the Machine Config Operator is updating it",
        )
        .with_remedy("It ends when the update does, or when the node counts as dead.")
    } else if let Some(problem) = cluster.problem_on(&node.name) {
        not_understood(&problem.id, &problem.message)
    } else {
        return Ok(());
    };
    Err(reason.into())
}

/// The pods that a drain would evict, or the first that keeps the node. Budgets are checked apart.
pub fn pods_to_evict<'a>(cluster: &'a Cluster, node: &str, now: i64) -> Result<Vec<&'a Pod>, Veto> {
    let mut evicted = Vec::new();
    for pod in cluster.pods_on(node) {
        if fate(cluster, pod, now)? == Fate::Evicted {
            evicted.push(pod);
        }
    }
    Ok(evicted)
}

pub fn fate(cluster: &Cluster, pod: &Pod, now: i64) -> Result<Fate, Veto> {
    let found = cluster
        .shape(pod.shape)
        .and_then(|shape| Some((shape, shape.drain.as_ref()?)));
    let Some((shape, facts)) = found else {
        return Err(not_understood(&pod.id, "the snapshot lacks its shape").into());
    };
    match (facts.owner(), pod.gone_by_unix_ms) {
        (Owner::Mirror, _) => return Ok(Fate::Ignored),
        (_, Some(gone_by)) if gone_by <= now => return Ok(Fate::Ignored),
        (Owner::DaemonSet, _) => return Ok(Fate::DaemonSet),
        (_, Some(gone_by)) => return wait_for(cluster, pod, gone_by, now),
        _ => {}
    }
    let mut problems = cluster.problems().values();
    if let Some(problem) =
        problems.find(|x| !x.namespace.is_empty() && x.namespace == shape.namespace)
    {
        return Err(not_understood(&problem.id, &problem.message).into());
    }
    match protection(cluster, pod, shape, facts, now) {
        Some(reason) => Err(reason.with_name("pod", &pod.id).into()),
        None => surge::check(cluster, pod).map(|()| Fate::Evicted),
    }
}

fn wait_for(cluster: &Cluster, pod: &Pod, gone_by: i64, now: i64) -> Result<Fate, Veto> {
    let patience = cluster
        .drain_policy()
        .max_grace_seconds
        .saturating_mul(1000);
    let drainable_at = gone_by.saturating_sub(LINGER_MS).saturating_sub(patience);
    if drainable_at <= now {
        return Ok(Fate::Leaving);
    }
    let message = format!(
        "pod {} is shutting down, for longer than a drain waits",
        pod.id
    );
    let reason = Reason::new(ReasonCode::PodMustComplete, message).with_name("pod", &pod.id);
    Err(reason.until(drainable_at).into())
}

/// Cluster Autoscaler's drain rules, in its order.
fn protection(
    cluster: &Cluster,
    pod: &Pod,
    shape: &Shape,
    facts: &DrainFacts,
    now: i64,
) -> Option<Reason> {
    let policy = cluster.drain_policy();
    let keeps = |code, why: &str, remedy: &str| {
        Reason::new(code, format!("pod {} {why}", pod.id)).with_remedy(remedy)
    };
    let may_allow = |code, why: &str| {
        keeps(
            code,
            why,
            &format!("Annotate it {SAFE_TO_EVICT}=true, or move it."),
        )
    };
    // An expendable pod keeps its node only by asking to.
    let matters = !is_expendable(cluster, shape);

    if matters && policy.skip_custom_controller_pods {
        if facts.owner() == Owner::Missing {
            return Some(keeps(
                ReasonCode::PodControllerMissing,
                "has a controller that is gone",
                "Delete the pod.",
            ));
        }
        if let Some(replicas) = facts.too_few_replicas {
            let why = format!(
                "is one of {replicas} replicas, fewer than {}",
                policy.min_replica_count
            );
            let remedy = "Add replicas, or lower --min-replica-count.";
            return Some(
                keeps(ReasonCode::PodTooFewReplicas, &why, remedy)
                    .with_number("replicas", replicas),
            );
        }
    }
    match (facts.safe_to_evict(), facts.owner()) {
        (SafeToEvict::Yes, _) => return None,
        (SafeToEvict::OnCompletion, _) => {
            return Some(keeps(
                ReasonCode::PodMustComplete,
                "must run to its end",
                "It ends when the pod does.",
            ));
        }
        (_, Owner::Unspecified) if matters => {
            return Some(may_allow(
                ReasonCode::PodNotReplicated,
                "has no controller to replace it",
            ));
        }
        (_, Owner::Custom) if matters && policy.skip_custom_controller_pods => {
            return Some(may_allow(
                ReasonCode::PodNotReplicated,
                "has a controller of an unknown kind",
            ));
        }
        _ => {}
    }
    // Cluster Autoscaler lets an old system pod go even if it says "false". We keep it.
    if facts.safe_to_evict() == SafeToEvict::No {
        let why = format!("is annotated {SAFE_TO_EVICT}=false");
        return Some(keeps(
            ReasonCode::PodNotSafeToEvict,
            &why,
            "Remove the annotation, or move the pod.",
        ));
    }
    if !matters {
        return None;
    }
    let is_system = policy.skip_system_pods && shape.namespace == "kube-system";
    if is_system && budgets::matching(cluster, shape.id).is_empty() {
        let old_at = pod
            .created_unix_ms
            .saturating_add(policy.system_pod_timeout_ms);
        return (now < old_at).then(|| {
            let why = format!(
                "is a system pod under {} old",
                words::duration(policy.system_pod_timeout_ms)
            );
            keeps(
                ReasonCode::PodSystem,
                &why,
                "Give it a PodDisruptionBudget.",
            )
            .until(old_at)
        });
    }
    (policy.skip_local_storage && !facts.local_volume.is_empty()).then(|| {
        let why = format!("keeps data on the node, in volume {}", facts.local_volume);
        may_allow(ReasonCode::PodLocalStorage, &why).with_name("volume", &facts.local_volume)
    })
}

fn not_understood(object: &str, why: &str) -> Reason {
    Reason::new(
        ReasonCode::NodeProblem,
        format!("{object} is not understood: {why}"),
    )
    .with_remedy(format!("Correct {object}."))
    .with_name("object", object)
}
