//! The first step toward a template: what a group's nodes show. Only this step writes to the memory
//! what nodes are like.
//!
//! What was done to one node tells nothing about the next. So a taint that the group does not declare
//! is the group's only once two of its nodes have shown it, as is the lack of a declared device.

use std::cmp::Reverse;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::MachineState;
use plimsoll_proto::v1::{Group, Node, NodeTemplate, Taint};
use prost::Message;

use super::capacity::{SpecialRequests, WITNESSES, Witness};
use super::declared::Hints;
use super::sample::{self, Resources, Sample, lacks_device, lasting};
use super::{Member, claimable};
use crate::digest::digest;
use crate::memory::{GroupRecord, ObservedCapacity, ShownTaints};
use crate::place::is_a_nodes_own;

/// Of one node. The memory is limited.
const MOST_TAINTS: usize = 32;

/// All that is known of a group's nodes.
pub(super) struct Evidence<'a> {
    pub cluster: &'a Cluster,
    pub group: &'a Group,
    /// What the group declares, as far as its nodes have not refuted it.
    pub declared: NodeTemplate,
    /// Devices that the group declares, and that its nodes turned out to lack.
    pub refuted_devices: Vec<String>,
    /// The room for volumes on a new node, by storage class.
    pub storage: Resources,
    /// A node that has finished starting: a member, or one that is remembered.
    pub sample: Option<Sample>,
    is_sample_of_a_member: bool,
    edited_at: Option<i64>,
    /// Digests of the keys of the undeclared taints that are the group's.
    shown_taints: Vec<u64>,
}

pub(super) fn observe<'a>(
    group: &'a Group,
    members: &[Member],
    record: &mut GroupRecord,
    hints: &Hints<'a>,
    requests: &SpecialRequests,
    now: i64,
) -> Evidence<'a> {
    let mut evidence = Evidence {
        cluster: hints.cluster,
        group,
        declared: declared_by(group),
        refuted_devices: Vec::new(),
        storage: Resources::new(),
        sample: None,
        is_sample_of_a_member: false,
        edited_at: record.edited_at,
        shown_taints: Vec::new(),
    };
    let remembered = Sample::decode(record.sample.as_slice()).ok();
    let remembered = remembered.filter(|_| !record.sample.is_empty());
    let last = remembered.as_ref().map(|sample| &sample.node);

    let current = members.iter().filter(|x| evidence.is_current(x));
    let witnesses = Vec::from_iter(current.filter_map(Witness::of));
    let twin = || hints.siblings().twin(group).filter(|x| x.has_same_labels);
    let model = || last.or_else(|| Some(twin()?.node));
    let mut capacity = ObservedCapacity::recall(record, now);
    let declared = &mut evidence.declared.capacity;
    evidence.refuted_devices = capacity.correct_devices(declared, &witnesses, model, requests);
    evidence.storage = capacity.fresh_storage(&witnesses, requests);

    let settled = Vec::from_iter(staying(members).filter(|x| evidence.is_settled(x.0, x.1, last)));
    let taints = evidence.note_taints(std::mem::take(&mut record.shown_taints), &settled);
    if group.bounds.is_some() {
        capacity.store(record);
        record.shown_taints = taints;
    }

    // A node that has just come and gone says more about the next one than an older node does.
    let reset_ms = hints.cluster.health_policy().backoff_reset_ms;
    let is_outranked = |member: &Member, node: &Node| {
        last.is_some_and(|last| {
            last.created_unix_ms > node.created_unix_ms
                && (now.saturating_sub(last.created_unix_ms) < reset_ms
                    || !evidence.is_current(member))
        })
    };
    let best = evidence.best(settled.into_iter());
    match best.filter(|(member, node)| !is_outranked(member, node)) {
        Some((member, node)) => {
            let mut sample = evidence.sample_of(member, node, hints);
            let is_alike = |last: &&Node| {
                !last.devices.is_empty() && Some(last.created_unix_ms) >= evidence.edited_at
            };
            if let Some(last) = last
                .filter(is_alike)
                .filter(|_| has_claims(hints.cluster, node))
            {
                claimable::keep_what_was_seen_free(&mut sample.node, last, &requests.selectors);
            }
            evidence.take_sample(member, sample, record);
        }
        None => {
            evidence.sample = remembered;
            if let Some(sample) = &mut evidence.sample {
                requests.selectors.judge(&mut sample.node.devices);
            }
        }
    }
    evidence
}

/// The members that have a node, and are not being removed.
pub(super) fn staying<'m, 'n>(
    members: &'m [Member<'n>],
) -> impl Iterator<Item = (&'m Member<'n>, &'n Node)> {
    let staying = members.iter().filter(|member| !member.leaving);
    staying.filter_map(|member| Some((member, member.node?)))
}

fn has_claims(cluster: &Cluster, node: &Node) -> bool {
    let mut shapes = cluster
        .pods_on(&node.name)
        .filter_map(|pod| cluster.shape(pod.shape));
    shapes.any(|shape| !shape.claims.is_empty() && !is_a_nodes_own(shape))
}

fn declared_by(group: &Group) -> NodeTemplate {
    let mut declared = group.template.clone().unwrap_or_default();
    for taint in group.implied.iter().flat_map(|implied| &implied.taints) {
        if declared.taints.iter().all(|own| own.key != taint.key) {
            declared.taints.push(taint.clone());
        }
    }
    declared
}

