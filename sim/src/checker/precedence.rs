//! Pods and requests come before buffers: an empty node that only a buffer keeps yields its place
//! under a limit.

use serde_json::json;

use super::{Judge, Promise, moves::is_waiting};
use crate::{
    Kind, Object,
    object::{items, merged, text},
};

impl Judge {
    pub(super) fn require_buffers_to_yield(&mut self, kept: &[&str], healthy: &[&str]) {
        let view = self.view();
        let requests = view.objects.all(&Kind::REQUEST).filter(|x| is_waiting(x));
        let waiting = (view.pending_pods().map(|pod| (pod.clone(), pod.clone())))
            .chain(requests.filter_map(|x| Some((x.clone(), self.only_pod_of(x)?))));
        let waiting = Vec::from_iter(waiting.filter(|(x, _)| !self.is_greedy(x)));
        let is_served = |judge: &Self, pod| healthy.iter().any(|x| judge.could_serve(x, pod));
        for (subject, pod) in &waiting {
            if is_served(self, pod) {
                continue;
            }
            let real = self.objects.clone();
            kept.iter().for_each(|node| self.take_away_if_empty(node));
            let is_starved = is_served(self, pod);
            self.objects = real;
            if is_starved {
                let (kind, name) = (subject.kind_name(), subject.name());
                let message = format!("{kind} {name} waits at a limit that a buffer's nodes fill");
                self.report(Promise::Rest, message);
            }
        }
    }

    /// `None` for a request of several pods, whose packing the checker does not judge.
    fn only_pod_of(&self, request: &Object) -> Option<Object> {
        let [set] = items(&request["spec"]["podSets"]) else {
            return None;
        };
        let pod = self.pod_from(request.namespace(), text(&set["podTemplateRef"]["name"]));
        pod.filter(|_| set["count"] == 1)
    }

    /// On paper only, and not below the group's minimum.
    fn take_away_if_empty(&mut self, node: &str) {
        let view = self.view();
        let machine = view.all_machines().find(|x| x.node_name() == Some(node));
        let Some((machine, group)) = machine.and_then(|x| Some((x, view.group_of(x)?))) else {
            return;
        };
        let may_shrink = view.bounds(group).is_some_and(|x| x.0 < group.replicas());
        if !may_shrink || !view.workload_on(machine).is_empty() {
            return;
        }
        let fewer = json!({"spec": {"replicas": group.replicas() - 1}});
        let smaller = Object::from(merged(group.to_value(), &fewer));
        let gone = Vec::from_iter(view.node_of(machine).into_iter().chain([machine]).cloned());
        self.objects.insert(&smaller.kind(), smaller);
        for object in gone {
            self.objects.remove(&object.kind(), &object);
        }
    }
}
