//! Which nodes may be emptied, and which pods keep a node.

use super::{Veto, budgets, is_dead, is_expendable, surge};
use crate::contract::keys::{
    DO_NOT_DISRUPT, EXPENDABLE_VOLUME, LINGER_MS, SAFE_TO_EVICT, SCALE_DOWN_DISABLED,
};
use crate::contract::v1::{
    DeleteMark, DrainFacts, Machine, Node, Owner, Reason, ReasonCode, SafeToEvict, Shape,
};
use crate::contract::words;
use crate::snapshot::{Cluster, PodRow};

/// A node is not closed while a pod on it may need longer than this to shut down.
const LONGEST_SHUTDOWN_MS: i64 = 600_000;

/// What a drain does with a pod that does not keep its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// A mirror pod, or one that is being deleted and cannot be waited for.
    Ignored,
    /// It goes with the node, and needs no new home.
    DaemonSet,
    /// It is already being deleted, and is waited for.
    Leaving,
    /// It is evicted. It needs a new home unless it is expendable.
    Evicted,
}

/// Checks what protects a machine and its node, whatever runs there.
pub fn machine_veto(
    cluster: &Cluster,
    machine: &Machine,
    node: Option<&Node>,
    now: i64,
) -> Result<(), Veto> {
    if let Some(node) = node {
        // An update that a dead node never finished keeps nothing.
        let is_updating = node.updating && !is_dead(cluster, machine, now);
        protect_node(cluster, node, is_updating)?;
        keep_node(cluster, machine, node)?;
    }
    protect_data(machine)
}

/// The id of a ScalingPolicy whose `keep` selects the machine's node.
pub fn keeping_policy<'a>(cluster: &'a Cluster, machine: &Machine, node: &Node) -> Option<&'a str> {
    let mut policies = cluster.policies_of(&machine.group);
    let keeping = policies.find(|x| x.keep.as_ref().is_some_and(|x| x.matches(&node.labels)));
    keeping.map(|policy| policy.id.as_str())
}

fn keep_node(cluster: &Cluster, machine: &Machine, node: &Node) -> Result<(), Veto> {
    let Some(policy) = keeping_policy(cluster, machine, node).filter(|_| !node.is_forced()) else {
        return Ok(());
    };
    let message = format!("ScalingPolicy {policy} keeps nodes with its labels");
    Err(Reason::new(ReasonCode::NodeProtected, message)
        .with_remedy("Change the node's labels, or the policy's keep.")
        .with_name("policy", policy)
        .into())
}

fn protect_data(machine: &Machine) -> Result<(), Veto> {
    let (volume, claim) = (&machine.local_volume, &machine.local_claim);
    if volume.is_empty() || machine.failed || machine.mark() == DeleteMark::Person {
        return Ok(());
    }
    let message = format!("it is the only home of volume {volume}, of claim {claim}");
    let remedy = format!(
        "Delete the claim, annotate it {EXPENDABLE_VOLUME}=true, or give the Machine a delete mark. The data is then lost."
    );
    Err(Reason::new(ReasonCode::LocalVolume, message)
        .with_remedy(remedy)
        .with_name("volume", volume)
        .with_name("claim", claim)
        .into())
}

fn protect_node(cluster: &Cluster, node: &Node, is_updating: bool) -> Result<(), Veto> {
    let reason = if node.scale_down_disabled && !node.is_forced() {
        let key = match node.do_not_disrupt {
            true => DO_NOT_DISRUPT,
            false => SCALE_DOWN_DISABLED,
        };
        Reason::new(ReasonCode::NodeProtected, format!("it is annotated {key}"))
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
pub fn pods_to_evict<'a>(
    cluster: &'a Cluster,
    node: &str,
    now: i64,
) -> Result<Vec<&'a PodRow>, Veto> {
    let mut evicted = Vec::new();
    for pod in cluster.pods_on(node) {
        if fate(cluster, pod, now)? == Fate::Evicted {
            evicted.push(pod);
        }
    }
    Ok(evicted)
}

