//! The snapshot's pods, findable by id, by node and by shape.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::PodRow;
use crate::contract::v1::{DeletionCost, Pod};

/// A number of pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub all: i32,
    /// Those that are not terminating.
    pub live: i32,
    /// Those of them that are Ready.
    pub serving: i32,
}

/// The pods that are bound to one node.
#[derive(Clone, Debug, Default)]
pub(super) struct Home {
    pub node: Arc<String>,
    /// In the order of their ids. Copies of a cluster share them until one changes, so that a
    /// decision need not wait while every pod is copied for a question.
    pub pods: Arc<Vec<PodRow>>,
}

impl Home {
    fn place_of(&self, id: &str) -> Result<usize, usize> {
        self.pods.binary_search_by(|pod| pod.id.as_str().cmp(id))
    }

    fn insert(&mut self, pod: PodRow) {
        let (Ok(place) | Err(place)) = self.place_of(&pod.id);
        insert_tightly(Arc::make_mut(&mut self.pods), place, pod);
    }
}

/// Doubling the capacity would leave a quarter of all this memory unused.
fn insert_tightly<T>(items: &mut Vec<T>, place: usize, item: T) {
    if items.len() == items.capacity() {
        items.reserve_exact((items.len() / 8).max(4));
    }
    items.insert(place, item);
}

/// A home's place. Memory runs out long before these do.
type Slot = u32;

#[derive(Clone, Debug, Default)]
pub(crate) struct Pods {
    unbound: BTreeMap<String, PodRow>,
    homes: Vec<Home>,
    vacant: Vec<Slot>,
    by_node: FxHashMap<String, Slot>,
    /// For each bound pod: the hash of its id, and its home.
    by_id: HashTable<(u32, Slot)>,
    /// The homes that have pods of each shape, in order.
    by_shape: FxHashMap<u64, Vec<(Slot, Count)>>,
    /// The ids of the pods that have a deletion cost.
    with_a_cost: BTreeSet<String>,
}

fn hash(id: &str) -> u32 {
    FxBuildHasher.hash_one(id) as u32
}

/// The table looks at both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Pods {
    fn slot_for(&mut self, node: &str) -> Slot {
        if let Some(slot) = self.by_node.get(node) {
            return *slot;
        }
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.homes.push(Home::default());
            self.homes.len() as Slot - 1
        });
        self.homes[slot as usize].node = Arc::new(node.into());
        self.by_node.insert(node.into(), slot);
        slot
    }

    pub fn set(&mut self, pod: Pod) {
        self.remove_bound(&pod.id);
        match pod.deletion_cost() {
            DeletionCost::Unspecified => self.with_a_cost.remove(&pod.id),
            _ => self.with_a_cost.insert(pod.id.clone()),
        };
        if !pod.is_bound() {
            self.unbound.insert(pod.id.clone(), pod.into());
            return;
        }
        self.unbound.remove(&pod.id);
        let (hash, slot) = (hash(&pod.id), self.slot_for(&pod.node));
        self.by_id
            .insert_unique(widened(hash), (hash, slot), |x| widened(x.0));
        let pod = PodRow::new(pod, self.homes[slot as usize].node.clone());
        self.count(&pod, slot, 1);
        self.homes[slot as usize].insert(pod);
    }

    pub fn remove(&mut self, id: &str) {
        self.unbound.remove(id);
        self.with_a_cost.remove(id);
        self.remove_bound(id);
    }

    fn remove_bound(&mut self, id: &str) {
        let Some((slot, place)) = self.find(id) else {
            return;
        };
        let entry = (hash(id), slot);
        if let Ok(found) = self.by_id.find_entry(widened(entry.0), |x| *x == entry) {
            found.remove();
        }
        let pod = Arc::make_mut(&mut self.homes[slot as usize].pods).remove(place);
        self.count(&pod, slot, -1);
        if self.homes[slot as usize].pods.is_empty() {
            self.by_node.remove(pod.node());
            self.homes[slot as usize] = Home::default();
            self.vacant.push(slot);
        }
    }

    fn count(&mut self, pod: &PodRow, slot: Slot, sign: i32) {
        let homes = self.by_shape.entry(pod.shape).or_default();
        let place = homes.partition_point(|home| home.0 < slot);
        if homes.get(place).is_none_or(|home| home.0 != slot) {
            insert_tightly(homes, place, (slot, Count::default()));
        }
        let count = &mut homes[place].1;
        count.all += sign;
        count.live += sign * i32::from(pod.gone_by_unix_ms().is_none());
        count.serving += sign * i32::from(pod.is_serving());
        if count.all == 0 {
            homes.remove(place);
        }
        if homes.is_empty() {
            self.by_shape.remove(&pod.shape);
        }
    }

    /// A bound pod's home, and its place there.
    fn find(&self, id: &str) -> Option<(Slot, usize)> {
        let hash = hash(id);
        let mut alike = self.by_id.iter_hash(widened(hash)).filter(|x| x.0 == hash);
        alike.find_map(|&(_, slot)| Some((slot, self.homes[slot as usize].place_of(id).ok()?)))
    }

    pub fn get(&self, id: &str) -> Option<&PodRow> {
        match self.find(id) {
            Some((slot, place)) => Some(&self.homes[slot as usize].pods[place]),
            None => self.unbound.get(id),
        }
    }

    fn home(&self, node: &str) -> Option<&Home> {
        Some(&self.homes[*self.by_node.get(node)? as usize])
    }

    pub fn on(&self, node: &str) -> &[PodRow] {
        self.home(node).map_or(&[], |home| &home.pods)
    }

    /// In the order of their nodes' names.
    pub(super) fn homes(&self) -> Vec<&Home> {
        let mut homes = Vec::from_iter(self.homes.iter().filter(|home| !home.pods.is_empty()));
        homes.sort_unstable_by_key(|home| &home.node);
        homes
    }

    pub fn unbound(&self) -> impl Iterator<Item = &PodRow> {
        self.unbound.values()
    }

    pub fn with_a_cost(&self) -> impl Iterator<Item = &PodRow> {
        self.with_a_cost.iter().filter_map(|id| self.get(id))
    }

    pub fn homes_of(&self, shape: u64) -> impl Iterator<Item = (&str, Count)> {
        let homes = self.by_shape.get(&shape).into_iter().flatten();
        homes.map(|(slot, count)| (self.homes[*slot as usize].node.as_str(), *count))
    }
}
