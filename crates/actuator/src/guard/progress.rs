//! What a replacement does next. It depends on the snapshot, the operations and the engine's last
//! decision alone, so any leader can go on from the journal.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{
    Delivery, check_room, pods_to_evict, pods_to_move, startup_time_ms, unconsumed,
};
use plimsoll_proto::v1::{
    Decision, Ending, Machine, Node, Obstacle, Operation, Outcome, Plan, Refusal, Removal,
    RemovalCause, ReplacementStage, ReplacementStatus, Shape,
};
use plimsoll_proto::words::brief;

use super::{Context, Guard};

/// What a ScaleDown decision says of replacements: by their ids, why.
#[derive(Clone, Debug, Default)]
pub struct Advice {
    pub withdrawn: BTreeMap<String, String>,
    pub delayed: BTreeMap<String, String>,
    pub outranked: BTreeMap<String, String>,
}

impl From<&Decision> for Advice {
    fn from(decision: &Decision) -> Self {
        Self {
            withdrawn: decision.withdrawn_replacements.clone(),
            delayed: decision.delayed_replacements.clone(),
            outranked: decision.outranked_replacements.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// For nodes, for operations, or for its turn.
    Wait,
    /// Its nodes are there, and this stands in the way. It is given up if that lasts.
    Blocked(Obstacle, String),
    /// The same, but a node or a pod is still starting, so it is waited for much longer.
    Delayed(Obstacle, String),
    /// These removals start together, and evict one pod at a time.
    Drain(Vec<Removal>),
    /// Its drain was interrupted. It waits again, for these machines.
    Resume(Vec<String>),
    /// Its old machines are gone.
    Done,
    GiveUp(Obstacle, String),
    /// New machines go again, each as an ordinary removal.
    Return(Vec<Removal>),
    /// All that can be given back has been.
    Returned,
}

impl Next {
    /// Brings a replacement up to date with a step that is taken. To take `Blocked` or `Delayed` is to stop waiting.
    pub fn note_in(&self, status: &mut ReplacementStatus, cluster: &Cluster, now: i64) {
        let stage = match self {
            Self::Wait => return,
            Self::Drain(_) => ReplacementStage::Removing,
            Self::Resume(machines) => {
                status.machines.clone_from(machines);
                ReplacementStage::Waiting
            }
            Self::Done => {
                status.ended_unix_ms = Some(now);
                ReplacementStage::Done
            }
            Self::Blocked(obstacle, why)
            | Self::Delayed(obstacle, why)
            | Self::GiveUp(obstacle, why)
                if status.is_pursued() =>
            {
                (status.message, status.ended_unix_ms) = (brief(why, 400), Some(now));
                status.set_obstacle(*obstacle);
                ReplacementStage::Returning
            }
            Self::Return(removals) => {
                (removals.iter()).for_each(|x| owe_one_less(status, cluster, &x.machine));
                ReplacementStage::Returning
            }
            Self::Blocked(..) | Self::Delayed(..) | Self::GiveUp(..) | Self::Returned => {
                ReplacementStage::GivenUp
            }
        };
        status.set_stage(stage);
    }
}

/// Brings a replacement up to date with a removal that a plan is about to start. Scale-down may take a
/// machine that was bought in vain, before it is given back. If that still counted as owed, the group's
/// next machine, bought for a pod, would be given back in its place.
pub fn note_removal(
    status: &mut ReplacementStatus,
    cluster: &Cluster,
    operations: &[Operation],
    machine: &str,
    now: i64,
) {
    if (status.bought(cluster, operations).iter()).all(|x| x.id != machine) {
        return;
    }
    if status.stage() == ReplacementStage::Waiting
        && let Delivery::Failed(why) = status.delivery(cluster, operations, now)
    {
        Next::GiveUp(Obstacle::Unspecified, why).note_in(status, cluster, now);
    }
    if !status.is_pursued() {
        owe_one_less(status, cluster, machine);
    }
}

fn owe_one_less(status: &mut ReplacementStatus, cluster: &Cluster, machine: &str) {
    let group = cluster.machines().get(machine).map(|x| &x.group);
    let purchases = status.purchases.iter_mut();
    (purchases.filter(|x| Some(&x.group) == group)).for_each(|x| x.nodes -= 1);
}

/// The snapshot must show the operations that have ended. `outcomes` are those of the replacement's own
/// removals, oldest first.
pub fn next(
    cluster: &Cluster,
    operations: &[Operation],
    replacement: &ReplacementStatus,
    outcomes: &[Outcome],
    advice: &Advice,
    context: &Context,
) -> Next {
    let guard = || {
        let mut guard = Guard::new(cluster, operations, context);
        if replacement.is_pursued() {
            guard.commitments.pace = context.pace(cluster, operations, Some(&replacement.id));
            guard
                .replaced
                .retain(|id| replacement.machines.iter().all(|own| own != id));
        }
        guard
    };
    let (id, now) = (&replacement.id, context.now);
    match replacement.stage() {
        ReplacementStage::Waiting => {
            if let Some(why) = advice.outranked.get(id) {
                return Next::GiveUp(Obstacle::Unspecified, why.clone());
            }
            if let Some(why) = advice.withdrawn.get(id) {
                return Next::GiveUp(Obstacle::NoRoom, format!("the engine withdrew it: {why}"));
            }
            match replacement.delivery(cluster, operations, now) {
                Delivery::Failed(why) => Next::GiveUp(Obstacle::Unspecified, why),
                Delivery::Awaited if lacks_an_old_node(cluster, replacement) => Next::GiveUp(
                    Obstacle::Unspecified,
                    "an old machine is no longer ready".into(),
                ),
                Delivery::Awaited => Next::Wait,
                Delivery::Ready => begin_drain(guard(), operations, replacement, advice),
            }
        }
        ReplacementStage::Removing => after_drain(cluster, operations, outcomes, replacement),
        _ => {
            let guard = Guard {
                gives_back: true,
                frees_a_limit: advice.outranked.contains_key(id) && has_demand(cluster),
                ..guard()
            };
            give_back(guard, operations, replacement)
        }
    }
}

/// Whether there is anything for which a node could be bought.
fn has_demand(cluster: &Cluster) -> bool {
    cluster.unbound_pods().next().is_some()
        || !cluster.requests().is_empty()
        || !cluster.buffers().is_empty()
}

fn lacks_an_old_node(cluster: &Cluster, replacement: &ReplacementStatus) -> bool {
    let is_there =
        |x: &Machine| !x.deleting && !x.failed && cluster.node_of(x).is_some_and(|node| node.ready);
    (replacement.machines.iter()).any(|id| !cluster.machines().get(id).is_some_and(is_there))
}

fn begin_drain(
    mut guard: Guard,
    operations: &[Operation],
    replacement: &ReplacementStatus,
    advice: &Advice,
) -> Next {
    let now = guard.context.now;
    let (cluster, others_are_in_flight) = (guard.cluster, !guard.changing.is_empty());
    let machines = match guard
        .may_start()
        .and_then(|()| guard.check_old(&replacement.machines))
    {
        Ok(machines) => machines,
        Err((Refusal::Busy, _)) if others_are_in_flight => return Next::Wait,
        Err((Refusal::Protected, why)) if replacement.awaits_a_pod(cluster, now) => {
            return Next::Delayed(Obstacle::Unspecified, why);
        }
        Err((_, why)) => return Next::Blocked(Obstacle::Unspecified, why),
    };
    if let Some(why) = advice.delayed.get(&replacement.id) {
        return Next::Delayed(Obstacle::Unspecified, why.clone());
    }
    let nodes = Vec::from_iter(machines.iter().map(|machine| machine.node.as_str()));
    let pods = pods_to_move(cluster, &nodes, now);
    if let Err(veto) = pods.and_then(|pods| check_room(cluster, &nodes, &pods)) {
        // A young node may yet lose a taint or gain a device. Only an engine knows what a node of
        // its group will be like, and can withdraw the replacement sooner.
        let is_young = |machine: &Machine| {
            let time = startup_time_ms(cluster, cluster.group_of(machine));
            (cluster.node_of(machine)).is_some_and(|x| now.saturating_sub(x.created_unix_ms) < time)
        };
        return match replacement
            .bought(cluster, operations)
            .into_iter()
            .any(is_young)
        {
            true => Next::Delayed(Obstacle::NoRoom, veto.message),
            false => Next::Blocked(Obstacle::NoRoom, veto.message),
        };
    }
    let removal = |machine: &&Machine| Removal {
        machine: machine.id.clone(),
        cause: RemovalCause::Replaced.into(),
        why: replacement.why.clone(),
    };
    Next::Drain(machines.iter().map(removal).collect())
}

fn after_drain(
    cluster: &Cluster,
    operations: &[Operation],
    outcomes: &[Outcome],
    replacement: &ReplacementStatus,
) -> Next {
    if operations
        .iter()
        .any(|x| replacement.machines.contains(&x.machine))
    {
        return Next::Wait;
    }
    let mut staying = replacement.machines.clone();
    staying.retain(|id| cluster.machines().get(id).is_some_and(|x| !x.deleting));
    let failure = staying.iter().find_map(|id| {
        let last = outcomes
            .iter()
            .rfind(|x| x.operation.as_ref().is_some_and(|x| x.machine == *id));
        last.filter(|x| x.ending() != Ending::Done && !x.obstacle().is_an_interruption())
    });
    match failure {
        _ if staying.is_empty() => Next::Done,
        Some(outcome) => Next::GiveUp(outcome.obstacle(), outcome.message.clone()),
        None => Next::Resume(staying),
    }
}

/// A new node that has got pods stays, and so does one that a waiting pod or a request may count on,
/// unless the engine has found that they need its room under a limit instead. Scale-down judges those.
fn give_back(mut guard: Guard, operations: &[Operation], replacement: &ReplacementStatus) -> Next {
    let (cluster, now) = (guard.cluster, guard.context.now);
    let is_empty = |x: &&Machine| {
        x.failed || pods_to_evict(cluster, &x.node, now).is_ok_and(|pods| pods.is_empty())
    };
    let (mut removals, mut next) = (Vec::new(), Next::Returned);
    let has_new_pod =
        (cluster.unbound_pods()).any(|pod| pod.created_unix_ms >= replacement.started_unix_ms);
    let requested = requested_pods(cluster, now);
    let is_wanted = |machine: &Machine| {
        let node = cluster.node_of(machine).filter(|_| !machine.failed);
        has_new_pod || node.is_some_and(|node| requested.iter().any(|pod| suits(node, pod)))
    };
    for purchase in replacement.purchases.iter().filter(|x| x.nodes > 0) {
        let deadline = replacement
            .started_unix_ms
            .saturating_add(purchase.patience_ms(cluster));
        if now < deadline && purchase.is_unbuilt(cluster, operations) {
            next = Next::Wait;
            continue;
        }
        for machine in purchase
            .machines(cluster, operations)
            .into_iter()
            .filter(is_empty)
        {
            let removal = Removal {
                machine: machine.id.clone(),
                cause: RemovalCause::Empty.into(),
                why: format!("its replacement was given up: {}", replacement.message),
            };
            let verdict = match !guard.frees_a_limit && is_wanted(machine) {
                true => Err((Refusal::Busy, "a pod or a request may need it".into())),
                false => guard.removal(&removal, &Plan::default()),
            };
            match verdict {
                Ok(()) => removals.push(removal),
                Err(_) if machine.node.is_empty() && now < deadline => next = Next::Wait,
                Err((_, why)) if next != Next::Wait => {
                    next = Next::Blocked(Obstacle::Unspecified, why)
                }
                Err(_) => {}
            }
        }
    }
    if removals.is_empty() {
        next
    } else {
        Next::Return(removals)
    }
}

/// The kinds of pod for which ProvisioningRequests hold or seek room.
fn requested_pods(cluster: &Cluster, now: i64) -> Vec<&Shape> {
    let mut pods = Vec::new();
    for (id, left) in unconsumed(cluster) {
        let request = cluster.requests().get(id);
        let open = request.filter(|x| x.invalid.is_empty() && now < x.ends_at());
        let sets = open.into_iter().flat_map(|x| &x.pod_sets).zip(left);
        pods.extend(
            sets.filter(|(_, left)| *left > 0)
                .flat_map(|(set, _)| &set.pod),
        );
    }
    pods
}

fn suits(node: &Node, pod: &Shape) -> bool {
    let mut hard = node.taints.iter().filter(|taint| taint.is_hard());
    pod.selects(node) && hard.all(|x| pod.tolerates(&x.key, &x.value, x.effect()))
}
