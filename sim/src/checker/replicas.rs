//! An eviction leaves at most a quarter of a workload's replicas out of service, or one.

use std::{collections::BTreeMap, time::Duration};

use super::{Judge, Promise, Subject, horizon, losses::Losses};
use crate::{Kind, Object, Objects, Write};

const CONTROLLERS: [Kind; 4] = [
    Kind::DEPLOYMENT,
    Kind::REPLICA_SET,
    Kind::STATEFUL_SET,
    Kind::of("v1", "ReplicationController"),
];

#[derive(Default)]
pub(super) struct ReplicaLog {
    serving: Losses,
    /// By a workload's UID: each earlier count, and when it last held.
    counts: BTreeMap<String, BTreeMap<usize, Duration>>,
}

fn serves(pod: &Object) -> bool {
    pod.is_ready() && pod.is_active()
}

/// The pod's controller, or the Deployment of that.
pub(super) fn workload_of<'a>(objects: &'a Objects, pod: &Object) -> Option<&'a Object> {
    let owner_of = |object: &Object| {
        let kind = CONTROLLERS
            .into_iter()
            .find(|x| x.name == object.owner_kind())?;
        objects.get(&kind, object.namespace(), object.owner_name())
    };
    let owner = owner_of(pod)?;
    owner_of(owner).or(Some(owner))
}

fn count_serving(objects: &Objects, workload: &Object) -> usize {
    let owners = objects
        .owned_by(&Kind::REPLICA_SET, workload)
        .chain([workload]);
    let pods = owners.flat_map(|owner| objects.owned_by(&Kind::POD, owner));
    pods.filter(|pod| serves(pod)).count()
}

impl Judge {
    pub(super) fn note_replicas(&mut self, write: &Write) {
        let (object, log) = (&write.object, &mut self.replicas);
        if write.kind == Kind::POD {
            let serves_now = serves(object) && !write.is_gone;
            if write.before.as_ref().is_some_and(serves) != serves_now
                && let Some(workload) = workload_of(&self.objects, object)
            {
                log.serving.note(workload, write, serves_now);
            }
        } else if let Some(before) = &write.before
            && CONTROLLERS.contains(&write.kind)
        {
            if write.is_gone {
                log.serving.forget(object);
                log.counts.remove(object.uid());
            } else if before.replicas() != object.replicas() {
                let counts = log.counts.entry(object.uid().into()).or_default();
                counts.insert(before.replicas(), write.at);
            }
        }
    }

    pub(super) fn check_replicas(&mut self, eviction: &Write) {
        let (pod, since, log) = (&eviction.object, horizon(eviction), &self.replicas);
        let Some(workload) = workload_of(&self.objects, pod) else {
            return;
        };
        let is_exempt = !eviction.before.as_ref().is_some_and(serves)
            || log.serving.is_new_to(workload, eviction)
            || pod.is_node_agent()
            || self.budgets_of(pod).next().is_some()
            || self.is_touched(Subject::Budgets, since)
            || self.is_expendable(pod, since)
            || self.has_dead_host(pod);
        if is_exempt {
            return;
        }
        let earlier = log.counts.get(workload.uid()).into_iter().flatten();
        let known = earlier.filter(|(_, until)| **until >= since);
        let replicas = known.fold(workload.replicas(), |least, (count, _)| least.min(*count));
        let serving = count_serving(&self.objects, workload);
        let out = replicas.saturating_sub(serving + log.serving.unseen_by(workload, eviction));
        if out > (replicas / 4).max(1) {
            let message = format!(
                "pod {} was evicted, which left {} {} with {serving} of {} replicas Ready",
                pod.name(),
                workload.kind_name(),
                workload.name(),
                workload.replicas(),
            );
            self.report(Promise::WorkloadsStayUp, message);
        }
    }
}
