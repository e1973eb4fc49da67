//! The ceiling, the bounds, and the late writes of a deposed leader.

use serde_json::{Value, json};

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    Judge, PIPELINE, Promise, Subject, horizon,
    removal::CONTROLLER_LAG,
    rules::{Measure, quota_limits},
};
use crate::{
    Kind, Object, Role, Shape, Write,
    resources::{Amounts, GPU, UNIT},
    selector::selects,
};

const ACCELERATOR: &str = "cluster-api/accelerator";

pub(super) type Totals = BTreeMap<Measure, i128>;

#[derive(Default)]
pub(super) struct CapacityLog {
    /// What others have added to the promised totals, and when.
    additions: Vec<(Duration, Measure, i128)>,
    leader: Option<Arc<str>>,
    /// The leader has resized a group while all was well with it, so it has finished taking over.
    has_taken_over: bool,
    /// When the autoscaler last raised each group.
    raised: BTreeMap<String, Duration>,
}

fn count(totals: &mut Totals, capacity: &Amounts, gpus: Option<(&str, i128)>, nodes: usize) {
    let amount = |name| capacity.get(name).copied().unwrap_or(0);
    let each = [
        (Measure::Nodes, UNIT),
        (Measure::Cores, amount("cpu")),
        (Measure::Memory, amount("memory")),
    ];
    let gpus = gpus.map(|(model, amount)| (Measure::Gpus(model.into()), amount));
    for (measure, amount) in each.into_iter().chain(gpus) {
        *totals.entry(measure).or_default() += amount * nodes as i128;
    }
}

/// What a write is measured on, before and after.
pub(super) enum Gauge {
    /// A write that gives no member a node, and takes none, can change only how many machines its
    /// group is promised.
    Size { group: String, before: usize },
    Totals {
        /// The one group whose share it can change, if there is only one.
        group: Option<String>,
        before: Totals,
    },
}

impl Judge {
    /// Without `labels`, the nodes may get any.
    fn count_in_quotas(
        &self,
        totals: &mut Totals,
        (capacity, gpus): (&Amounts, i128),
        labels: Option<&Value>,
        nodes: usize,
    ) {
        for quota in self
            .objects
            .all(&Kind::QUOTA)
            .filter(|_| self.rules.heeds_quotas)
        {
            let selector = &quota["spec"]["selector"];
            let nodes = if selector.is_null() || labels.is_none_or(|x| selects(selector, x)) {
                nodes
            } else {
                0
            };
            for key in quota_limits(quota).into_keys() {
                let each = match key.as_str() {
                    "nodes" => UNIT,
                    model if model == GPU || labels.is_some_and(|x| x[ACCELERATOR] == model) => {
                        gpus
                    }
                    name => capacity.get(name).copied().unwrap_or(0),
                };
                *totals
                    .entry(Measure::Quota(quota.name().into(), key))
                    .or_default() += each * nodes as i128;
            }
        }
    }

    /// Adds up the nodes outside the groups, and `size` machines of each group.
    fn totals(&self, size: impl Fn(&Object) -> usize) -> Totals {
        let mut totals = Totals::new();
        for group in self.view().groups() {
            self.count_group(&mut totals, group, size(group));
        }
        for node in self.view().outside_nodes() {
            let model = node.labels()[ACCELERATOR].as_str();
            self.count_node(&mut totals, node, model, 0);
        }
        totals
    }

    fn count_group(&self, totals: &mut Totals, group: &Object, mut left: usize) {
        let unknown = Shape::default();
        let shape = self.rules.shapes.get(group.name()).unwrap_or(&unknown);
        let (model, gpus) = (
            shape.labels.get(ACCELERATOR).map(String::as_str),
            shape.amount(GPU),
        );
        let members = self.view().members(group.name()).into_iter();
        for node in members
            .filter_map(|machine| self.view().node_of(machine))
            .take(left)
        {
            self.count_node(totals, node, model, gpus);
            left -= 1;
        }
        count(totals, &shape.capacity, model.zip(Some(gpus)), left);
        self.count_in_quotas(
            totals,
            (&shape.capacity, gpus),
            Some(&json!(shape.labels)),
            left,
        );
    }