pub fn fate(cluster: &Cluster, pod: &PodRow, now: i64) -> Result<Fate, Veto> {
    let found = cluster
        .shape(pod.shape)
        .and_then(|shape| Some((shape, shape.drain.as_ref()?)));
    let Some((shape, facts)) = found else {
        return Err(not_understood(&pod.id, "the snapshot lacks its shape").into());
    };
    match (facts.owner(), pod.gone_by_unix_ms()) {
        (_, None) if facts.do_not_disrupt && !cluster.is_forced_out(pod) => {}
        (Owner::Mirror, _) => return Ok(Fate::Ignored),
        (Owner::DaemonSet, Some(gone_by)) if gone_by <= now => return Ok(Fate::Ignored),
        (Owner::DaemonSet, _) => return Ok(Fate::DaemonSet),
        (_, Some(gone_by)) => {
            if cluster.nodes().get(pod.node()).is_none_or(|x| !x.ready) {
                check_cut_off(cluster, pod, shape, facts, now)?;
            }
            return wait_for(cluster, pod, gone_by, now);
        }
        _ => {}
    }
    if let Some(problem) = cluster.problem_in(&shape.namespace) {
        return Err(not_understood(&problem.id, &problem.message).into());
    }
    match protection(cluster, pod, shape, facts, now).filter(|_| !cluster.is_forced_out(pod)) {
        Some(reason) => Err(reason.with_name("pod", &pod.id).into()),
        None => surge::check(cluster, pod).map(|()| Fate::Evicted),
    }
}

/// Kubernetes deletes the pods of a node that has been cut off for five minutes, but its kubelet never
/// hears of that. They may still run, and so they keep the node as they did before.
fn check_cut_off(
    cluster: &Cluster,
    pod: &PodRow,
    shape: &Shape,
    facts: &DrainFacts,
    now: i64,
) -> Result<(), Veto> {
    // Its owner deleted it along with its controller.
    if facts.owner() == Owner::Missing {
        return Ok(());
    }
    let Some(reason) = protection(cluster, pod, shape, facts, now) else {
        return budgets::check_cut_off(cluster, pod);
    };
    let message = format!("{}, and may still be running", reason.message);
    let remedy = "Delete the pod with --force, or delete the Machine.";
    let reason = Reason { message, ..reason }.with_remedy(remedy);
    Err(reason.with_name("pod", &pod.id).into())
}

fn wait_for(cluster: &Cluster, pod: &PodRow, gone_by: i64, now: i64) -> Result<Fate, Veto> {
    let is_dead = || (cluster.machine_of(pod.node())).is_some_and(|x| is_dead(cluster, x, now));
    if gone_by <= now || cluster.nodes().get(pod.node()).is_none() || is_dead() {
        return Ok(Fate::Ignored);
    }
    let cap = cluster.drain_policy().max_grace_seconds;
    let patience = cap.saturating_mul(1000).min(LONGEST_SHUTDOWN_MS);
    let drainable_at = gone_by.saturating_sub(LINGER_MS).saturating_sub(patience);
    if drainable_at <= now {
        return Ok(Fate::Leaving);
    }
    let message = format!(
        "pod {} is shutting down, and has much of its grace period left",
        pod.id
    );
    let reason = Reason::new(ReasonCode::PodMustComplete, message).with_name("pod", &pod.id);
    Err(reason.until(drainable_at).into())
}

/// Whether the pod keeps its node, going by its shape and the policy alone. What protects a system
/// pod hangs on budgets and on the time, so such a pod is left out.
pub fn is_protected(cluster: &Cluster, pod: &PodRow, shape: &Shape) -> bool {
    let facts = shape
        .drain
        .as_ref()
        .filter(|_| shape.namespace != "kube-system");
    facts.is_some_and(|facts| protection(cluster, pod, shape, facts, 0).is_some())
}

/// Karpenter's annotation, and then Cluster Autoscaler's drain rules in its order.
fn protection(
    cluster: &Cluster,
    pod: &PodRow,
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
    if facts.do_not_disrupt {
        let why = format!("is annotated {DO_NOT_DISRUPT}");
        let remedy = "Remove the annotation, or move the pod.";
        return Some(keeps(ReasonCode::PodNotSafeToEvict, &why, remedy));
    }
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