impl<'a> Evidence<'a> {
    /// Takes as the sample a new node that has all that was expected of it, if there is one. If that
    /// had to wait for workload, a pod that is too large for it would buy one such node after another.
    pub(super) fn observe_arrival(
        &mut self,
        members: &[Member],
        record: &mut GroupRecord,
        hints: &Hints<'a>,
    ) -> bool {
        let to_beat = self.sample.as_ref().filter(|_| self.is_sample_of_a_member);
        let arrived = self.best(staying(members).filter(|(member, node)| {
            member.state == MachineState::Ready
                && member.young
                && member.expected.is_none()
                && self.is_current(member)
                && to_beat.is_none_or(|x| node.created_unix_ms > x.node.created_unix_ms)
                && !member.summary.runs_workload
        }));
        if let Some((member, node)) = arrived {
            let sample = self.sample_of(member, node, hints);
            self.take_sample(member, sample, record);
        }
        arrived.is_some()
    }

    fn take_sample(&mut self, member: &Member, sample: Sample, record: &mut GroupRecord) {
        if self.is_current(member) && self.group.bounds.is_some() {
            record.sample = sample.to_memory();
        }
        (self.sample, self.is_sample_of_a_member) = (Some(sample), true);
    }

    /// What a member tells about the next node.
    pub(super) fn sample_of(&self, member: &Member, node: &Node, hints: &Hints<'a>) -> Sample {
        let is_the_groups =
            |taint: &Taint| self.declares(taint) || self.shown_taints.contains(&digest(&taint.key));
        let mut sample = Sample::of(self.cluster, node, is_the_groups);
        if !self.is_current(member) {
            hints.apply_edit(&mut sample.node, self.group, &self.declared);
        }
        sample
    }

    /// Brings up to date the taints of the two newest nodes that have settled, of which `known` are
    /// those so far. The group's are those that both have shown.
    fn note_taints(
        &mut self,
        mut known: Vec<ShownTaints>,
        settled: &[(&Member, &Node)],
    ) -> Vec<ShownTaints> {
        for (member, node) in settled {
            let id = (node.created_unix_ms, digest(&member.machine.id));
            let taints = lasting(self.cluster.health_policy(), &node.taints);
            let keys = taints.filter(|x| !self.declares(x)).map(|x| digest(&x.key));
            if let Some(shown) = known.iter_mut().find(|shown| shown.id() == id) {
                // A taint that comes later was put there by hand, so the list only shrinks.
                let keys = Vec::from_iter(keys);
                shown.keys.retain(|key| keys.contains(key));
            } else if Some(member.machine.created_unix_ms) >= self.edited_at {
                // A node from before an edit may have a taint that was declared until then.
                known.push(ShownTaints {
                    created_at: id.0,
                    machine: id.1,
                    keys: keys.take(MOST_TAINTS).collect(),
                });
                known.sort_by_key(|shown| Reverse(shown.id()));
                known.truncate(WITNESSES);
            }
        }
        let keys = known.first().map_or(&[][..], |newest| &newest.keys);
        let count = |key: &u64| known.iter().filter(|x| x.keys.contains(key)).count();
        self.shown_taints = Vec::from_iter(keys.iter().copied().filter(|x| count(x) >= WITNESSES));
        known
    }

    fn declares(&self, taint: &Taint) -> bool {
        self.declared.taints.iter().any(|x| x.key == taint.key)
    }

    /// Whether the member was built from what the group declares now.
    pub(super) fn is_current(&self, member: &Member) -> bool {
        !member.machine.outdated && Some(member.machine.created_unix_ms) >= self.edited_at
    }

    /// Whether the node has finished starting. `last` is the remembered sample.
    fn is_settled(&self, member: &Member, node: &Node, last: Option<&Node>) -> bool {
        let awaits_slices = || {
            last.is_some_and(|last| {
                Some(last.created_unix_ms) >= self.edited_at && claimable::lacks(node, last)
            })
        };
        member.state == MachineState::Ready
            && (!member.young
                || !self.lacks_declared(member, node)
                    && !awaits_slices()
                    && member.summary.runs_workload)
    }

    pub(super) fn lacks_declared(&self, member: &Member, node: &Node) -> bool {
        let mut keys = self.declared.labels.keys();
        self.is_current(member)
            && (lacks_device(node, &self.declared.capacity)
                || keys.any(|key| !node.labels.contains_key(key)))
    }

    /// The most telling of some members: the newest, unless something is wrong with it.
    pub(super) fn best<'m, 'n>(
        &self,
        members: impl Iterator<Item = (&'m Member<'n>, &'n Node)>,
    ) -> Option<(&'m Member<'n>, &'n Node)> {
        members.max_by_key(|&(member, node)| {
            (
                self.is_current(member),
                member.state == MachineState::Ready,
                !node.cordoned,
                match member.summary.has_extended_resources {
                    true => sample::devices(&node.allocatable).count(),
                    false => 0,
                },
                claimable::detail(&node.devices).0,
                node.created_unix_ms,
                Reverse(&node.name),
            )
        })
    }
}

impl ShownTaints {
    fn id(&self) -> (i64, u64) {
        (self.created_at, self.machine)
    }
}
