//! How far a replacement's purchase has come, and what follows from that.

use super::{MachineState, machine_state, provision_time_ms};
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

    /// Whether the group has, or is being given, replicas without a Machine.
    pub fn is_unbuilt(&self, cluster: &Cluster, operations: &[Operation]) -> bool {
        let alive = cluster.members(&self.group).filter(|x| !x.deleting).count();
        let replicas = cluster.groups().get(&self.group).map_or(0, |x| x.replicas);
        (alive as i64) < replicas.into() || operations.iter().any(|x| x.group == self.group)
    }

    /// The time from the purchase within which its nodes must be Ready.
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
        let (mut ready, mut coming) = (0, 0);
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
                MachineState::Booting | MachineState::Starting => {
                    coming += 1;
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
        } else if now >= deadline {
            Delivery::Failed(format!(
                "{name} had given {ready} of {} nodes after {}",
                self.nodes,
                duration(patience)
            ))
        } else if ready + coming < self.nodes && !self.is_unbuilt(cluster, operations) {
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
