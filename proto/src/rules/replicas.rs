//! How many of a workload's replicas may be out of service, if no disruption budget says.

use std::collections::BTreeMap;

use super::{Veto, budgets, is_dead, is_expendable, surge_for};
use crate::contract::keys::HOSTNAME_LABEL;
use crate::contract::v1::{DrainPolicy, Reason, ReasonCode, Shape};
use crate::contract::words::workload_name;
use crate::snapshot::{Cluster, PodRow, Shortage};

/// With the default eviction time this gives 10 minutes, which is a Deployment's default progress deadline.
const READY_TIME_FACTOR: i64 = 5;

/// How long a drain waits for a successor that has a node to become Ready.
pub fn ready_time_ms(policy: &DrainPolicy) -> i64 {
    policy
        .max_eviction_time_ms
        .saturating_mul(READY_TIME_FACTOR)
}

/// A quarter, and at least one.
pub fn most_out_of_service(replicas: i32) -> i32 {
    (replicas / 4).max(1)
}

/// The pod's shape, if its eviction counts toward [`most_out_of_service`] while it is Ready. No room
/// is kept for the successor of an expendable pod, so nothing may wait for that.
pub fn counted_shape<'a>(cluster: &'a Cluster, pod: &PodRow, now: i64) -> Option<&'a Shape> {
    let shape = cluster.shape(pod.shape)?;
    let is_exempt = shape.workload().is_empty()
        || shape.is_a_jobs()
        || is_expendable(cluster, shape)
        || !budgets::matching(cluster, shape.id).is_empty()
        || (cluster.machine_of(pod.node())).is_some_and(|machine| is_dead(cluster, machine, now));
    (!is_exempt).then_some(shape)
}

/// Checks that these pods could be evicted in turn, beginning now.
pub fn check_replicas(cluster: &Cluster, pods: &[&PodRow], now: i64) -> Result<(), Veto> {
    check(cluster, pods, now, |x| x.replicas - x.serving)
}

/// The same, but it counts only replicas that have had their time to become Ready. A rollout or a
/// scale-up so holds a drain back for a moment, and does not make its node needed.
pub fn check_stuck_replicas(cluster: &Cluster, pods: &[&PodRow], now: i64) -> Result<(), Veto> {
    let made_by = now.saturating_sub(ready_time_ms(cluster.drain_policy()));
    check(cluster, pods, now, |x| {
        let stuck = x.unready_since.partition_point(|made| *made <= made_by);
        (x.replicas - x.serving).min(stuck as i32)
    })
}

/// When [`check_stuck_replicas`] may next change its answer, though the cluster does not change.
pub fn next_stuck_at(cluster: &Cluster, pods: &[&PodRow], now: i64) -> Option<i64> {
    let time = ready_time_ms(cluster.drain_policy());
    let next = |pod: &&PodRow| {
        let unready = &cluster.shortage(pod.shape)?.unready_since;
        let stuck = unready.partition_point(|since| since.saturating_add(time) <= now);
        Some(unready.get(stuck)?.saturating_add(time))
    };
    pods.iter()
        .filter(|pod| pod.is_serving())
        .filter_map(next)
        .min()
}

fn check(
    cluster: &Cluster,
    pods: &[&PodRow],
    now: i64,
    out_of_service: impl Fn(&Shortage) -> i32,
) -> Result<(), Veto> {
    check_ties(cluster, pods, now)?;
    for pod in pods.iter().filter(|pod| pod.is_serving()) {
        if let Some(shortage) = cluster.shortage(pod.shape)
            && out_of_service(shortage) >= most_out_of_service(shortage.replicas)
            && surge_for(cluster, pod).is_none()
            && let Some(shape) = counted_shape(cluster, pod, now)
        {
            let unready = shortage.oldest.as_deref();
            let counts = (shortage.serving, shortage.replicas);
            return Err(too_few_ready(&pod.id, shape.workload(), counts, unready));
        }
    }
    Ok(())
}

/// Checks that no more replicas must go at once than may. A successor cannot start on another node
/// while a sibling holds what they share, so a drain that took them in turn would strand it.
fn check_ties(cluster: &Cluster, pods: &[&PodRow], now: i64) -> Result<(), Veto> {
    let mut tied: BTreeMap<(&str, &str, Tie), i32> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| pod.is_serving()) {
        let Some(shape) = cluster.shape(pod.shape) else {
            continue;
        };
        for tie in ties(pod, shape) {
            let count = tied.entry((shape.workload(), pod.node(), tie)).or_default();
            *count += 1;
            let workload = || cluster.workloads().get(shape.workload());
            if *count > 1
                && *count > most_out_of_service(workload().map_or(0, |x| x.replicas))
                && counted_shape(cluster, pod, now).is_some()
            {
                return Err(tie.veto(pod, shape));
            }
        }
    }
    Ok(())
}

/// What holds a pod on the same node as its siblings.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tie<'a> {
    Volume(&'a str),
    Devices(&'a str),
    Affinity,
}

fn ties<'a>(pod: &'a PodRow, shape: &'a Shape) -> impl Iterator<Item = Tie<'a>> {
    let volumes = pod.attachments().iter().filter(|x| x.one_node_only);
    let claims = shape.claims.iter().filter(|x| !x.shared_as.is_empty());
    let follows_itself = shape.affinity.iter().any(|term| {
        term.topology_key == HOSTNAME_LABEL
            && (term.selector.as_ref()).is_some_and(|x| x.matches(&shape.labels))
    });
    (volumes.map(|x| Tie::Volume(&x.volume)))
        .chain(claims.map(|x| Tie::Devices(&x.shared_as)))
        .chain(follows_itself.then_some(Tie::Affinity))
}

impl Tie<'_> {
    fn veto(self, pod: &PodRow, shape: &Shape) -> Veto {
        let why = match self {
            Self::Volume(_) => "they share a volume that serves one node at a time".into(),
            Self::Devices(claim) => format!("they share the devices of claim {claim}"),
            Self::Affinity => "their affinity keeps them on one node".into(),
        };
        let name = workload_name(shape.workload());
        let message = format!(
            "pod {} could move only with other replicas of {name} down too, since {why}",
            pod.id
        );
        Reason::new(ReasonCode::NoRoomElsewhere, message)
            .with_remedy("Give them a PodDisruptionBudget that lets all of them go at once.")
            .with_name("pod", &pod.id)
            .with_name("workload", shape.workload())
            .into()
    }
}

/// Why a pod cannot go. `unready` is the id of one of the replicas that it waits for.
pub fn too_few_ready(
    pod: &str,
    workload: &str,
    (serving, replicas): (i32, i32),
    unready: Option<&str>,
) -> Veto {
    let name = workload_name(workload);
    let example = unready.map(|id| format!(", and pod {id} is not"));
    let message = format!(
        "pod {pod} must keep serving: only {serving} of the {replicas} replicas of {name} are Ready{}",
        example.unwrap_or_default()
    );
    Reason::new(ReasonCode::WorkloadNotReady, message)
        .with_remedy("It ends when its replicas are Ready. A PodDisruptionBudget can allow more.")
        .with_name("pod", pod)
        .with_name("workload", workload)
        .with_number("ready_replicas", serving)
        .with_number("replicas", replicas)
        .into()
}
