//! Spots the states in which the autoscaler had to take care of a workload or its data.

use std::{collections::BTreeMap, time::Duration};

use plimsoll_proto::v1::Reason;
use plimsoll_sim::{Kind, Object, Role, View, Write};

use crate::states::{CLOSED, State};

/// An eviction this soon after a pod became Ready was waiting for it.
const PROMPTLY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Care {
    /// By app: the node and time of its last eviction, and when a pod was first Ready after that.
    evictions: BTreeMap<String, (String, Duration, Option<Duration>)>,
}

impl Care {
    pub fn see(&mut self, write: &Write, view: View<'_>) -> Vec<State> {
        let (object, Some(before)) = (&write.object, &write.before) else {
            return Vec::new();
        };
        let (app, node) = (
            object.labels()["app"].to_string(),
            object.node_name().unwrap_or_default(),
        );
        let is_ours = write.is_eviction && write.author.role == Role::Autoscaler;
        let mut states = Vec::new();
        if write.kind == Kind::POD && object.is_ready() && !before.is_ready() {
            if let Some((.., ready)) = self.evictions.get_mut(&app) {
                ready.get_or_insert(write.at);
            }
        } else if is_ours && !object.is_node_agent() {
            let last = self.evictions.insert(app, (node.into(), write.at, None));
            let has_waited = last.is_some_and(|(from, at, ready)| {
                from == node && ready.is_some_and(|x| x > at + PROMPTLY && write.at < x + PROMPTLY)
            });
            let is_sibling = |pod: &Object| pod.labels()["app"] == object.labels()["app"];
            let rolls = view
                .pods()
                .any(|x| is_sibling(x) && x.owner_name() != object.owner_name());
            states.extend(has_waited.then_some(State::DrainWaitedForASuccessorToBeReady));
            states.extend(rolls.then_some(State::EvictionInMidRollout));
        } else if write.kind == Kind::POD && write.is_gone {
            let is_closed = view.objects.node(node).is_some_and(|x| x.has_taint(CLOSED));
            let was_long = before["metadata"]["deletionGracePeriodSeconds"] == 60;
            states.extend((is_closed && was_long).then_some(State::DrainWaitedOutALongGrace));
        } else if write.kind == Kind::CLUSTER_AUTOSCALER && write.is_gone {
            states.push(State::ClusterAutoscalerDeleted);
        } else if &*write.author.name == "kube-controller-manager"
            && (before.replicas(), object.replicas()) == (2, 1)
        {
            states.push(State::HpaUndidASurge);
        } else if object.name() == "plimsoll-journal" && write.author.role == Role::Person {
            let journal = before["data"]["journal"].as_str().unwrap_or_default();
            let was_paused = journal.contains(r#""paused":true"#);
            states.extend(was_paused.then_some(State::JournalDamagedInAPause));
        }
        states
    }
}

/// The state that the reason why a node stays shows.
pub fn shown_by(reason: &Reason, view: View<'_>) -> Option<State> {
    if reason.names.contains_key("claim") {
        return Some(State::NodeKeptForAVolume);
    }
    let (namespace, name) = reason.names.get("pod")?.split_once('/')?;
    let pod = view.objects.get(&Kind::POD, namespace, name)?;
    if pod.is_deleting() {
        return Some(State::TerminatingPodKeptAnUnreachableNode);
    }
    let job = view.objects.get(&Kind::JOB, namespace, pod.owner_name())?;
    let is_last = job["spec"]["backoffLimit"] == job["status"]["failed"].as_u64().unwrap_or(0);
    (is_last && reason.message.contains("Job")).then_some(State::JobAtItsLastTryKeptItsNode)
}
