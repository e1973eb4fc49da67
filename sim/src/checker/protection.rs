//! Which pods may not be evicted, and which nodes may not be emptied.

use std::time::Duration;

use serde_json::Value;

use super::{Judge, Promise, Subject, horizon};
use crate::{
    Kind, Object, Write,
    manifest::{DO_NOT_DISRUPT, SAFE_TO_EVICT},
    object::items,
    selector::selects,
};

const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

impl Object {
    /// Of a pod or a node.
    pub(super) fn asks_for_peace(&self) -> bool {
        self.annotation(DO_NOT_DISRUPT) == Some("true")
    }
}

impl Judge {
    /// The server refuses an eviction that would break a budget, so budgets need no check here.
    pub(super) fn check_protection(&mut self, eviction: &Write) {
        let (pod, since) = (&eviction.object, horizon(eviction));
        if pod.is_node_agent()
            || self.was_forced_out(pod, since)
            || self.is_touched(Subject::Pod(pod.uid().into()), since)
        {
            return;
        }
        let is_closed_to_us = |node: &Object| {
            node.asks_for_peace()
                && !self.has_failed_host(pod)
                && !self.is_touched(Subject::Node(node.name().into()), since)
        };
        let (promise, protection) = match self.protection(pod, since) {
            Some(why) if pod.asks_for_peace() => (Promise::WorkloadsStayUp, why),
            Some(why) => (Promise::RightMachine, why),
            None if self.host_of(pod).is_some_and(is_closed_to_us) => {
                (Promise::WorkloadsStayUp, "its node says do-not-disrupt")
            }
            None => return,
        };
        let message = format!("pod {} was evicted, though {protection}", pod.name());
        self.report(promise, message);
    }

    pub(super) fn budgets_of<'a>(&'a self, pod: &'a Object) -> impl Iterator<Item = &'a Object> {
        self.objects.all(&Kind::BUDGET).filter(|budget| {
            budget.namespace() == pod.namespace()
                && selects(&budget["spec"]["selector"], pod.labels())
        })
    }

    pub(super) fn is_expendable(&self, pod: &Object, since: Duration) -> bool {
        (self.views_since(since)).any(|view| self.rules.is_expendable(view, pod))
    }

    fn is_protected_system_pod(&self, pod: &Object) -> bool {
        let is_young = |age| !self.is_older(&pod["metadata"]["creationTimestamp"], age);
        pod.namespace() == "kube-system"
            && self.rules.protects_system_pods_for.is_some_and(is_young)
            && self.budgets_of(pod).next().is_none()
    }

    /// Why the pod keeps its node, by all the settings that have held since a time.
    pub(super) fn protection(&self, pod: &Object, since: Duration) -> Option<&'static str> {
        let exempt = pod.annotation(SAFE_VOLUMES).unwrap_or_default();
        let is_local = |volume: &Value| {
            let on_disk =
                volume["emptyDir"].is_object() && volume["emptyDir"]["medium"] != "Memory";
            (on_disk || volume["hostPath"].is_object())
                && !exempt.split(',').any(|name| volume["name"] == name)
        };
        let is_standard = matches!(
            pod.owner_kind(),
            "ReplicaSet" | "ReplicationController" | "StatefulSet" | "Job"
        );
        let protects_storage = self
            .views_since(since)
            .all(|view| self.rules.protects_local_storage(view));
        match pod.annotation(SAFE_TO_EVICT) {
            _ if pod.is_node_agent() || pod.is_finished() => None,
            _ if pod.asks_for_peace() => Some("it says do-not-disrupt"),
            Some("true") => None,
            Some("on-completion") => Some("it must run to its end"),
            Some("false") => Some("it is not safe to evict"),
            _ if self.is_expendable(pod, since) => None,
            _ if pod.owner_kind().is_empty() => Some("it has no controller"),
            _ if !is_standard && self.rules.protects_custom_controllers => {
                Some("it has a custom controller")
            }
            _ if self.is_protected_system_pod(pod) => Some("it is a system pod with no budget"),
            _ if protects_storage && items(&pod["spec"]["volumes"]).iter().any(is_local) => {
                Some("it has local storage")
            }
            _ => None,
        }
    }
}
