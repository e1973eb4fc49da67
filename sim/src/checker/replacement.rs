//! A replacement buys first, and leaves the bill no higher. The journal tells which writes are its.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::Value;

use super::{Judge, Promise, Subject, horizon};
use crate::{
    Kind, Object, Role, View, Write,
    control::filters::{Host, Need},
    object::{items, text},
};

const PRICE: &str = "plimsoll.io/hourly-price";

#[derive(Default)]
pub(super) struct ReplacementLog {
    /// By id, also those that have ended.
    all: BTreeMap<String, Replacement>,
    /// When a pod was last bound, and when each node was last written to.
    pub last_binding: Option<Duration>,
    node_writes: BTreeMap<String, Duration>,
}

struct Replacement {
    /// The old Machines, whose nodes have the same names.
    machines: Vec<String>,
    /// Each group, its new nodes, and the time after which they are made.
    purchases: Vec<(String, usize, i64)>,
    /// The horizon of the write that began it.
    began: Duration,
    /// The UIDs of the Machines that it had bought, and that were empty, when it left the journal.
    left_empty: Vec<String>,
    /// Who last wrote it, and in which stage. `None` once it has left the journal.
    entry: Option<(Arc<str>, String)>,
    is_judged: bool,
    is_given_up: bool,
}

impl ReplacementLog {
    /// The id of the replacement in flight that is to empty the node.
    pub(super) fn naming(&self, node: &str) -> Option<&str> {
        let mut in_flight = self.all.iter().filter(|(_, x)| x.entry.is_some());
        let (id, _) = in_flight.find(|(_, x)| x.machines.iter().any(|name| name == node))?;
        Some(id)
    }

    /// Whether a replacement that has been given up had bought the Machine. It may be deleting.
    pub(super) fn gave_up(&self, view: View<'_>, machine: &Object) -> bool {
        let group = view.group_of(machine).map(Object::name);
        let made = machine.created().parse().map(Timestamp::as_millisecond);
        self.all.values().any(|x| match &x.entry {
            None => x.left_empty.iter().any(|uid| uid == machine.uid()),
            Some((_, stage)) => {
                let is_its = |(name, _, after): &(String, usize, i64)| {
                    group == Some(name) && made.as_ref().is_ok_and(|made| made > after)
                };
                stage.ends_with("RETURNING") && x.purchases.iter().any(is_its)
            }
        })
    }
}

impl Replacement {
    fn read(entry: &Value, began: Duration) -> Self {
        let name = |id: &Value| text(id).rsplit('/').next().unwrap_or_default().to_owned();
        let purchase = |x: &Value| {
            (
                name(&x[0]),
                x[1].as_u64().unwrap_or(0) as usize,
                x[2].as_i64().unwrap_or(0),
            )
        };
        Self {
            machines: items(&entry["machines"]).iter().map(name).collect(),
            purchases: items(&entry["purchases"]).iter().map(purchase).collect(),
            began,
            left_empty: Vec::new(),
            entry: None,
            is_judged: false,
            is_given_up: false,
        }
    }

    /// A purchase is its group's oldest newcomers. Any later one was bought for something else.
    fn bought<'a>(&self, view: View<'a>) -> impl Iterator<Item = &'a Object> {
        self.purchases
            .iter()
            .flat_map(move |(group, nodes, after)| {
                let mut machines = Vec::from_iter(newcomers(view, group, *after));
                machines.sort_by_key(|x| x.created());
                machines.into_iter().take(*nodes)
            })
    }

    fn empty_purchases(&self, view: View<'_>) -> Vec<String> {
        let empty = self.bought(view).filter(|x| view.workload_on(x).is_empty());
        empty.map(|x| x.uid().to_owned()).collect()
    }

    /// What it adds to the bill, if every group has a price.
    fn cost(&self, view: View<'_>) -> Option<f64> {
        let new = (self.purchases.iter())
            .map(|(group, nodes, _)| Some(price_of(view.group(group)?)? * *nodes as f64));
        let old = (self.machines.iter())
            .map(|name| Some(-price_of(view.group_of(machine(view, name)?)?)?));
        new.chain(old).sum()
    }
}

pub(super) fn price_of(group: &Object) -> Option<f64> {
    group.annotation(PRICE)?.trim().parse().ok()
}

fn machine<'a>(view: View<'a>, name: &str) -> Option<&'a Object> {
    view.all_machines()
        .find(|x| x.name() == name && !x.is_deleting())
}

fn newcomers<'a>(
    view: View<'a>,
    group: &str,
    after: i64,
) -> impl Iterator<Item = &'a Object> + use<'a> {
    let is_new = move |x: &&Object| {
        x.created()
            .parse()
            .is_ok_and(|x: Timestamp| x.as_millisecond() > after)
    };
    view.members(group)
        .into_iter()
        .filter(is_new)
        .filter(|x| !x.is_deleting())
}

impl Judge {
    pub(super) fn check_replacements(&mut self, write: &Write) {
        let (object, log) = (&write.object, &mut self.replacements);
        if write.kind == Kind::NODE {
            log.node_writes.insert(object.name().into(), write.at);
        } else if write.is_eviction
            && write.author.role == Role::Autoscaler
            && !object.is_node_agent()
        {
            self.check_first_eviction(write);
        } else if write.kind == Kind::POD
            && write.before.as_ref().and_then(Object::node_name) != object.node_name()
        {
            log.last_binding = Some(write.at);
        }
    }