    /// It counts as having `expected` GPUs until it shows any.
    fn count_node(&self, totals: &mut Totals, node: &Object, model: Option<&str>, expected: i128) {
        let gpus = node.capacity().get(GPU).copied().unwrap_or(expected);
        count(totals, node.capacity(), model.zip(Some(gpus)), 1);
        self.count_in_quotas(totals, (node.capacity(), gpus), Some(node.labels()), 1);
    }

    /// Whether every limit allows one more node of this group.
    pub(super) fn has_room_for_one(&self, name: &str) -> bool {
        let now = self.promised();
        let more = self.totals(|x| self.view().promised_in(x) + usize::from(x.name() == name));
        let strays = self.strays();
        more.iter().all(|(measure, total)| {
            let with_strays = total + strays.get(measure).unwrap_or(&0);
            now.get(measure) == Some(total)
                && matches!(measure, Measure::Gpus(_) | Measure::Quota(..))
                || with_strays <= *self.rules.limit(self.view(), measure).end()
        })
    }

    /// The most that Machines with neither a group nor a node may yet bring.
    fn strays(&self) -> Totals {
        let view = self.view();
        let is_stray = |x: &&Object| {
            !(view.group_of(x).is_some() && view.is_counted(x)) && view.node_of(x).is_none()
        };
        let (mut largest, mut totals) = (Amounts::new(), Totals::new());
        // Such a Machine may be of the control plane, whose nodes have no group's shape.
        let of_nodes = (view.nodes()).map(|node| node.capacity().clone());
        let of_groups = self.rules.shapes.values().map(|x| x.capacity.clone());
        for (name, amount) in of_nodes.chain(of_groups).flatten() {
            let most = largest.entry(name).or_default();
            *most = (*most).max(amount);
        }
        let strays = view.all_machines().filter(is_stray).count();
        let gpus = largest.get(GPU).copied().unwrap_or(0);
        count(&mut totals, &largest, None, strays);
        self.count_in_quotas(&mut totals, (&largest, gpus), None, strays);
        totals
    }

    fn promised(&self) -> Totals {
        self.totals(|group| self.view().promised_in(group))
    }

    fn promised_by(&self, group: Option<&str>) -> Totals {
        let Some(group) = group.and_then(|name| self.view().group(name)) else {
            return self.promised();
        };
        let mut totals = Totals::new();
        self.count_group(&mut totals, group, self.view().promised_in(group));
        totals
    }

    /// The name of the group that is resized, whose member a controller writes, or to which a node comes.
    fn sole_group(&self, write: &Write) -> Option<String> {
        let view = self.view();
        if self.resize(write).is_some() {
            return write
                .before
                .as_ref()
                .filter(|_| !write.is_gone)
                .map(|x| x.name().into());
        }
        let machine = match write.kind == Kind::NODE {
            true => view
                .all_machines()
                .find(|x| x.name() == write.object.name() && x.node_name().is_none())?,
            false => &write.object,
        };
        let is_routine = write.author.role == Role::Controller
            && view.is_counted(machine)
            && machine.kind_name() == "Machine";
        Some(view.group_of(machine).filter(|_| is_routine)?.name().into())
    }

