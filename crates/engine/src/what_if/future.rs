//! A copy of the cluster on which scale-down's plans are carried out, one after another, while demand
//! stands still.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::v1::{
    Decision, Delta, Group, Machine, Node, Plan, Policy, Removed, Resize, ScaleDownPolicy,
    Situation, Snapshot,
};
use plimsoll_proto::{Cluster, PodRow};

use crate::down::cheaper::{TURN_MS, WINDOW};
use crate::down::homes;
use crate::model::Model;
use crate::place::{HostId, OWN_NAME, Placing};
use crate::round::Round;
use crate::scene::{Origin, Scene};
use crate::survey::{Survey, Template};
use crate::work::WORK_LIMIT;

/// Long enough ago for a new node to have finished starting.
const SETTLED_MS: i64 = 3_600_000;
/// Of plain removals. Each round takes all that can go together.
const MOST_ROUNDS: usize = 10;

#[derive(Clone)]
pub(super) struct Future {
    model: Model,
    situation: Situation,
    /// The ids of the pods that have been moved.
    pub moved: BTreeSet<String>,
    /// How often scale-down has been asked.
    pub decisions: usize,
    bought: usize,
    /// As it was at the start.
    scale_down: ScaleDownPolicy,
}

impl Future {
    pub(super) fn new(model: Model, situation: Situation) -> Self {
        Self {
            scale_down: *model.cluster().scale_down_policy(),
            model,
            situation,
            moved: BTreeSet::new(),
            decisions: 0,
            bought: 0,
        }
    }

    /// Timers, windows and rates only delay a removal, and a renewal saves nothing, so they are taken out.
    pub(super) fn timeless(model: Model, now: i64) -> Self {
        let mut future = Self::new(
            model,
            Situation {
                now_unix_ms: now,
                ..Situation::default()
            },
        );
        let (cluster, mut changed) = (future.cluster(), Snapshot::default());
        changed.groups.extend(cluster.groups().values().cloned());
        for options in changed.groups.iter_mut().flat_map(|x| &mut x.options) {
            options.unneeded_time_ms = None;
        }
        for policy in cluster.scaling_policies().values() {
            let policy = changed.scaling_policies.push_mut(policy.clone());
            (
                policy.never,
                policy.only,
                policy.max_at_once,
                policy.max_per_hour,
            ) = Default::default();
            (policy.max_node_age_ms, policy.replace_outdated) = Default::default();
        }
        future.change(changed);
        future
    }

    pub(super) fn cluster(&self) -> &Cluster {
        self.model.cluster()
    }

    pub(super) fn round(&self) -> Round<'_> {
        Round::new(
            self.cluster(),
            self.model.summaries(),
            &self.situation,
            WORK_LIMIT,
        )
    }

    pub(super) fn change(&mut self, changed: Snapshot) {
        self.model.apply(Delta {
            changed: Some(changed),
            removed: None,
        });
    }

    pub(super) fn edit_policy(&mut self, edit: impl FnOnce(&mut Policy)) {
        let mut policy = self.cluster().policy().clone();
        edit(&mut policy);
        if policy != *self.cluster().policy() {
            self.change(Snapshot {
                policy: Some(policy),
                ..Snapshot::default()
            });
        }
    }

    /// Removes the nodes that are unneeded. Tells whether none is left.
    pub(super) fn shrink(&mut self) -> bool {
        self.hurry(false, [i32::MAX; 2]);
        (0..MOST_ROUNDS).any(|_| !self.advance())
    }

    /// Makes moves to cheaper nodes. Tells whether it looked everywhere in vain.
    pub(super) fn consolidate(&mut self, most_moves: usize) -> bool {
        self.hurry(
            true,
            [
                self.scale_down.max_parallel_removals,
                self.scale_down.max_parallel_drains,
            ],
        );
        let mut idle_rounds = 0;
        (0..most_moves).any(|_| {
            idle_rounds = if self.advance() { 0 } else { idle_rounds + 1 };
            // In a large cluster, each window of nodes has its turn at another time.
            let turns = self
                .cluster()
                .machines()
                .len()
                .div_ceil(WINDOW)
                .saturating_sub(1);
            let now = &mut self.situation.now_unix_ms;
            *now = now.saturating_add(TURN_MS * i64::from(idle_rounds > 0));
            idle_rounds >= turns.max(1)
        })
    }

    fn hurry(&mut self, consolidate: bool, [max_parallel_removals, max_parallel_drains]: [i32; 2]) {
        self.edit_policy(|policy| {
            policy.scale_down = Some(ScaleDownPolicy {
                consolidate,
                unneeded_time_ms: 0,
                max_parallel_removals,
                max_parallel_drains,
                ..policy.scale_down.unwrap_or_default()
            });
        });
    }

    /// Carries out one plan, and tells whether it changed anything.
    fn advance(&mut self) -> bool {
        let plan = self.decide().plan.unwrap_or_default();
        self.carry_out(&plan)
    }

    pub(super) fn decide(&mut self) -> Decision {
        let mut decision = self.model.scale_down(&self.situation);
        self.situation.memory = std::mem::take(&mut decision.memory);
        self.decisions += 1;
        decision
    }

    /// Tells whether any machine has gone.
    pub(super) fn carry_out(&mut self, plan: &Plan) -> bool {
        if *plan == Plan::default() {
            return false;
        }
        let mut round = Round::new(
            self.model.cluster(),
            self.model.summaries(),
            &self.situation,
            WORK_LIMIT,
        );
        let survey = Survey::take(&mut round).0;
        let mut landing = Landing {
            cluster: self.model.cluster(),
            now: round.now,
            scene: Scene::new(&round, &survey, Placing::Evicted),
            survey: &survey,
            bought: &mut self.bought,
            moved: &mut self.moved,
            groups: BTreeMap::new(),
            changed: Snapshot::default(),
            removed: Removed::default(),
        };
        landing.close(plan.moved().collect());
        for step in &plan.replacements {
            landing.land(&step.machines, &step.purchases);
        }
        for step in &plan.removals {
            landing.land(std::slice::from_ref(&step.machine), &[]);
        }
        let (mut changed, removed) = (landing.changed, landing.removed);
        changed.groups.extend(landing.groups.into_values());
        let has_changed = !removed.machines.is_empty();
        self.model.apply(Delta {
            changed: Some(changed),
            removed: Some(removed),
        });
        has_changed
    }
}

