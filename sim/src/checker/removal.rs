//! Which machines go, and which pods are evicted.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde_json::Value;

use super::{Judge, Promise, Subject, horizon};
use crate::{
    Kind, Object, Role, Write,
    object::{items, text},
    selector::selects,
    view::REMOVAL_TAINT,
};

/// The longest that a machine controller takes to act on a resize.
pub(super) const CONTROLLER_LAG: Duration = Duration::from_secs(10);
/// How long past its grace period a pod is still waited for.
const OVERDUE: Duration = Duration::from_secs(30);
const ANNOTATIONS: &str = "cluster-autoscaler.kubernetes.io";

#[derive(Default)]
pub(super) struct RemovalLog {
    /// The horizon of the write that marked each Machine, by UID.
    marked: BTreeMap<String, Duration>,
    /// The autoscaler's last decrement of each group.
    shrunk: BTreeMap<String, Decrement>,
}

struct Decrement {
    at: Duration,
    horizon: Duration,
    was_above_max: bool,
}

impl Judge {
    pub(super) fn check_removal(&mut self, write: &Write) {
        let (object, is_machine) = (&write.object, self.flavor.is_machine(&write.kind));
        let (kind, name) = (&write.kind.name, object.name());
        match write.author.role {
            Role::Controller if is_machine && write.starts_deletion() => self.check_victim(write),
            Role::Autoscaler if write.is_eviction => self.check_eviction(write),
            Role::Autoscaler
                if write.starts_deletion()
                    && (is_machine || [Kind::NODE, Kind::POD].contains(&write.kind)) =>
            {
                self.report(
                    Promise::RightMachine,
                    format!("{kind} {name} was deleted directly"),
                );
            }
            Role::Autoscaler if is_machine && self.flavor.is_marked(object) => {
                self.removal
                    .marked
                    .insert(object.uid().into(), horizon(write));
            }
            Role::Autoscaler if is_machine => drop(self.removal.marked.remove(object.uid())),
            Role::Autoscaler if self.resize(write).is_some_and(|(from, to)| to < from) => {
                self.check_decrement(write)
            }
            _ => {}
        }
    }

    /// The last look before a decrement comes just before the marks.
    pub(super) fn removal_horizon(&self, write: &Write) -> Duration {
        let members = self.view().members(write.object.name());
        let staying = members.iter().filter(|machine| !machine.is_deleting());
        staying
            .filter_map(|machine| self.removal.marked.get(machine.uid()).copied())
            .fold(horizon(write), Duration::min)
    }

    fn is_meddled_with(&self, group: &str, since: Duration) -> bool {
        self.is_touched(Subject::Group(group.into()), since)
            || self.is_touched(
                Subject::Shrink(group.into()),
                self.clock.elapsed().saturating_sub(CONTROLLER_LAG),
            )
    }

    /// A decrement that is applied twice leaves more Machines to go than were chosen.
    fn check_decrement(&mut self, write: &Write) {
        let (name, since) = (write.object.name(), self.removal_horizon(write));
        let members = self.view().members(name);
        let is_wanted = |machine: &&&Object| {
            !machine.is_deleting() && !self.flavor.is_marked(machine) && !self.is_useless(machine)
        };
        let (wanted, replicas) = (
            members.iter().filter(is_wanted).count(),
            write.object.replicas(),
        );
        if wanted > replicas && !self.is_meddled_with(name, since) {
            self.report(Promise::Once, format!("{name} went down to {replicas}, but {wanted} of its Machines were not chosen to go"));
        }
        let from = write.before.as_ref().map_or(0, Object::replicas);
        let was_above_max = (self.views_since(since))
            .filter_map(|view| view.bounds(view.group(name)?))
            .any(|(_, max)| from > max);
        let decrement = Decrement {
            at: write.at,
            horizon: since,
            was_above_max,
        };
        self.removal.shrunk.insert(name.into(), decrement);
    }