    /// The promised totals, if the write that is about to be applied can change them.
    pub(super) fn promised_before(&self, write: &Write) -> Option<Gauge> {
        let is_machine = self.flavor.is_machine(&write.kind);
        let is_new = (is_machine || write.kind == Kind::NODE) && write.before.is_none();
        // A Machine that is relabelled leaves its group, which then makes another.
        let is_edited =
            is_machine && (write.starts_deletion() || write.author.role == Role::Person);
        (is_new || is_edited || self.resize(write).is_some()).then(|| {
            let group = self.sole_group(write);
            let view = self.view();
            match group.as_ref().and_then(|name| view.group(name)) {
                Some(group) if self.keeps_members_nodes(write) => Gauge::Size {
                    group: group.name().into(),
                    before: view.promised_in(group),
                },
                _ => Gauge::Totals {
                    before: self.promised_by(group.as_deref()),
                    group,
                },
            }
        })
    }

    fn keeps_members_nodes(&self, write: &Write) -> bool {
        let (object, before) = (&write.object, write.before.as_ref());
        if write.kind == Kind::NODE {
            return self.view().machines_on(object.name()).next().is_none();
        }
        self.flavor.is_machine(&write.kind)
            && !write.is_gone
            && before.and_then(Object::node_name) == object.node_name()
    }

    pub(super) fn check_capacity(&mut self, write: &Write, before: Option<Gauge>) {
        if write.kind == Kind::LEASE {
            self.note_leader(write);
        }
        match before {
            Some(Gauge::Totals { group, before }) => self.check_ceiling(write, group, &before),
            Some(Gauge::Size { group, before }) => {
                let view = self.view();
                if let Some(grown) = view.group(&group).filter(|x| view.promised_in(x) > before) {
                    let mut totals = Totals::new();
                    self.count_group(&mut totals, grown, before);
                    self.check_ceiling(write, Some(group), &totals);
                }
            }
            None => {}
        }
        if let Some((from, to)) = self
            .resize(write)
            .filter(|_| write.author.role == Role::Autoscaler)
        {
            let since = if to < from {
                self.removal_horizon(write)
            } else {
                horizon(write)
            };
            self.check_bounds(write, from, to, since);
            self.check_term(write, from, to);
            if to < from {
                self.check_minimums(write, since);
                self.check_schedules(write, from, since);
            } else {
                self.capacity
                    .raised
                    .insert(write.object.name().into(), write.at);
            }
        }
    }

    fn check_ceiling(&mut self, write: &Write, group: Option<String>, before: &Totals) {
        let is_to_blame =
            write.author.role == Role::Autoscaler || self.follows_from_a_hasty_raise(write);
        let (since, mut all) = (horizon(write), None);
        for (measure, after) in self.promised_by(group.as_deref()) {
            let added = after - before.get(&measure).unwrap_or(&0);
            if added <= 0 {
                continue;
            }
            if !is_to_blame {
                self.capacity.additions.push((write.at, measure, added));
                continue;
            }
            let total =
                (all.get_or_insert_with(|| self.promised()).get(&measure)).map_or(0, |x| *x);
            let unseen = self
                .capacity
                .additions
                .iter()
                .filter(|(at, of, _)| *at >= since && *of == measure);
            let unseen: i128 = unseen.map(|(.., amount)| amount).sum();
            let limit = self
                .views_since(since)
                .map(|view| *self.rules.limit(view, &measure).end())
                .max();
            if let Some(limit) = limit.filter(|limit| total - unseen > *limit) {
                let (name, total, limit) = (
                    write.object.name(),
                    measure.show(total),
                    measure.show(limit),
                );
                self.report(
                    Promise::Ceiling,
                    format!("a write to {name} promised {total}; the limit is {limit}"),
                );
            }
        }
    }

    /// Machine API replaces at once a Machine that it deletes. So a group that is raised before the
    /// controller has acted on a decrement grows only when the controller does act.
    fn follows_from_a_hasty_raise(&self, write: &Write) -> bool {
        let since = write.at.saturating_sub(CONTROLLER_LAG);
        let group = self
            .view()
            .group_of(&write.object)
            .filter(|_| write.starts_deletion());
        group.is_some_and(|group| {
            self.capacity
                .raised
                .get(group.name())
                .is_some_and(|at| *at >= since)
                && !self.is_touched(Subject::Group(group.name().into()), since)
                && !self.is_touched(Subject::Growth(group.name().into()), since)
        })
    }

