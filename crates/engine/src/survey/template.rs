//! What a group's next node will be like, and which of its nodes are not like that yet.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{GroupPolicy, MachineState};
use plimsoll_proto::v1::{Group, Node, NodeTemplate, Taint};
use prost::Message;

use super::capacity::{SpecialRequests, Witness};
use super::claimable;
use super::declared::Hints;
use super::sample::{self, Resources, Sample, add_devices, lacks_device, lasting};
use super::{Member, runs_workload};
use crate::digest::digest;
use crate::memory::ObservedCapacity;
use crate::place::{OWN_NAME, belongs_to_node, tolerates_taint};
use crate::round::Round;

const MOST_LONE_TAINTS: usize = 16;

pub(crate) struct Template {
    pub node: Node,
    /// The DaemonSets that would run there, by their place among all of them.
    pub daemons: Vec<usize>,
    /// What the node's other own pods would take.
    pub reserved: Resources,
    /// What is left for workload.
    pub free: Resources,
    /// What to compare with other groups in its stead, if it is a guess and the group has a twin.
    pub likeness: Option<Box<Template>>,
    /// Whether no node of the group has been seen to finish starting.
    pub(super) is_guess: bool,
    /// Devices that the group declares, and that its nodes turned out to lack.
    pub(super) refuted_devices: Vec<String>,
}

