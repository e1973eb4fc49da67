//! What a group's nodes really offer, which outranks what the group declares: devices under other
//! names or under none, and the storage of a node that nothing has used.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{MachineState, gpu_shares, has_accelerator, stands_in};
use plimsoll_proto::v1::{Node, PodState, Shape};
use rustc_hash::FxHashMap;

use super::Member;
use super::claimable::Selectors;
use super::sample::{Resources, devices, offers};
use crate::digest::digest;
use crate::memory::{GroupRecord, ObservedCapacity};

/// One node may have a broken driver, or a person's taint. This many tell of the group.
pub(super) const WITNESSES: usize = 2;
/// For how long a shortfall that only departed nodes have shown is believed, from the creation of
/// the last. The driver may have been mended since, and only a new node can tell.
const SHORTFALL_MS: i64 = 12 * 3_600_000;

/// What the cluster's pods ask for beyond the basics. Worked out on first use.
pub(crate) struct SpecialRequests<'a> {
    cluster: &'a Cluster,
    device_users: OnceCell<FxHashMap<u64, &'a Shape>>,
    storage_classes: OnceCell<BTreeSet<&'a String>>,
    pub(super) selectors: Selectors<'a>,
}

impl<'a> SpecialRequests<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            device_users: OnceCell::new(),
            storage_classes: OnceCell::new(),
            selectors: Selectors::new(cluster),
        }
    }

    /// The devices that running pods hold on a node which does not list them, and that no known claim explains.
    fn unlisted_on(&self, node: &Node) -> Resources {
        let users = self.device_users.get_or_init(|| {
            let shapes = self.cluster.unsorted_shapes();
            let using = shapes.filter(|shape| devices(&shape.requests).next().is_some());
            using.map(|shape| (shape.id, shape)).collect()
        });
        let mut used = Resources::new();
        if users.is_empty() {
            return used;
        }
        let pods = self.cluster.pods_on(&node.name);
        let running = pods.filter(|pod| pod.state() == PodState::Running);
        let shapes = running.filter_map(|pod| users.get(&pod.shape));
        for (shape, (name, amount)) in
            shapes.flat_map(|x| devices(&x.requests).map(move |y| (x, y)))
        {
            if !offers(node, name) && !stands_in(shape, node, name) {
                let sum = used.entry(name.clone()).or_default();
                *sum = sum.saturating_add(*amount);
            }
        }
        used
    }

    /// The classes of which waiting pods need room on their node.
    fn storage_classes(&self) -> &BTreeSet<&'a String> {
        self.storage_classes.get_or_init(|| {
            let pods = self.cluster.unbound_pods();
            let shapes = pods.filter_map(|pod| self.cluster.shape(pod.shape));
            shapes.flat_map(|shape| shape.storage.keys()).collect()
        })
    }
}

/// A Ready member that was built from the group's present template.
pub(crate) struct Witness<'a> {
    node: &'a Node,
    young: bool,
}

impl<'a> Witness<'a> {
    pub(crate) fn of(member: &Member<'a>) -> Option<Self> {
        let node = member
            .node
            .filter(|_| member.state == MachineState::Ready)?;
        let young = member.young;
        Some(Self { node, young })
    }
}

impl ObservedCapacity {
    /// Takes out of the record the observations that still hold.
    pub(crate) fn recall(record: &mut GroupRecord, now: i64) -> Self {
        let declaration = record.declaration;
        let kept = record.observed.take();
        let mut observed = kept
            .filter(|x| x.declaration == declaration)
            .unwrap_or_default();
        if now.saturating_sub(observed.newest_witness) >= SHORTFALL_MS {
            observed.newest_witness = 0;
            // A lone witness refutes nothing, and is kept: an old node may be removed while the
            // second one starts, and yet another would then be bought.
            if observed.deviceless.len() >= WITNESSES {
                observed.deviceless.clear();
            }
            observed.storage.clear();
        }
        observed
    }

