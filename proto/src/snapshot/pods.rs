//! The snapshot's pods, findable by id and by node. They are most of its memory, so each is stored
//! once, in one list, and the indexes hold only its place there.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::contract::v1::{Pod, PodState};

impl Pod {
    /// Whether the pod is on `node`, as opposed to waiting or only nominated for it.
    pub fn is_bound(&self) -> bool {
        matches!(self.state(), PodState::Starting | PodState::Running)
    }
}

/// Memory runs out long before these do.
type Slot = u32;

#[derive(Clone, Debug, Default)]
pub(crate) struct Pods {
    slots: Vec<Pod>,
    vacant: Vec<Slot>,
    by_id: HashTable<Slot>,
    lists: Lists,
}

/// Each pod is in one list, and each list is in the order of the ids.
#[derive(Clone, Debug, Default)]
struct Lists {
    by_node: FxHashMap<String, Vec<Slot>>,
    unbound: Vec<Slot>,
}

fn hash(id: &str) -> u64 {
    FxBuildHasher.hash_one(id)
}

fn id_at(slots: &[Pod], slot: Slot) -> &str {
    &slots[slot as usize].id
}

impl Lists {
    fn change(&mut self, pod: &Pod, change: impl FnOnce(&mut Vec<Slot>)) {
        if !pod.is_bound() {
            return change(&mut self.unbound);
        }
        let list = match self.by_node.get_mut(&pod.node) {
            Some(list) => list,
            None => self.by_node.entry(pod.node.clone()).or_default(),
        };
        change(list);
        if list.is_empty() {
            self.by_node.remove(&pod.node);
        }
    }
}

impl Pods {
    pub fn extend(&mut self, pods: Vec<Pod>) {
        if self.slots.is_empty() {
            return self.adopt(pods);
        }
        for pod in pods {
            self.remove(&pod.id);
            self.insert(pod);
        }
    }

    /// Indexes a full snapshot where it lies, so that it is never in memory twice.
    fn adopt(&mut self, pods: Vec<Pod>) {
        self.slots = pods;
        self.by_id = HashTable::with_capacity(self.slots.len());
        // Backwards, since of two pods with one id the later counts.
        for slot in (0..self.slots.len() as Slot).rev() {
            let pod = &self.slots[slot as usize];
            if self.get(&pod.id).is_some() {
                self.vacant.push(slot);
                continue;
            }
            self.lists.change(pod, |list| list.push(slot));
            self.index(slot);
        }
        let Lists { by_node, unbound } = &mut self.lists;
        for list in by_node.values_mut().chain([unbound]) {
            list.sort_by_key(|slot| id_at(&self.slots, *slot));
        }
    }

    fn insert(&mut self, pod: Pod) {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Pod::default());
            self.slots.len() as Slot - 1
        });
        self.lists.change(&pod, |list| {
            let place = list.partition_point(|x| id_at(&self.slots, *x) < pod.id.as_str());
            list.insert(place, slot);
        });
        self.slots[slot as usize] = pod;
        self.index(slot);
    }

    fn index(&mut self, slot: Slot) {
        let hash_at = |slot: &Slot| hash(id_at(&self.slots, *slot));
        self.by_id.insert_unique(hash_at(&slot), slot, hash_at);
    }

    pub fn remove(&mut self, id: &str) {
        let is_it = |slot: &Slot| id_at(&self.slots, *slot) == id;
        let Ok(entry) = self.by_id.find_entry(hash(id), is_it) else {
            return;
        };
        let (slot, _) = entry.remove();
        self.lists.change(&self.slots[slot as usize], |list| {
            if let Ok(place) = list.binary_search_by_key(&id, |x| id_at(&self.slots, *x)) {
                list.remove(place);
            }
        });
        self.slots[slot as usize] = Pod::default();
        self.vacant.push(slot);
    }

    pub fn get(&self, id: &str) -> Option<&Pod> {
        let is_it = |slot: &Slot| id_at(&self.slots, *slot) == id;
        Some(&self.slots[*self.by_id.find(hash(id), is_it)? as usize])
    }

    fn listed<'a>(&'a self, list: &'a [Slot]) -> impl Iterator<Item = &'a Pod> {
        list.iter().map(|slot| &self.slots[*slot as usize])
    }

    pub fn on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        self.listed(self.lists.by_node.get(node).map_or(&[], Vec::as_slice))
    }

    pub fn unbound(&self) -> impl Iterator<Item = &Pod> {
        self.listed(&self.lists.unbound)
    }

    /// Every pod: the unbound ones, then node by node.
    pub fn all(&self) -> impl Iterator<Item = &Pod> {
        let mut nodes: Vec<&String> = self.lists.by_node.keys().collect();
        nodes.sort_unstable();
        self.unbound()
            .chain(nodes.into_iter().flat_map(|node| self.on(node)))
    }
}
