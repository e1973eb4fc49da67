//! A pod that a healthy group could serve does not wait for one that cannot.

use std::time::Duration;

use super::{Judge, Promise, replicas::workload_of};
use crate::{
    Object, Objects,
    control::filters::{Host, Need, feasible},
    control::scheduler::hosts,
    manifest::{self, ARCHITECTURE},
};

impl Judge {
    pub(super) fn require_service(
        &mut self,
        healthy: &[&str],
        calm_since: Duration,
        within: Duration,
    ) {
        if self.clock.elapsed() < calm_since + within {
            return;
        }
        let is_overdue = |pod: &&Object| {
            !self.is_greedy(pod) && self.is_older(&pod["metadata"]["creationTimestamp"], within)
        };
        let overdue: Vec<&Object> = self.view().pending_pods().filter(is_overdue).collect();
        let unserved = overdue.into_iter().find_map(|pod| {
            let group = healthy.iter().find(|group| self.could_serve(group, pod))?;
            Some(format!(
                "pod {} has waited {within:?}, though {group} could serve it",
                pod.name()
            ))
        });
        if let Some(message) = unserved {
            let promise = match self.greedy {
                Some(_) => Promise::TenantsApart,
                None => Promise::Rest,
            };
            self.report(promise, message);
        }
    }

    /// Whether the group may grow, and its next node would take the pod beside the node agents.
    pub(super) fn could_serve(&self, name: &str, pod: &Object) -> bool {
        let view = self.view();
        let (Some(group), Some(shape)) = (view.group(name), self.rules.shapes.get(name)) else {
            return false;
        };
        let may_grow = view
            .bounds(group)
            .is_some_and(|(_, max)| group.replicas() < max);
        // What one new node does to a spread depends on the other groups.
        if !may_grow
            || !self.has_room_for_one(name)
            || self.rules.is_expendable(view, pod)
            || !pod["spec"]["topologySpreadConstraints"].is_null()
            // The autoscaler may not know a group's devices, and buys nothing for a request's pods.
            || !pod["spec"]["resourceClaims"].is_null()
            || pod.annotation(manifest::CONSUMES).is_some()
        {
            return false;
        }
        let node = Object::from(manifest::node("next", shape));
        if self.has_siblings_only_on_others(pod, &node) {
            return false;
        }
        let mut host = Host::new(&node, &Objects::default());
        let mut agents: Vec<&Object> = view.pods().filter(|pod| pod.is_node_agent()).collect();
        agents.sort_by_key(|agent| agent.owner_name());
        agents.dedup_by_key(|agent| agent.owner_name());
        for agent in agents {
            host.add(agent);
        }
        // The other nodes have the pods that this one must be near, or apart from.
        let hosts = Vec::from_iter([host].into_iter().chain(hosts(&self.objects)));
        !pod.is_node_agent() && feasible(&self.objects, &hosts, pod, &Need::of(pod)).contains(&0)
    }

    /// A pod that names no architecture is bought that of its running siblings. One that is being
    /// deleted does not run, however long it lingers.
    fn has_siblings_only_on_others(&self, pod: &Object, node: &Object) -> bool {
        let workload = |pod: &Object| workload_of(&self.objects, pod).map(Object::uid);
        let own = workload(pod);
        let is_sibling = |x: &&Object| own.is_some() && !x.is_deleting() && workload(x) == own;
        let siblings = self.view().pods().filter(is_sibling);
        let mut hosts = siblings.filter_map(|x| self.host_of(x)).peekable();
        pod["spec"]["nodeSelector"][ARCHITECTURE].is_null()
            && hosts.peek().is_some()
            && hosts.all(|x| x.labels()[ARCHITECTURE] != node.labels()[ARCHITECTURE])
    }
}