    pub(crate) fn store(self, record: &mut GroupRecord) {
        let is_empty = self.deviceless.is_empty()
            && self.storage.is_empty()
            && self.unlisted_devices.is_empty();
        let declaration = record.declaration;
        record.observed = (!is_empty).then_some(Self {
            declaration,
            ..self
        });
    }

    /// Corrects the devices in a declared capacity, and returns those that it takes out. `model`
    /// gives a node of the group that has gone, or of a group that is just like it.
    pub(crate) fn correct_devices<'m>(
        &mut self,
        capacity: &mut Resources,
        witnesses: &[Witness],
        model: impl FnOnce() -> Option<&'m Node>,
        requests: &SpecialRequests,
    ) -> Vec<String> {
        for witness in witnesses {
            raise(
                &mut self.unlisted_devices,
                requests.unlisted_on(witness.node),
            );
        }
        let is_seen = |name: &String| {
            self.unlisted_devices.contains_key(name)
                || witnesses.iter().any(|x| offers(x.node, name))
        };
        let declared = devices(capacity).map(|(name, _)| name.clone());
        let missing: Vec<String> = declared.filter(|name| !is_seen(name)).collect();
        raise(capacity, self.unlisted_devices.clone());
        if missing.is_empty() {
            self.deviceless.clear();
            return missing;
        }
        for Witness { node, .. } in witnesses.iter().filter(|x| !x.young) {
            let id = digest(&node.name) ^ digest(&node.uid).rotate_left(1);
            if self.deviceless.len() < WITNESSES && !self.deviceless.contains(&id) {
                self.deviceless.push(id);
            }
            self.newest_witness = self.newest_witness.max(node.created_unix_ms);
        }
        let has_another = |node: &Node| {
            has_accelerator(&node.allocatable) && !missing.iter().any(|name| offers(node, name))
        };
        // Plugins start in any order, so on a young node only a GPU stands in for one.
        let is_telling = |x: &&Witness| !x.young || gpu_shares(&x.node.allocatable) > 0;
        let mut telling = witnesses.iter().filter(is_telling);
        let is_refuted = self.deviceless.len() >= WITNESSES
            || telling.any(|x| has_another(x.node))
            || model().is_some_and(has_another);
        if !is_refuted {
            return Vec::new();
        }
        capacity.retain(|name, _| !missing.contains(name));
        missing
    }

    /// The room on a new node, of the classes that waiting pods need. Until an unused node has
    /// shown otherwise, it is taken to be enough.
    pub(crate) fn fresh_storage(
        &mut self,
        witnesses: &[Witness],
        requests: &SpecialRequests,
    ) -> Resources {
        let mut most = Resources::new();
        for witness in witnesses.iter().filter(|x| !x.node.storage.is_empty()) {
            raise(&mut most, witness.node.storage.clone());
        }
        let wanted = || requests.storage_classes().iter().copied();
        let absent = wanted().filter(|class| !most.contains_key(*class));
        let absent: Resources = absent.map(|class| (class.clone(), 0)).collect();
        for Witness { node, young } in witnesses {
            // An older node may hold volumes whose pods have gone, but if no node reports the
            // class, its driver does not serve the group.
            let shown = if *young { &node.storage } else { &absent };
            let pods = || requests.cluster.pods_on(&node.name);
            if !shown.is_empty() && pods().all(|pod| pod.attachments().is_empty()) {
                raise(&mut self.storage, shown.clone());
                self.newest_witness = self.newest_witness.max(node.created_unix_ms);
            }
        }
        most.retain(|class, _| self.storage.contains_key(class));
        raise(&mut self.storage, most);
        let room = |class: &String| self.storage.get(class).copied().unwrap_or(i64::MAX);
        wanted().map(|class| (class.clone(), room(class))).collect()
    }
}

fn raise(most: &mut Resources, other: Resources) {
    for (name, amount) in other {
        let known = most.entry(name).or_default();
        *known = amount.max(*known);
    }
}
