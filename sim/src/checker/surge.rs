//! A surge takes a Deployment from one replica to two and back, and evicts only with a second pod ready.

use std::{collections::BTreeMap, time::Duration};

use super::{Judge, Promise, horizon};
use crate::{Kind, Object, Role, Write};

#[derive(Default)]
pub(super) struct SurgeLog {
    /// By UID: the Deployments whose count the autoscaler was the last to change, and has raised.
    raised: BTreeMap<String, Duration>,
    /// When a pod of each ReplicaSet last stopped serving, other than by an eviction.
    losses: BTreeMap<String, Duration>,
}

impl Judge {
    pub(super) fn check_surges(&mut self, write: &Write) {
        let (object, is_ours) = (&write.object, write.author.role == Role::Autoscaler);
        let Some(before) = &write.before else { return };
        let serves = |pod: &Object| pod.is_ready() && !pod.is_deleting();
        let sizes = (before.replicas(), object.replicas());
        if write.kind == Kind::DEPLOYMENT && sizes.0 != sizes.1 {
            let was_raised = self.surges.raised.remove(object.uid()).is_some();
            match sizes {
                _ if !is_ours => {}
                (1, 2) => _ = self.surges.raised.insert(object.uid().into(), write.at),
                (2, 1) if was_raised => {}
                (from, to) => self.report(
                    Promise::NoLeftovers,
                    format!(
                        "Deployment {} was taken from its owner's count of {from} to {to}",
                        object.name()
                    ),
                ),
            }
        } else if write.kind == Kind::POD && serves(before) && (write.is_gone || !serves(object)) {
            if !(write.is_eviction && is_ours) {
                self.surges
                    .losses
                    .insert(object.owner_name().into(), write.at);
                return;
            }
            let (set, since) = (self.set_of(object), horizon(write));
            let is_surged = (self.surged_at(object)).is_some_and(|x| x <= write.author.informed_at);
            let has_second =
                || set.is_some_and(|x| self.objects.owned_by(&Kind::POD, x).any(serves));
            if is_surged
                && !has_second()
                && self.surges.losses.get(object.owner_name()) < Some(&since)
            {
                self.report(
                    Promise::RightMachine,
                    format!(
                        "pod {} was evicted before its second was ready",
                        object.name()
                    ),
                );
            }
        }
    }

    fn set_of(&self, pod: &Object) -> Option<&Object> {
        (self.objects).get(&Kind::REPLICA_SET, pod.namespace(), pod.owner_name())
    }

    /// When the autoscaler raised the count of the pod's Deployment, if that still stands.
    pub(super) fn surged_at(&self, pod: &Object) -> Option<Duration> {
        let set = self.set_of(pod)?;
        let owner = (self.objects).get(&Kind::DEPLOYMENT, set.namespace(), set.owner_name())?;
        self.surges.raised.get(owner.uid()).copied()
    }

    pub(super) fn require_no_surges(&mut self) {
        let raised = (self.objects.all(&Kind::DEPLOYMENT))
            .find(|x| self.surges.raised.contains_key(x.uid()));
        if let Some(name) = raised.map(|x| x.name().to_owned()) {
            self.report(
                Promise::NoLeftovers,
                format!("Deployment {name} was left at two replicas"),
            );
        }
    }
}
