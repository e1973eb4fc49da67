//! What a group's next node will be like, and which of its nodes are not like that yet.

use std::cmp::Reverse;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::MachineState;
use plimsoll_proto::v1::{Group, Node, NodeTemplate, Reason, ReasonCode};
use prost::Message;

use super::declared::{self, Hints};
use super::sample::{self, Resources, Sample, add_devices, add_labels, lacks_device, lasting};
use super::{Member, runs_workload};
use crate::place::OWN_NAME;
use crate::round::Round;

pub struct Template {
    pub node: Node,
    /// The DaemonSets that would run there, by their place among all of them.
    pub daemons: Vec<usize>,
    /// What the node's other own pods would take.
    pub reserved: Resources,
    /// What is left for workload.
    pub free: Resources,
}

pub fn no_template(group: &Group) -> Reason {
    let message = format!("{} has no node and declares no size", group.name);
    Reason::new(ReasonCode::NoTemplate, message)
        .with_remedy("Give it the cpu and memory capacity annotations, or one replica.")
        .with_name("group", &group.id)
}

/// Works out the template, remembers it, and notes which members are still on their way.
pub fn learn(
    round: &mut Round,
    group: &Group,
    members: &mut [Member],
    hints: &Hints,
) -> Option<Template> {
    let (cluster, nothing) = (round.cluster, NodeTemplate::default());
    let record = round.memory.group(group);
    let judge = Judge {
        cluster,
        declared: group.template.as_ref().unwrap_or(&nothing),
        edited_at: record.edited_at,
        now: round.now,
    };
    let remembered = Sample::decode(record.sample.as_slice()).ok();
    let remembered = remembered.filter(|_| !record.sample.is_empty());
    let sample_of = |member: &Member, node: &Node| {
        let mut sample = Sample::of(cluster, node);
        if !judge.is_current(member) {
            declared::apply_edit(cluster, &mut sample.node, judge.declared, record);
        }
        sample
    };

    let settled = judge.best(members, |member, node| judge.is_settled(member, node));
    // A node that has just come and gone says more about the next one than an older node does.
    let settled = settled.filter(|(_, node)| {
        let newer = remembered.as_ref().map(|sample| &sample.node);
        !newer.is_some_and(|x| x.created_unix_ms > node.created_unix_ms && judge.is_recent(x))
    });
    let mut is_news = settled.is_some_and(|(member, _)| judge.is_current(member));
    let has_settled = settled.is_some();
    let known = settled.map(|(member, node)| sample_of(member, node));
    let mut sample = known.or(remembered).or_else(|| {
        let any = judge.best(members, |_, node| node.allocatable.contains_key("cpu"));
        let any = any.map(|(member, node)| sample_of(member, node));
        let mut guess = declared::sample(cluster, judge.declared, any.as_ref()).or(any)?;
        add_labels(&mut guess.node.labels, &judge.declared.labels);
        hints.complete(&mut guess.node.labels, judge.declared);
        Some(guess)
    })?;
    // One node with a broken driver must not stop the group from growing.
    add_devices(&mut sample.node, &judge.declared.capacity);

    for member in members.iter_mut() {
        member.expected = judge.expected(member, &sample.node);
    }
    // A node that has all that was expected of it need not wait for workload to be believed.
    // Otherwise a pod that is too large for it would buy one such node after another.
    let has_arrived = |member: &Member, node: &Node| {
        member.state == MachineState::Ready
            && member.young
            && member.expected.is_none()
            && judge.is_current(member)
            && (!has_settled || node.created_unix_ms > sample.node.created_unix_ms)
            && !runs_workload(cluster, node)
    };
    if let Some((_, node)) = judge.best(members, has_arrived) {
        (sample, is_news) = (Sample::of(cluster, node), true);
    }
    if is_news && group.bounds.is_some() {
        record.sample = sample.encode_to_vec();
    }
    Some(Template::new(cluster, sample))
}

impl Template {
    fn new(cluster: &Cluster, Sample { mut node, reserved }: Sample) -> Self {
        // The settings may have changed since the sample was remembered.
        node.taints = lasting(cluster.health_policy(), &node.taints)
            .cloned()
            .collect();
        let mut free = node.allocatable.clone();
        for (name, amount) in &mut free {
            *amount = amount.saturating_sub(reserved.get(name).copied().unwrap_or(0));
        }
        let mut daemons = Vec::new();
        for (index, shape) in sample::daemons(cluster, &node) {
            let mut requests = shape.requests.iter();
            // A DaemonSet's pod that is too large stays pending, and takes nothing.
            if requests.all(|(name, x)| *x <= node.allocatable.get(name).copied().unwrap_or(0)) {
                sample::add_requests(&mut free, shape, -1);
                daemons.push(index);
            }
        }
        Self {
            node,
            daemons,
            reserved,
            free,
        }
    }
}