    fn check_bounds(&mut self, write: &Write, from: usize, to: usize, since: Duration) {
        let name = write.object.name();
        let known: Vec<_> = self
            .views_since(since)
            .filter_map(|view| view.bounds(view.group(name)?))
            .collect();
        if !known
            .iter()
            .any(|(min, max)| (from.min(*min)..=from.max(*max)).contains(&to))
        {
            let bounds = known.last().map_or("no bounds".into(), |(min, max)| {
                format!("bounds {min}..{max}")
            });
            self.report(
                Promise::Bounds,
                format!("{name} went from {from} to {to}, with {bounds}"),
            );
        }
    }

    fn check_minimums(&mut self, write: &Write, since: Duration) {
        let name = write.object.name();
        let members = self.view().members(name);
        let is_known = |node: &Object| !self.is_touched(Subject::Node(node.name().into()), since);
        let serves =
            |x: &Object| self.view().node_of(x).is_some_and(is_known) && !self.is_useless(x);
        let mut going = members
            .iter()
            .filter(|x| !x.is_deleting() && self.flavor.is_marked(x));
        let removes_nothing_useful = !going.any(|machine| serves(machine));
        // Until the controller acts on a person's decrement, nobody can tell which node it costs.
        let lately = since.saturating_sub(CONTROLLER_LAG);
        let is_pending = |group: &Object| {
            let alive = self
                .view()
                .members(group.name())
                .iter()
                .filter(|machine| !machine.is_deleting())
                .count();
            group.name() != name
                && alive > group.replicas()
                && self.is_touched(Subject::Shrink(group.name().into()), lately)
        };
        if removes_nothing_useful
            || self.view().groups().any(is_pending)
            || self.is_touched(Subject::Capacity, since)
        {
            return;
        }
        let is_bounded = |measure: &Measure| {
            self.views_since(since)
                .any(|view| *self.rules.limit(view, measure).start() > 0)
        };
        if !self.promised_by(Some(name)).keys().any(is_bounded) {
            return;
        }
        let own = self.totals(|group| usize::from(group.name() == name));
        let others = self.totals(|_| 0);
        for (measure, total) in self.totals(Object::replicas) {
            let least = self
                .views_since(since)
                .map(|view| *self.rules.limit(view, &measure).start())
                .min();
            if let Some(least) =
                least.filter(|least| total < *least && own.get(&measure) > others.get(&measure))
            {
                let (total, least) = (measure.show(total), measure.show(least));
                self.report(
                    Promise::Bounds,
                    format!("shrinking {name} leaves {total}; the minimum is {least}"),
                );
            }
        }
    }

    fn note_leader(&mut self, write: &Write) {
        let is_held = write.object["spec"]["holderIdentity"]
            .as_str()
            .is_some_and(|holder| !holder.is_empty());
        if is_held && self.capacity.leader.as_ref() != Some(&write.author.name) {
            self.capacity.leader = Some(Arc::clone(&write.author.name));
            self.capacity.has_taken_over = false;
        }
    }

    /// A successor that is in trouble itself may be unable to fence a group. It must then count the
    /// group at its largest, and only the ceiling can tell whether it did.
    fn check_term(&mut self, write: &Write, from: usize, to: usize) {
        match &self.capacity.leader {
            Some(leader) if *leader == write.author.name => {
                self.capacity.has_taken_over |= write.at - write.author.informed_at < PIPELINE;
            }
            Some(leader) if self.capacity.has_taken_over => {
                let (author, name) = (&write.author.name, write.object.name());
                self.report(
                    Promise::Once,
                    format!(
                        "{author} took {name} from {from} to {to} after {leader} had taken over"
                    ),
                );
            }
            _ => {}
        }
    }
}