/// Works out the template, remembers it, and notes which members are still on their way.
pub(crate) fn learn<'a>(
    round: &mut Round,
    group: &'a Group,
    policy: &GroupPolicy,
    members: &mut [Member],
    hints: &Hints<'a>,
    requests: &SpecialRequests,
) -> Option<Template> {
    let (cluster, now) = (round.cluster, round.now);
    let record = round.memory.group(group);
    let remembered = Sample::decode(record.sample.as_slice()).ok();
    let remembered = remembered.filter(|_| !record.sample.is_empty());
    let last = remembered.as_ref().map(|sample| &sample.node);
    let mut judge = Judge::new(cluster, group, policy, record.edited_at, now);

    let current = members.iter().filter(|member| judge.is_current(member));
    let witnesses: Vec<Witness> = current.filter_map(Witness::of).collect();
    let model = || {
        let twin = || hints.siblings().twin(group).filter(|x| x.has_same_labels);
        last.or_else(|| Some(twin()?.node))
    };
    let mut observed = ObservedCapacity::recall(record, now);
    let capacity = &mut judge.declared.capacity;
    let refuted_devices = observed.correct_devices(capacity, &witnesses, model, requests);
    let storage = observed.fresh_storage(&witnesses, requests);
    if group.bounds.is_some() {
        observed.store(record);
    }

    // A person may taint a node while it starts. If an earlier node of the same template lacked the
    // taint, it takes a second node to show that it is the group's.
    let is_lone = |taint: &Taint, node: &Node| {
        let has_it = |x: &Node| x.taints.iter().any(|own| own.key == taint.key);
        let mut others = members.iter().filter_map(|x| x.node);
        last.is_some_and(|last| Some(last.created_unix_ms) >= record.edited_at && !has_it(last))
            && judge.declared.taints.iter().all(|x| x.key != taint.key)
            && !record.lone_taints.contains(&digest(&taint.key))
            && !others
                .any(|x| x.name != node.name && x.created_unix_ms > judge.fresh_after && has_it(x))
    };
    let sample_of = |member: &Member, node: &Node| {
        let mut sample = Sample::of(cluster, node);
        let taints = &mut sample.node.taints;
        taints.retain(|taint| judge.is_the_groups(taint, node, last) && !is_lone(taint, node));
        if !judge.is_current(member) {
            hints.apply_edit(&mut sample.node, group, &judge.declared, record);
        }
        sample
    };
    let awaits_slices = |member: &Member, node: &Node| {
        let is_like_it = |last: &&Node| Some(last.created_unix_ms) >= record.edited_at;
        member.young
            && last
                .filter(is_like_it)
                .is_some_and(|last| claimable::lacks(node, last))
    };
    let settled = judge.best(members, |member, node| {
        judge.is_settled(member, node) && !awaits_slices(member, node)
    });
    // A node that has just come and gone says more about the next one than an older node does.
    let settled = settled.filter(|(member, node)| {
        !last.is_some_and(|x| {
            x.created_unix_ms > node.created_unix_ms
                && (judge.is_recent(x) || !judge.is_current(member))
        })
    });
    let has_settled = settled.is_some();
    let known = settled.map(|(member, node)| sample_of(member, node));
    let is_news = settled.is_some_and(|(member, _)| judge.is_current(member));
    let mut news = known.as_ref().filter(|_| is_news).map(Sample::to_memory);
    let first_seen = settled.filter(|(_, node)| {
        is_news && last.is_some_and(|last| node.created_unix_ms > last.created_unix_ms)
    });
    let lone_taints = first_seen.map(|(_, node)| {
        let taints = lasting(cluster.health_policy(), &node.taints);
        let lone = taints.filter(|x| judge.is_the_groups(x, node, last) && is_lone(x, node));
        lone.take(MOST_LONE_TAINTS)
            .map(|x| digest(&x.key))
            .collect()
    });
    let mut is_guess = known.is_none() && remembered.is_none();
    let (mut sample, presumed, mut likeness) = if is_guess {
        // An old node that has broken down shows more than one that is still starting. Pods for which
        // it caused a purchase must go on counting on the new node.
        let has_size = |_: &Member, node: &Node| node.allocatable.contains_key("cpu");
        let is_old = |x: &Member, node: &Node| !x.young && judge.is_current(x) && has_size(x, node);
        let any = judge
            .best(members, is_old)
            .or_else(|| judge.best(members, has_size));
        let any = any.map(|(member, node)| sample_of(member, node));
        let guess = hints.guess(group, &judge.declared, any)?;
        (guess.sample, guess.presumed, guess.likeness)
    } else {
        let recalled = || {
            let mut sample = remembered?;
            requests.selectors.judge(&mut sample.node.devices);
            Some(sample)
        };
        (known.or_else(recalled)?, BTreeSet::new(), None)
    };
    // One node with a broken driver must not stop the group from growing.
    add_devices(&mut sample.node, &judge.declared.capacity);
    claimable::supply(&mut sample.node, || {
        let twin = hints
            .siblings()
            .twin(group)
            .filter(|x| x.has_same_type || x.has_same_labels);
        [
            twin.map_or(Vec::new(), |x| claimable::unused(cluster, &x.node.devices)),
            group.devices.clone(),
        ]
    });
    sample.node.storage.clone_from(&storage);

    for member in members.iter_mut() {
        member.expected = judge
            .expected(member, &sample.node, &presumed)
            .map(Box::new);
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
        (sample, is_guess, likeness) = (Sample::of(cluster, node), false, None);
        news = Some(sample.to_memory());
        sample.node.storage = storage;
    }
    if let Some(news) = news.filter(|_| group.bounds.is_some()) {
        record.sample = news;
        if let Some(lone_taints) = lone_taints {
            record.lone_taints = lone_taints;
        }
    }
    Some(Template {
        likeness: likeness.map(|sample| Box::new(Template::new(cluster, sample))),
        is_guess,
        refuted_devices,
        ..Template::new(cluster, sample)
    })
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
            likeness: None,
            is_guess: false,
            refuted_devices: Vec::new(),
        }
    }
}

struct Judge<'a> {
    cluster: &'a Cluster,
    /// What the group declares, as far as it is believed.
    declared: NodeTemplate,
    edited_at: Option<i64>,
    /// Nodes that were created after this may only just have settled.
    fresh_after: i64,
    now: i64,
}