    fn check_victim(&mut self, write: &Write) {
        let (view, machine) = (self.view(), &write.object);
        let Some(group) = view.group_of(machine).map(Object::name) else {
            return;
        };
        let Some(decrement) =
            (self.removal.shrunk.get(group)).filter(|x| write.at - x.at <= CONTROLLER_LAG)
        else {
            return;
        };
        if self.is_useless(machine) || self.is_meddled_with(group, decrement.horizon) {
            return;
        }
        let Some(node) = view.node_of(machine) else {
            if !decrement.was_above_max {
                let message = format!("{} was deleted while still booting", machine.name());
                self.report(Promise::RightMachine, message);
            }
            return;
        };
        if self.is_touched(Subject::Node(node.name().into()), decrement.horizon) {
            return;
        }
        let is_awaited = |pod: &&Object| {
            !pod.is_finished()
                && !pod.is_node_agent()
                && !self.is_older(&pod["metadata"]["deletionTimestamp"], OVERDUE)
        };
        let fault = match view.pods_on(node.name()).find(is_awaited) {
            Some(pod) => format!("with pod {} on it", pod.name()),
            None if !node.has_taint(REMOVAL_TAINT) => "while open to new pods".into(),
            None if node.annotation(&format!("{ANNOTATIONS}/scale-down-disabled"))
                == Some("true") =>
            {
                "though protected".into()
            }
            None => return,
        };
        self.report(
            Promise::RightMachine,
            format!("{} was deleted {fault}", machine.name()),
        );
    }

    /// Whether a Machine is overdue, has lost its node, or is dead.
    pub(super) fn is_useless(&self, machine: &Object) -> bool {
        let is_dead = |node: &Object| {
            let since = node
                .condition("Ready")
                .map_or(&Value::Null, |ready| &ready["lastTransitionTime"]);
            !node.is_ready()
                && self.is_older(since, self.rules.unready_time_of(self.view(), machine))
        };
        let has_failed = |node: &Object| machine.phase() == "Failed" && !node.is_ready();
        match self.view().node_of(machine) {
            Some(node) => has_failed(node) || is_dead(node),
            None => !self.is_booting(machine),
        }
    }

    pub(super) fn is_older(&self, stamp: &Value, age: Duration) -> bool {
        let due = text(stamp)
            .parse::<Timestamp>()
            .and_then(|time| time.checked_add(age));
        due.is_ok_and(|due| due <= self.clock.now())
    }

    /// The server refuses an eviction that would break a budget, so budgets need no check here.
    fn check_eviction(&mut self, write: &Write) {
        let pod = &write.object;
        if !write.starts_deletion()
            || self.is_touched(Subject::Pod(pod.uid().into()), horizon(write))
        {
            return;
        }
        if let Some(protection) = self.protection(pod, horizon(write)) {
            self.report(
                Promise::RightMachine,
                format!("pod {} was evicted, though {protection}", pod.name()),
            );
        }
    }

    fn is_protected_system_pod(&self, pod: &Object) -> bool {
        let is_young = |age| !self.is_older(&pod["metadata"]["creationTimestamp"], age);
        let covers_it = |budget: &Object| {
            budget.namespace() == pod.namespace()
                && selects(&budget["spec"]["selector"], pod.labels())
        };
        pod.namespace() == "kube-system"
            && self.rules.protects_system_pods_for.is_some_and(is_young)
            && !self.objects.all(&Kind::BUDGET).any(covers_it)
    }

    fn protection(&self, pod: &Object, since: Duration) -> Option<&'static str> {
        let exempt = pod
            .annotation(&format!("{ANNOTATIONS}/safe-to-evict-local-volumes"))
            .unwrap_or_default();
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
        let is_expendable = self
            .views_since(since)
            .any(|view| self.rules.is_expendable(view, pod));
        match pod.annotation(&format!("{ANNOTATIONS}/safe-to-evict")) {
            _ if pod.is_node_agent() || pod.is_finished() => None,
            Some("true") => None,
            Some("on-completion") => Some("it must run to its end"),
            Some("false") => Some("it is not safe to evict"),
            _ if is_expendable => None,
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