/// The changes that one plan makes.
struct Landing<'s, 'a> {
    cluster: &'a Cluster,
    now: i64,
    survey: &'a Survey<'a>,
    scene: Scene<'a>,
    bought: &'s mut usize,
    moved: &'s mut BTreeSet<String>,
    groups: BTreeMap<&'a str, Group>,
    changed: Snapshot,
    removed: Removed,
}

impl<'a> Landing<'_, 'a> {
    fn close(&mut self, machines: BTreeSet<&String>) {
        for (view, hosts) in self.survey.groups.iter().zip(&self.scene.member_hosts) {
            for (member, host) in view.members.iter().zip(hosts) {
                if let Some(host) = host.filter(|_| machines.contains(&member.machine.id)) {
                    homes::close(self.cluster, &mut self.scene.placement, host);
                }
            }
        }
    }

    /// A step whose pods find no room is left out.
    fn land(&mut self, machines: &[String], purchases: &[Resize]) -> Option<()> {
        let cluster = self.cluster;
        let old = Vec::from_iter(machines.iter().filter_map(|id| cluster.machines().get(id)));
        let nodes = old.iter().filter_map(|machine| cluster.node_of(machine));
        let nodes = Vec::from_iter(nodes.map(|node| node.name.as_str()));
        let movers = homes::movers(cluster, &self.scene.placement, &nodes, self.now)?;
        let mut new: BTreeMap<HostId, usize> = BTreeMap::new();
        for purchase in purchases {
            let group = (self.survey.groups.iter()).position(|x| x.group.id == purchase.group)?;
            for _ in purchase.from..purchase.to {
                new.insert(self.scene.open(Origin::Planned(group))?, group);
            }
        }
        let mut homes = Vec::new();
        if !movers.is_empty() {
            let hosts = (self.scene.open_hosts(true), new.keys().copied().collect());
            homes = homes::settle(cluster, &mut self.scene.placement, &movers, hosts).ok()?;
        }

        // Removals come before changes in a delta, so the pods that move are put back below.
        let pods = nodes.iter().flat_map(|node| cluster.pods_on(node));
        self.removed.pods.extend(pods.map(|pod| pod.id.clone()));
        self.removed
            .nodes
            .extend(nodes.into_iter().map(String::from));
        for machine in old {
            self.removed.machines.push(machine.id.clone());
            self.resize(cluster.group_of(machine)?, -1);
        }
        let mut names = BTreeMap::new();
        for (host, group) in new {
            let view = &self.survey.groups[group];
            names.insert(host, self.add_node(view.group, view.template.as_ref()?));
        }
        for (mover, host) in movers.iter().zip(homes) {
            let node = self.scene.placement.site(host).node;
            self.move_pod(mover.pod, names.get(&host).unwrap_or(&node.name));
        }
        Some(())
    }

    fn resize(&mut self, group: &'a Group, by: i32) {
        let group = self
            .groups
            .entry(&group.id)
            .or_insert_with(|| group.clone());
        group.replicas = group.replicas.saturating_add(by);
    }

    /// Gives the node's name, which no real one can have.
    fn add_node(&mut self, group: &'a Group, template: &Template) -> String {
        *self.bought += 1;
        let name = format!("(new {})", self.bought);
        let born = self.now.saturating_sub(SETTLED_MS);
        let mut node = Node {
            name: name.clone(),
            uid: name.clone(),
            ready: true,
            created_unix_ms: born,
            ready_changed_unix_ms: born,
            ..template.node.clone()
        };
        for value in node.labels.values_mut().filter(|value| *value == OWN_NAME) {
            value.clone_from(&name);
        }
        for (resource, amount) in &mut node.allocatable {
            *amount = amount.saturating_sub(*template.reserved.get(resource).unwrap_or(&0));
        }
        let daemons = self.cluster.daemon_sets().values().enumerate();
        for (_, set) in daemons.filter(|(index, _)| template.daemons.contains(index)) {
            if let Some(shape) = &set.pod {
                (self.changed).add_pod(&format!("{} {name}", set.id), shape.id, &name, born);
                self.changed.shapes.push(shape.clone());
            }
        }
        self.changed.nodes.push(node);
        self.changed.machines.push(Machine {
            id: name.clone(),
            uid: name.clone(),
            group: group.id.clone(),
            node: name.clone(),
            created_unix_ms: born,
            ..Machine::default()
        });
        self.resize(group, 1);
        name
    }

    fn move_pod(&mut self, pod: &PodRow, to: &String) {
        self.moved.insert(pod.id.clone());
        self.changed.pods.push_mut(pod.into()).move_to(to);
        // Which devices the pod took is not known, so its node gives no further room.
        if (self.cluster.shape(pod.shape)).is_some_and(|shape| !shape.claims.is_empty()) {
            let nodes = &mut self.changed.nodes;
            if nodes.iter().all(|node| node.name != *to) {
                nodes.extend(self.cluster.nodes().get(to).cloned());
            }
            for node in nodes.iter_mut().filter(|node| node.name == *to) {
                node.cordoned = true;
            }
        }
    }
}