impl<'a> Judge<'a> {
    fn new(
        cluster: &'a Cluster,
        group: &Group,
        policy: &GroupPolicy,
        edited_at: Option<i64>,
        now: i64,
    ) -> Self {
        let mut declared = group.template.clone().unwrap_or_default();
        for taint in group.implied.iter().flat_map(|implied| &implied.taints) {
            if declared.taints.iter().all(|own| own.key != taint.key) {
                declared.taints.push(taint.clone());
            }
        }
        let fresh_after = now
            .saturating_sub(policy.startup_time_ms)
            .saturating_sub(policy.provision_time_ms);
        Self {
            cluster,
            declared,
            edited_at,
            fresh_after,
            now,
        }
    }

    fn is_current(&self, member: &Member) -> bool {
        !member.machine.outdated && Some(member.machine.created_unix_ms) >= self.edited_at
    }

    /// Whether a node's taint is declared, or may have been there from its start. `last` is the
    /// remembered sample.
    fn is_the_groups(&self, taint: &Taint, node: &Node, last: Option<&Node>) -> bool {
        let is_among = |taints: &[Taint]| taints.iter().any(|known| known.key == taint.key);
        if is_among(&self.declared.taints) || last.is_some_and(|last| is_among(&last.taints)) {
            return true;
        }
        let is_first_look = last
            .is_none_or(|last| node.created_unix_ms > last.created_unix_ms.max(self.fresh_after));
        // A pod that does not tolerate the taint was there before it.
        let pods = self.cluster.pods_on(&node.name);
        let workload = pods.filter(|pod| !belongs_to_node(self.cluster, pod));
        let mut shapes = workload.filter_map(|pod| self.cluster.shape(pod.shape));
        is_first_look && shapes.all(|shape| tolerates_taint(shape, taint))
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
                match member.facts.has_extended_resources {
                    true => sample::devices(&node.allocatable).count(),
                    false => 0,
                },
                node.devices.len(),
                node.created_unix_ms,
                Reverse(&node.name),
            )
        })
    }

    /// What a member's node will be like, if it is still on its way to being like `template`.
    fn expected(
        &self,
        member: &Member,
        template: &Node,
        presumed: &BTreeSet<String>,
    ) -> Option<Node> {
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
                    || claimable::lacks(node, template)
                    || lacks_storage(node, template)
                    || self.looks_unfinished(node, template, presumed) && is_idle()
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
            claimable::complete(&mut expected, template);
            for (name, amount) in &template.allocatable {
                expected.allocatable.entry(name.clone()).or_insert(*amount);
            }
            for (driver, limit) in &template.volume_limits {
                expected
                    .volume_limits
                    .entry(driver.clone())
                    .or_insert(*limit);
            }
            for (class, room) in &template.storage {
                expected.storage.entry(class.clone()).or_insert(*room);
            }
            expected.taints.clone_from(&template.taints);
            expected.cordoned &=
                member.state == MachineState::Ready && !node.cordon_goes_with_taint();
            expected
        })
    }

    /// Whether the node has a taint that the template lacks, or lacks one of its labels.
    fn looks_unfinished(&self, node: &Node, template: &Node, presumed: &BTreeSet<String>) -> bool {
        let awaited = |key: &&String| {
            !self.declared.default_labels.contains_key(*key) && !presumed.contains(*key)
        };
        let mut keys = template.labels.keys().filter(awaited);
        let mut taints = lasting(self.cluster.health_policy(), &node.taints);
        let is_initializing = |key: &str| key.ends_with("/uninitialized");
        keys.any(|key| !node.labels.contains_key(key))
            || taints.any(|taint| !template.taints.contains(taint))
            || node.taints.iter().any(|taint| is_initializing(&taint.key))
    }
}

/// Whether a storage driver has yet to report on the node.
fn lacks_storage(node: &Node, template: &Node) -> bool {
    let mut classes = template.storage.iter();
    classes.any(|(class, room)| *room > 0 && !node.storage.contains_key(class))
}
