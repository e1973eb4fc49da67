//! The second step: a group's next node, with each part from the first source that has it.

use std::collections::BTreeSet;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::Node;

use super::declared::{Guess, Hints};
use super::observe::{Evidence, staying};
use super::sample::{self, Resources, Sample, add_devices, lasting};
use super::{Member, claimable};

pub(crate) struct Template {
    pub node: Node,
    /// The DaemonSets that would run there, by their place among all of them.
    pub daemons: Vec<usize>,
    /// What the node's other own pods would take.
    pub reserved: Resources,
    /// What is left for workload.
    pub free: Resources,
    /// What to compare with other groups in its stead, if it is a guess and the group has a twin.
    pub as_twin: Option<Box<Template>>,
    /// Whether no node of the group has been seen to finish starting.
    pub(super) is_guess: bool,
    /// The keys of the labels that a guess has inferred. A node that lacks one is not waited for.
    pub(super) presumed_labels: BTreeSet<String>,
    /// Devices that the group declares, and that its nodes turned out to lack.
    pub(super) refuted_devices: Vec<String>,
}

/// `None` if nothing tells the size of the group's nodes.
pub(super) fn template<'a>(
    evidence: &Evidence<'a>,
    members: &[Member],
    hints: &Hints<'a>,
) -> Option<Template> {
    let (cluster, group) = (evidence.cluster, evidence.group);
    let (mut sample, presumed_labels, as_twin) = match &evidence.sample {
        Some(sample) => (sample.clone(), BTreeSet::new(), None),
        None => {
            let guess = guess(evidence, members, hints)?;
            (guess.sample, guess.presumed, guess.as_twin)
        }
    };
    // One node with a broken driver must not stop the group from growing.
    add_devices(&mut sample.node, &evidence.declared.capacity);
    claimable::supply(&mut sample.node, || {
        let twin = hints.siblings().twin(group);
        let twin = twin.filter(|x| x.has_same_type || x.has_same_labels);
        [
            twin.map_or(Vec::new(), |x| claimable::unused(cluster, &x.node.devices)),
            group.devices.clone(),
        ]
    });
    sample.node.storage.clone_from(&evidence.storage);
    Some(Template {
        as_twin: as_twin.map(|sample| Box::new(Template::new(cluster, sample))),
        is_guess: evidence.sample.is_none(),
        presumed_labels,
        refuted_devices: evidence.refuted_devices.clone(),
        ..Template::new(cluster, sample)
    })
}

/// What the group declares, corrected by a member that has not settled. An old node that has broken
/// down shows more than one that is still starting: pods for which it caused a purchase must go on
/// counting on the new node.
fn guess<'a>(evidence: &Evidence<'a>, members: &[Member], hints: &Hints<'a>) -> Option<Guess> {
    let sized = || staying(members).filter(|(_, node)| node.allocatable.contains_key("cpu"));
    let old = sized().filter(|(member, _)| !member.young && evidence.is_current(member));
    let best = evidence.best(old).or_else(|| evidence.best(sized()));
    let sample = best.map(|(member, node)| evidence.sample_of(member, node, hints));
    hints.guess(evidence.group, &evidence.declared, sample)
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
            as_twin: None,
            is_guess: false,
            presumed_labels: BTreeSet::new(),
            refuted_devices: Vec::new(),
        }
    }
}
