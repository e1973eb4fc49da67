//! A move ends, moves each pod once, waits for its new nodes, and leaves the bill no higher.
//!
//! A fault, or a person's edit, can spoil any move. So these rules are judged only in a calm: from
//! the later of [`Checker::note_calm`](super::Checker::note_calm) and the last such edit.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Judge, PIPELINE, Promise, replacement::price_of};
use crate::{Kind, Object, Role, Write, resources::GPU};

/// A node may be tried for each of the ways in which it can go: idle, dear or old.
const MOST_TRIES: usize = 3;

/// What has happened since the cluster was last disturbed.
pub(super) struct Calm {
    since: Duration,
    /// By node: the tries to remove it that have cost a purchase or an eviction.
    tries: BTreeMap<String, BTreeSet<String>>,
    /// By the name of a controller: the try that last evicted one of its pods.
    evictors: BTreeMap<String, String>,
    /// By the UID of a pod: the try whose eviction it was made after.
    successors: BTreeMap<String, String>,
    /// By node: when it was last closed.
    closings: BTreeMap<String, Duration>,
    /// The hourly bill before the first move for a saving that began with nothing else to buy.
    bill: Option<f64>,
}

impl Calm {
    pub fn starting_at(since: Duration) -> Self {
        Self {
            since,
            tries: BTreeMap::new(),
            evictors: BTreeMap::new(),
            successors: BTreeMap::new(),
            closings: BTreeMap::new(),
            bill: None,
        }
    }
}

impl Judge {
    pub(super) fn check_moves(&mut self, write: &Write) {
        let (Some(calm), object) = (&mut self.calm, &write.object) else {
            return;
        };
        if write.author.role == Role::Person {
            *calm = Calm::starting_at(write.at);
        } else if write.closes_a_node() {
            calm.closings.insert(object.name().into(), write.at);
        } else if write.kind == Kind::POD && write.before.is_none() {
            let evictor = calm.evictors.get(object.owner_name()).cloned();
            (calm.successors).extend(evictor.map(|id| (object.uid().into(), id)));
        } else if write.is_eviction && write.starts_deletion() && !object.is_node_agent() {
            self.check_pod_moves_once(object);
        }
    }

    fn check_pod_moves_once(&mut self, pod: &Object) {
        let (Some(calm), Some(node)) = (&mut self.calm, pod.node_name()) else {
            return;
        };
        let id = match self.replacements.naming(node) {
            Some(id) => id.to_owned(),
            None => format!("{node} at {:?}", calm.closings.get(node)),
        };
        calm.evictors.insert(pod.owner_name().into(), id.clone());
        if calm.successors.get(pod.uid()) == Some(&id) {
            let message = format!("pod {} was moved twice to empty {node}", pod.name());
            self.report(Promise::Rest, message);
        }
        self.count_try(node, &id);
    }

    fn count_try(&mut self, node: &str, id: &str) {
        let Some(calm) = &mut self.calm else { return };
        let tries = calm.tries.entry(node.into()).or_default();
        if tries.insert(id.into()) && tries.len() == MOST_TRIES + 1 {
            let message =
                format!("{node} is tried over {MOST_TRIES} times, and nothing has changed");
            self.report(Promise::Rest, message);
        }
    }

    /// A replacement has entered the journal, and has bought nothing yet.
    pub(super) fn note_move(&mut self, id: &str, old: &[String], buys: bool, saves: bool) {
        for node in old.iter().filter(|_| buys) {
            self.count_try(node, id);
        }
        let bill = self.hourly_bill().filter(|_| saves && !self.may_buy_more());
        let now = self.clock.elapsed();
        if let Some(calm) = self.calm.as_mut().filter(|x| x.since + PIPELINE < now) {
            // A renewal or a drain may cost anything, so the count starts again after it.
            calm.bill = calm.bill.filter(|_| saves).or(bill);
        }
    }

    /// A replacement that began at `began` is given up, and has bought these Machines.
    pub(super) fn check_patience(&mut self, id: &str, began: Duration, bought: &[Object]) {
        let view = self.view();
        let is_undisturbed = self.calm.as_ref().is_some_and(|calm| calm.since < began)
            && self.replacements.last_binding < Some(began)
            && view.objects.count(&Kind::SCALING_POLICY) == 0
            && !self.may_buy_more();
        let starting = bought.iter().find(|machine| self.is_starting(machine));
        if let Some(name) = starting.filter(|_| is_undisturbed).map(Object::name) {
            let message = format!("replacement {id} was given up while {name} was starting");
            self.report(Promise::BuyFirst, message);
        }
    }

    /// Whether its node is Ready, but still has its startup taint or lacks its GPUs or devices.
    fn is_starting(&self, machine: &Object) -> bool {
        let view = self.view();
        let shape = (view.group_of(machine)).and_then(|x| self.rules.shapes.get(x.name()));
        let (Some(shape), Some(node)) = (shape, view.node_of(machine)) else {
            return false;
        };
        let mut slices = view.objects.all(&Kind::SLICE);
        let is_tainted = (shape.startup_taint.iter()).any(|(key, _)| node.has_taint(key));
        let lacks_gpus = shape.amount(GPU) > 0 && node["status"]["capacity"][GPU].is_null();
        let lacks_devices =
            !shape.devices.is_empty() && !slices.any(|x| x["spec"]["nodeName"] == node.name());
        node.is_ready() && (is_tainted || lacks_gpus || lacks_devices)
    }

    /// Whether something may be waiting for a node, or for the room under a limit that a move frees.
    fn may_buy_more(&self) -> bool {
        let view = self.view();
        let is_below_minimum =
            |x: &Object| view.bounds(x).is_some_and(|(min, _)| x.replicas() < min);
        let is_full = |x: &Object| {
            !self.has_room_for_one(x.name())
                || view.bounds(x).is_some_and(|(_, max)| x.replicas() >= max)
        };
        let mut policies = view.objects.all(&Kind::SCALING_POLICY);
        view.pending_pods().next().is_some()
            || view.objects.all(&Kind::REQUEST).any(is_waiting)
            || view.groups().any(is_below_minimum)
            || policies.any(|x| x["spec"]["schedules"].is_array())
            || view.objects.count(&Kind::BUFFER) > 0 && view.groups().any(is_full)
    }

    fn hourly_bill(&self) -> Option<f64> {
        let cost = |group: &Object| Some(price_of(group)? * group.replicas() as f64);
        self.view().groups().map(cost).sum()
    }

    pub(super) fn require_no_higher_bill(&mut self) {
        let before = self.calm.as_ref().and_then(|calm| calm.bill);
        if let Some((before, now)) = before.zip(self.hourly_bill())
            && now > before + 1e-6
        {
            let message = format!("moves for a saving took the hourly bill from {before} to {now}");
            self.report(Promise::BuyFirst, message);
        }
    }
}

/// Whether a ProvisioningRequest may still get nodes.
pub(super) fn is_waiting(request: &Object) -> bool {
    let class = request["spec"]["provisioningClassName"].as_str();
    class.is_some_and(|x| x.starts_with("best-effort-atomic"))
        && !request.holds("Provisioned")
        && !request.holds("Failed")
}
