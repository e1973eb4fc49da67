//! How far a replacement's purchase has come, and what follows from that.

use std::collections::BTreeSet;

use super::{
    MachineState, budgets, fate, machine_state, provision_time_ms, ready_time_ms, startup_time_ms,
};
use crate::contract::v1::{
    Machine, Operation, Purchase, Replacement, ReplacementStage, ReplacementStatus,
};
use crate::contract::words::{brief, duration, short_name};
use crate::snapshot::Cluster;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    Awaited,
    Ready,
    /// Why it will not come.
    Failed(String),
}

impl Purchase {
    /// The group's machines that were made since the purchase, and are not being deleted.
    pub fn newcomers<'a>(
        &self,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = &'a Machine> + use<'a> {
        let after = self.after_unix_ms;
        (cluster.members(&self.group)).filter(move |x| x.created_unix_ms > after && !x.deleting)
    }

    /// The oldest of the newcomers that are not being removed. Others were bought for pods.
    pub fn machines<'a>(&self, cluster: &'a Cluster, operations: &[Operation]) -> Vec<&'a Machine> {
        let mut machines = Vec::from_iter(self.newcomers(cluster));
        machines.retain(|machine| operations.iter().all(|x| x.machine != machine.id));
        machines.sort_by_key(|machine| machine.created_unix_ms);
        machines.truncate(self.nodes.max(0) as usize);
        machines
    }

    /// Whether the group has, or is being given, replicas without a Machine.
    pub fn is_unbuilt(&self, cluster: &Cluster, operations: &[Operation]) -> bool {
        let alive = cluster.members(&self.group).filter(|x| !x.deleting).count();
        let replicas = cluster.groups().get(&self.group).map_or(0, |x| x.replicas);
        (alive as i64) < replicas.into() || operations.iter().any(|x| x.group == self.group)
    }

    /// The time from the purchase within which its nodes must register. Each then has the startup time.
    pub fn patience_ms(&self, cluster: &Cluster) -> i64 {
        provision_time_ms(cluster, cluster.groups().get(&self.group))
    }

    pub fn delivery(
        &self,
        cluster: &Cluster,
        operations: &[Operation],
        started: i64,
        now: i64,
    ) -> Delivery {
        let (mut ready, mut starting, mut booting) = (0, 0, 0);
        // One that another replacement gives back, or a person has had removed, will not be there.
        let stays = |machine: &&Machine| operations.iter().all(|x| x.machine != machine.id);
        for machine in self.newcomers(cluster).filter(stays) {
            let fault = match machine_state(cluster, machine, now) {
                _ if cluster.node_of(machine).is_some_and(|x| x.terminating) => {
                    "is being reclaimed"
                }
                MachineState::Ready => {
                    ready += 1;
                    continue;
                }
                MachineState::Starting => {
                    starting += 1;
                    continue;
                }
                MachineState::Booting => {
                    booting += 1;
                    continue;
                }
                MachineState::Failed => "has failed",
                MachineState::NeverJoined => "had no node within the provision time",
                _ => "has no ready node",
            };
            return Delivery::Failed(format!(
                "the new machine {} {fault}",
                short_name(&machine.id)
            ));
        }
        let (name, patience) = (short_name(&self.group), self.patience_ms(cluster));
        let deadline = started.saturating_add(patience);
        if ready >= self.nodes {
            Delivery::Ready
        } else if ready + starting >= self.nodes {
            Delivery::Awaited
        } else if now >= deadline {
            Delivery::Failed(format!(
                "{name} had given {ready} of {} nodes after {}",
                self.nodes,
                duration(patience)
            ))
        } else if ready + starting + booting < self.nodes && !self.is_unbuilt(cluster, operations) {
            Delivery::Failed(format!("{name} did not grow as it was asked to"))
        } else {
            Delivery::Awaited
        }
    }
}

impl ReplacementStatus {
    /// A replacement as it starts.
    pub fn new(id: String, step: &Replacement, cluster: &Cluster, now: i64) -> Self {
        let purchases = step.purchases.iter().map(|resize| Purchase {
            group: resize.group.clone(),
            nodes: resize.to.saturating_sub(resize.from),
            after_unix_ms: (cluster
                .members(&resize.group)
                .map(|x| x.created_unix_ms)
                .max())
            .unwrap_or(i64::MIN),
        });
        Self {
            id,
            machines: step.machines.clone(),
            purchases: purchases.collect(),
            stage: ReplacementStage::Waiting.into(),
            started_unix_ms: now,
            why: brief(&step.why, 400),
            hourly_saving_micros: step.hourly_saving_micros,
            key: step.key,
            ..Self::default()
        }
    }

    pub fn is_in_flight(&self) -> bool {
        !matches!(
            self.stage(),
            ReplacementStage::Done | ReplacementStage::GivenUp
        )
    }

    /// Whether its old machines are still meant to go.
    pub fn is_pursued(&self) -> bool {
        matches!(
            self.stage(),
            ReplacementStage::Waiting | ReplacementStage::Removing
        )
    }

    /// The machines of all its purchases.
    pub fn bought<'a>(&self, cluster: &'a Cluster, operations: &[Operation]) -> Vec<&'a Machine> {
        let purchases = self.purchases.iter();
        purchases
            .flat_map(|x| x.machines(cluster, operations))
            .collect()
    }

    /// For how long its drain may be delayed: the time that a new node or a new pod has to start.
    pub fn longest_delay_ms(&self, cluster: &Cluster) -> i64 {
        let groups = (self.purchases.iter()).map(|x| cluster.groups().get(&x.group));
        let times = groups.map(|group| startup_time_ms(cluster, group));
        times.fold(ready_time_ms(cluster.drain_policy()), i64::max)
    }

    /// Whether a pod is on its way that may be all that blocks the drain: a replica that is starting,
    /// in a workload or under a budget of the old nodes' pods, or a Job's protected pod that has just begun.
    pub fn awaits_a_pod(&self, cluster: &Cluster, now: i64) -> bool {
        let time = ready_time_ms(cluster.drain_policy());
        let is_recent = |since: i64| now.saturating_sub(since) < time;
        let is_starting = |shape: u64| {
            let newest = cluster.shortage(shape).and_then(|x| x.unready_since.last());
            newest.is_some_and(|since| is_recent(*since))
        };
        let old = (self.machines.iter()).filter_map(|id| cluster.machines().get(id));
        let mut guarding = BTreeSet::<usize>::new();
        for pod in old.flat_map(|machine| cluster.pods_on(&machine.node)) {
            let is_a_jobs = cluster.shape(pod.shape).is_some_and(|x| x.is_a_jobs());
            if is_starting(pod.shape)
                || is_a_jobs && is_recent(pod.created_unix_ms) && fate(cluster, pod, now).is_err()
            {
                return true;
            }
            guarding.extend(budgets::matching(cluster, pod.shape));
        }
        let mut starting = cluster.unsorted_shapes().filter(|x| is_starting(x.id));
        starting.any(|x| (budgets::matching(cluster, x.id).iter()).any(|x| guarding.contains(x)))
    }

    /// The worst state of its purchases. The snapshot must show the operations that have ended.
    pub fn delivery(&self, cluster: &Cluster, operations: &[Operation], now: i64) -> Delivery {
        let mut worst = Delivery::Ready;
        for purchase in &self.purchases {
            match purchase.delivery(cluster, operations, self.started_unix_ms, now) {
                Delivery::Ready => {}
                failed @ Delivery::Failed(_) => return failed,
                awaited => worst = awaited,
            }
        }
        worst
    }
}
