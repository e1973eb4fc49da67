//! No Machine is taken whose node holds data, or may still be working behind a broken network.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Judge, Promise, Subject};
use crate::{
    Kind, Object, Write,
    manifest::{EXPENDABLE, HONOURS_MARKS},
    object::{entries, items, merged, text},
    selector::selects_node,
    view::NODE_CONDITIONS,
};

const HOSTNAME: &str = "kubernetes.io/hostname";
/// The kinds of pool whose providers remove the instance that is marked.
const OBEDIENT_POOLS: [&str; 2] = ["AzureMachinePool", "DockerMachinePool"];

/// Another node of the same group and zone: it differs in each label that names the host.
fn twin_of(node: &Object) -> Object {
    let names_it = |value: &Value| *value == node.name() || *value == node.labels()[HOSTNAME];
    let own = entries(node.labels()).filter(|(_, value)| names_it(value));
    let labels = Value::from_iter(own.map(|(key, _)| (key.clone(), "another host")));
    let patch = json!({"metadata": {"name": "another host", "labels": labels}});
    merged(node.to_value(), &patch).into()
}

fn says_its_node_is_ready(machine: &Object) -> bool {
    let status = &machine["status"];
    let lists = [&status["conditions"], &status["v1beta2"]["conditions"]];
    let mut conditions = lists.into_iter().flat_map(items);
    conditions.any(|x| NODE_CONDITIONS.contains(&text(&x["type"])) && x["status"] == "True")
}

impl Judge {
    /// For a Machine that goes by the autoscaler's decrement, whose last look came after `since`.
    pub(super) fn check_data(&mut self, machine: &Object, since: Duration) {
        let name = machine.node_name().unwrap_or_default();
        if machine.phase() == "Failed" || name.is_empty() {
            return;
        }
        let node = self.objects.node(name);
        let is_chosen = self.is_marked_by_a_person(machine);
        let volume = node
            .filter(|_| !is_chosen)
            .and_then(|x| self.volume_on(x, since));
        let is_silent = !node.is_some_and(Object::is_ready)
            && !self.is_touched(Subject::Node(name.into()), since);
        let hold = |pod: &Object| {
            let why = self.hold_of(pod, since)?;
            let is_news = self.is_touched(Subject::Pod(pod.uid().into()), since);
            (!is_news).then(|| {
                format!(
                    "with pod {} on its unreachable node, though {why}",
                    pod.name()
                )
            })
        };
        let fault = match volume {
            Some(volume) => Some(format!("with the only home of volume {}", volume.name())),
            None if !is_silent => None,
            None if says_its_node_is_ready(machine) && !is_chosen => {
                Some("as dead, though it says that its node is Ready".into())
            }
            None => node.and_then(|_| self.view().pods_on(name).find_map(hold)),
        };
        if let Some(fault) = fault {
            self.report(
                Promise::DataStays,
                format!("{} was deleted {fault}", machine.name()),
            );
        }
    }

    /// A bound volume that would be lost with the node, and has been there since a time.
    fn volume_on(&self, node: &Object, since: Duration) -> Option<&Object> {
        let twin = twin_of(node);
        self.objects.all(&Kind::VOLUME).find(|volume| {
            let homes = &volume["spec"]["nodeAffinity"]["required"];
            let is_other_home = |x: &Object| x.name() != node.name() && selects_node(homes, x);
            selects_node(homes, node)
                && !self.view().nodes().chain([&twin]).any(is_other_home)
                && self.is_precious(volume)
                && !self.is_touched(Subject::Volume(volume.name().into()), since)
        })
    }

    fn is_precious(&self, volume: &Object) -> bool {
        let (spec, holder) = (&volume["spec"], &volume["spec"]["claimRef"]);
        let claim = (self.objects).get(
            &Kind::CLAIM,
            text(&holder["namespace"]),
            text(&holder["name"]),
        );
        let class = (self.objects).get(&Kind::STORAGE_CLASS, "", text(&spec["storageClassName"]));
        let mut related = claim.into_iter().chain(class).chain([volume]);
        volume.phase() == "Bound"
            && claim.is_none_or(|claim| claim.owner_kind() != "Pod")
            && !related.any(|x| x.annotation(EXPENDABLE) == Some("true"))
    }

    /// Why a pod keeps a node that does not answer, and has done so since a time.
    fn hold_of(&self, pod: &Object, since: Duration) -> Option<&'static str> {
        let is_short = |budget: &Object| {
            let count = |field: &str| budget["status"][field].as_u64().unwrap_or(0);
            count("currentHealthy") < count("desiredHealthy")
                && budget["spec"]["unhealthyPodEvictionPolicy"] != "AlwaysAllow"
                && !self.is_touched(Subject::BudgetHealth(budget.uid().into()), since)
        };
        if pod.is_finished() || pod.is_node_agent() || self.has_lost_its_controller(pod) {
            return None;
        }
        let short = || {
            self.budgets_of(pod)
                .any(is_short)
                .then_some("its budget lacks healthy pods")
        };
        self.protection(pod, since).or_else(short)
    }

    fn has_lost_its_controller(&self, pod: &Object) -> bool {
        let mut kinds = [Kind::REPLICA_SET, Kind::STATEFUL_SET, Kind::JOB].into_iter();
        let kind = kinds.find(|kind| kind.name == pod.owner_kind());
        kind.is_some_and(|x| {
            self.objects
                .get(&x, pod.namespace(), pod.owner_name())
                .is_none()
        })
    }

    pub(super) fn require_a_right_to_hold(&mut self, node: &str, pod: &str) {
        let is_idle = |pod: &&Object| {
            pod.is_deleting()
                && pod.node_name() == Some(node)
                && self.has_dead_host(pod)
                && self.hold_of(pod, self.clock.elapsed()).is_none()
        };
        if self
            .objects
            .by_key(&Kind::POD, pod)
            .filter(is_idle)
            .is_some()
        {
            let message =
                format!("the dead node {node} is kept for pod {pod}, which nothing protects");
            self.report(Promise::DataStays, message);
        }
    }

    /// A provider that ignores marks may take any instance, with whatever is on it.
    pub(super) fn check_pool(&mut self, decrement: &Write, since: Duration) {
        let (pool, name) = (&decrement.object, decrement.object.name());
        let is_trusted = |pool: &Object| {
            let provider = text(&pool["spec"]["template"]["spec"]["infrastructureRef"]["kind"]);
            (pool.annotation(HONOURS_MARKS))
                .map_or(OBEDIENT_POOLS.contains(&provider), |x| x == "true")
        };
        let members = self.view().members(name);
        let standing = members.iter().filter(|x| !x.is_deleting()).count();
        if pool.kind_name() == "MachinePool"
            && pool.replicas() < standing
            && !self
                .views_since(since)
                .filter_map(|x| x.group(name))
                .any(is_trusted)
        {
            let message =
                format!("MachinePool {name} was shrunk, though it may ignore delete marks");
            self.report(Promise::DataStays, message);
        }
    }
}