struct Judge<'a> {
    cluster: &'a Cluster,
    declared: &'a NodeTemplate,
    edited_at: Option<i64>,
    now: i64,
}

impl Judge<'_> {
    fn is_current(&self, member: &Member) -> bool {
        Some(member.machine.created_unix_ms) >= self.edited_at
    }

    fn is_recent(&self, node: &Node) -> bool {
        self.now.saturating_sub(node.created_unix_ms)
            < self.cluster.health_policy().backoff_reset_ms
    }

    fn is_settled(&self, member: &Member, node: &Node) -> bool {
        member.state == MachineState::Ready
            && (!member.young
                || !self.lacks_declared(member, node) && runs_workload(self.cluster, node))
    }

    fn lacks_declared(&self, member: &Member, node: &Node) -> bool {
        let mut keys = self.declared.labels.keys();
        self.is_current(member)
            && (lacks_device(node, &self.declared.capacity)
                || keys.any(|key| !node.labels.contains_key(key)))
    }

    /// The most telling of the members that pass a test: the newest, unless something was done to it.
    fn best<'m, 'n>(
        &self,
        members: &'m [Member<'n>],
        test: impl Fn(&Member, &Node) -> bool,
    ) -> Option<(&'m Member<'n>, &'n Node)> {
        let staying = members.iter().filter(|member| !member.leaving);
        let passing: Vec<_> = staying
            .filter_map(|member| Some((member, member.node?)))
            .filter(|(member, node)| test(member, node))
            .collect();
        let taints = |node: &Node| lasting(self.cluster.health_policy(), &node.taints).count();
        let fewest = passing.iter().map(|(_, node)| taints(node)).min()?;
        passing.into_iter().max_by_key(|&(member, node)| {
            // A taint on a node that has done work was most likely put there by hand.
            let singled_out = taints(node) > fewest
                && (!self.is_recent(node) || runs_workload(self.cluster, node));
            (
                self.is_current(member),
                member.state == MachineState::Ready,
                !node.cordoned && !singled_out,
                sample::devices(&node.allocatable).count(),
                node.created_unix_ms,
                Reverse(&node.name),
            )
        })
    }

    /// What a member's node will be like, if it is still on its way to being like `template`.
    fn expected(&self, member: &Member, template: &Node) -> Option<Node> {
        let node = member.node.filter(|_| member.young && !member.leaving)?;
        let is_idle = || !runs_workload(self.cluster, node);
        let on_its_way = match member.state {
            // One that took workload and then stopped being Ready has broken down.
            MachineState::Starting => {
                node.ready || node.ready_changed_unix_ms <= node.created_unix_ms || is_idle()
            }
            MachineState::Ready if self.is_current(member) => {
                self.lacks_declared(member, node)
                    || lacks_device(node, &template.allocatable)
                    || self.looks_unfinished(node, template) && is_idle()
            }
            _ => false,
        };
        on_its_way.then(|| {
            let mut expected = node.clone();
            for (key, value) in &template.labels {
                let value = if value == OWN_NAME { &node.name } else { value };
                let label = expected.labels.entry(key.clone());
                label.or_insert_with(|| value.clone());
            }
            add_devices(&mut expected, &template.allocatable);
            for (name, amount) in &template.allocatable {
                expected.allocatable.entry(name.clone()).or_insert(*amount);
            }
            for (driver, limit) in &template.volume_limits {
                expected
                    .volume_limits
                    .entry(driver.clone())
                    .or_insert(*limit);
            }
            expected.taints.clone_from(&template.taints);
            expected.cordoned &=
                member.state == MachineState::Ready && !node.cordon_goes_with_taint();
            expected
        })
    }

    /// Whether the node has a taint that the template lacks, or lacks one of its labels.
    fn looks_unfinished(&self, node: &Node, template: &Node) -> bool {
        let awaited = |key: &&String| !self.declared.default_labels.contains_key(*key);
        let mut keys = template.labels.keys().filter(awaited);
        let mut taints = lasting(self.cluster.health_policy(), &node.taints);
        let is_initializing = |key: &str| key.ends_with("/uninitialized");
        keys.any(|key| !node.labels.contains_key(key))
            || taints.any(|taint| !template.taints.contains(taint))
            || node.taints.iter().any(|taint| is_initializing(&taint.key))
    }
}
