//! Which machines go.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde_json::Value;

use super::{Judge, Promise, Subject, horizon};
use crate::{Kind, Object, Role, Write, object::text, view::REMOVAL_TAINT};

/// The longest that a machine controller takes to act on a resize.
pub(super) const CONTROLLER_LAG: Duration = Duration::from_secs(10);
/// How long past its grace period a pod is still waited for.
const OVERDUE: Duration = Duration::from_secs(30);
const DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

#[derive(Default)]
pub(super) struct RemovalLog {
    /// The horizon of the write that marked each Machine, by UID.
    marked: BTreeMap<String, Duration>,
    /// The autoscaler's last decrement of each group.
    shrunk: BTreeMap<String, Decrement>,
}

#[derive(Clone, Copy)]
struct Decrement {
    at: Duration,
    sent_at: Duration,
    horizon: Duration,
    was_above_max: bool,
}

impl Judge {
    pub(super) fn check_removal(&mut self, write: &Write) {
        let (object, is_machine) = (&write.object, self.flavor.is_machine(&write.kind));
        let (kind, name) = (&write.kind.name, object.name());
        match write.author.role {
            Role::Controller if is_machine && write.starts_deletion() => self.check_victim(write),
            Role::Autoscaler if write.is_eviction => {}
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
        self.check_pool(write, since);
        let from = write.before.as_ref().map_or(0, Object::replicas);
        let was_above_max = (self.views_since(since))
            .filter_map(|view| view.bounds(view.group(name)?))
            .any(|(_, max)| from > max);
        let decrement = Decrement {
            at: write.at,
            sent_at: write.author.sent_at,
            horizon: since,
            was_above_max,
        };
        self.removal.shrunk.insert(name.into(), decrement);
    }

    fn check_victim(&mut self, write: &Write) {
        let machine = &write.object;
        let Some(group) = self.view().group_of(machine).map(Object::name) else {
            return;
        };
        let Some(decrement) = (self.removal.shrunk.get(group).copied()).filter(|x| {
            write.at - x.at <= CONTROLLER_LAG && !self.is_meddled_with(group, x.horizon)
        }) else {
            return;
        };
        self.check_data(machine, decrement.horizon);
        if let Some((promise, fault)) = self.fault_in_taking(machine, decrement) {
            self.report(promise, format!("{} was deleted {fault}", machine.name()));
        }
    }

    fn fault_in_taking(&self, machine: &Object, decrement: Decrement) -> Option<(Promise, String)> {
        let wrong = |fault: &str| Some((Promise::RightMachine, fault.into()));
        let Some(node) = self.view().node_of(machine) else {
            let is_spare = self.is_useless(machine)
                || decrement.was_above_max
                || self.replacements.gave_up(self.view(), machine);
            return wrong("while still booting").filter(|_| !is_spare);
        };
        if self.is_touched(Subject::Node(node.name().into()), decrement.horizon) {
            return None;
        }
        let is_forced = self.was_forced(node, decrement.horizon);
        if node.asks_for_peace() && machine.phase() != "Failed" && !is_forced {
            return Some((
                Promise::WorkloadsStayUp,
                "though its node says do-not-disrupt".into(),
            ));
        }
        let is_past =
            |pod: &Object, time| self.is_older(&pod["metadata"]["deletionTimestamp"], time);
        // No write keeps off a pod that tolerates every taint, and a decrement cannot be called back.
        let came_too_late = |pod: &Object| {
            node.has_taint(REMOVAL_TAINT) && self.was_bound_since(pod, decrement.sent_at)
        };
        let is_awaited = |pod: &&Object| {
            !(pod.is_finished()
                || pod.is_node_agent()
                || is_past(pod, OVERDUE)
                || came_too_late(pod))
        };
        match self.view().pods_on(node.name()).find(is_awaited) {
            _ if self.is_useless(machine) => None,
            Some(pod) if pod.is_deleting() && !is_past(pod, Duration::ZERO) => {
                let fault = format!("within the grace period of pod {}", pod.name());
                Some((Promise::WorkloadsStayUp, fault))
            }
            Some(pod) => wrong(&format!("with pod {} on it", pod.name())),
            None if !node.has_taint(REMOVAL_TAINT) => wrong("while open to new pods"),
            None if is_forced => None,
            None if node.annotation(DISABLED) == Some("true") => wrong("though protected"),
            None => None,
        }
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
}