    pub(super) fn note_replacements(&mut self, write: &Write, journal: &Value) {
        let view = View {
            flavor: self.flavor,
            objects: &self.objects,
        };
        for (id, replacement) in &mut self.replacements.all {
            let stays = (items(&journal["replacements"]).iter()).any(|x| text(&x["id"]) == id);
            if replacement.entry.take().is_some() && !stays {
                replacement.left_empty = replacement.empty_purchases(view);
            }
        }
        for entry in items(&journal["replacements"]) {
            let id = text(&entry["id"]).to_owned();
            let mut replacement = self.replacements.all.remove(&id).unwrap_or_else(|| {
                let new = Replacement::read(entry, horizon(write));
                let promises_a_saving = entry["hourlySavingMicros"].as_i64() > Some(0);
                if promises_a_saving && new.cost(self.view()).is_some_and(|cost| cost >= 0.0) {
                    self.report(
                        Promise::BuyFirst,
                        format!("replacement {id} does not lower the bill"),
                    );
                }
                self.note_move(
                    &id,
                    &new.machines,
                    !new.purchases.is_empty(),
                    promises_a_saving,
                );
                new
            });
            if text(&entry["stage"]).ends_with("RETURNING") && !replacement.is_given_up {
                replacement.is_given_up = true;
                let bought = Vec::from_iter(replacement.bought(self.view()).cloned());
                self.check_patience(&id, replacement.began, &bought);
            }
            replacement.entry =
                Some((Arc::clone(&write.author.name), text(&entry["stage"]).into()));
            self.replacements.all.insert(id, replacement);
        }
    }

    fn check_first_eviction(&mut self, write: &Write) {
        let (pod, node) = (&write.object, write.object.node_name().unwrap_or_default());
        let is_its = |x: &&mut Replacement| {
            let is_pursued = |(author, stage): &(Arc<str>, String)| {
                *author == write.author.name && !stage.ends_with("RETURNING")
            };
            x.entry.as_ref().is_some_and(is_pursued) && x.machines.iter().any(|x| x == node)
        };
        let Some(replacement) = self
            .replacements
            .all
            .values_mut()
            .find(is_its)
            .filter(|x| !x.is_judged)
        else {
            return;
        };
        replacement.is_judged = true;
        let (old, purchases, began) = (
            replacement.machines.clone(),
            replacement.purchases.clone(),
            replacement.began,
        );
        let (view, log, since) = (self.view(), &self.replacements, horizon(write));
        let late = purchases.iter().find(|(group, nodes, after)| {
            let ready = newcomers(view, group, *after)
                .filter(|x| view.node_of(x).is_some_and(Object::is_ready));
            ready.count() < *nodes && !self.is_touched(Subject::Capacity, began)
        });
        let is_news = log.last_binding >= Some(since)
            || (log.node_writes.iter()).any(|(node, at)| *at >= since && !old.contains(node));
        let fault = match late {
            Some((group, ..)) => format!("before the new nodes of {group} were ready"),
            // The second pod of a surge has taken the room already.
            None if !is_news
                && self.surged_at(pod).is_none()
                && !self.rules.is_expendable(view, pod)
                && !self.has_room_elsewhere(pod, &old) =>
            {
                "with no room for it".into()
            }
            None => return,
        };
        self.report(
            Promise::BuyFirst,
            format!("pod {} was evicted {fault}", pod.name()),
        );
    }

    /// At rest none is in flight, and none has left both its old nodes and an empty new one.
    pub(super) fn has_a_replacement_in_flight(&self) -> bool {
        self.replacements.all.values().any(|x| x.entry.is_some())
    }

    pub(super) fn require_replacements_ended(&mut self) {
        let view = self.view();
        let is_sound = |x: &&Object| {
            !self.flavor.is_marked(x)
                && view.node_of(x).is_some_and(Object::is_ready)
                && x.phase() == "Running"
        };
        let fault = |(id, replacement): (&String, &Replacement)| {
            if replacement.entry.is_some() {
                return Some(format!("replacement {id} is still in flight"));
            }
            let is_undone = replacement
                .machines
                .iter()
                .all(|name| machine(view, name).is_some());
            let is_ours_alone = !self.is_touched(Subject::Capacity, replacement.began)
                && !self.rules.has_minimum(view);
            let mut purchases = replacement
                .purchases
                .iter()
                .filter(|_| is_undone && is_ours_alone);
            purchases.find_map(|(name, _, after)| {
                let group = view.group(name)?;
                let may_shrink = view.bounds(group)?.0 < group.replicas()
                    && view.members(name).iter().all(is_sound);
                let empty = newcomers(view, name, *after)
                    .filter(|x| replacement.left_empty.iter().any(|uid| uid == x.uid()))
                    .filter(|x| !view.node_of(x).is_some_and(|x| self.may_be_booked(x)))
                    .find(|x| may_shrink && view.workload_on(x).is_empty())?;
                Some(format!(
                    "replacement {id} did not give back {}",
                    empty.name()
                ))
            })
        };
        if let Some(message) = self.replacements.all.iter().find_map(fault) {
            self.report(Promise::BuyFirst, message);
        }
    }

    /// Expendable pods yield to one that may preempt them.
    fn has_room_elsewhere(&self, pod: &Object, old: &[String]) -> bool {
        let (view, need) = (self.view(), Need::of(pod));
        let preempts = pod["spec"]["preemptionPolicy"] != "Never";
        let yields = |x: &&Object| preempts && self.rules.is_expendable(view, x);
        let mut others = view
            .nodes()
            .filter(|node| old.iter().all(|name| name != node.name()));
        others.any(|node| {
            let mut host = Host::new(node, view.objects);
            for victim in host.pods.iter().filter(yields) {
                host.free.add(victim.requests(), 1);
            }
            host.takes(&need)
        })
    }
}
