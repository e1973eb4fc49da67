//! The snapshot's pods, findable by id, by node and by shape.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::block::Block;
use crate::contract::v1::{Pod, PodState};

/// [`Pods::compact`] leaves this many blocks open, so that a small cluster never pays for packing.
const FEW_BLOCKS: usize = 256;

impl Pod {
    /// Whether the pod is on `node`, as opposed to waiting or only nominated for it.
    pub fn is_bound(&self) -> bool {
        matches!(self.state(), PodState::Starting | PodState::Running)
    }

    /// Whether it is Ready, and not being deleted.
    pub fn is_serving(&self) -> bool {
        self.ready && self.gone_by_unix_ms.is_none()
    }
}

/// A number of pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub all: i32,
    /// Those that are not terminating.
    pub live: i32,
    /// Those of them that are Ready.
    pub serving: i32,
}

/// A block's place. Memory runs out long before these do.
type Slot = u32;

#[derive(Clone, Debug, Default)]
pub(crate) struct Pods {
    unbound: BTreeMap<String, Pod>,
    blocks: Vec<Block>,
    vacant: Vec<Slot>,
    by_node: FxHashMap<String, Slot>,
    /// For each bound pod: the hash of its id, and its block.
    by_id: HashTable<(u32, Slot)>,
    /// The blocks that have pods of each shape, in order.
    by_shape: FxHashMap<u64, Vec<(Slot, Count)>>,
}

fn hash(id: &str) -> u32 {
    FxBuildHasher.hash_one(id) as u32
}

/// The table looks at both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Pods {
    /// A full snapshot is about to be read, so its blocks start open.
    pub fn of(pods: Vec<Pod>) -> Self {
        let mut all = Self {
            by_id: HashTable::with_capacity(pods.len()),
            ..Self::default()
        };
        for run in pods.chunk_by(|a, b| a.node == b.node && a.is_bound() == b.is_bound()) {
            if run[0].is_bound() && !all.by_node.contains_key(&run[0].node) {
                let slot = all.slot_for(&run[0].node);
                all.blocks[slot as usize].open_for(run.len());
            }
        }
        pods.into_iter().for_each(|pod| all.set(pod));
        all
    }

    fn slot_for(&mut self, node: &str) -> Slot {
        if let Some(slot) = self.by_node.get(node) {
            return *slot;
        }
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.blocks.push(Block::default());
            self.blocks.len() as Slot - 1
        });
        self.blocks[slot as usize] = Block::new(node.into());
        self.by_node.insert(node.into(), slot);
        slot
    }

    pub fn set(&mut self, pod: Pod) {
        self.remove_bound(&pod.id);
        if !pod.is_bound() {
            self.unbound.insert(pod.id.clone(), pod);
            return;
        }
        self.unbound.remove(&pod.id);
        let (hash, slot) = (hash(&pod.id), self.slot_for(&pod.node));
        self.by_id
            .insert_unique(widened(hash), (hash, slot), |x| widened(x.0));
        self.count(&pod, slot, 1);
        self.blocks[slot as usize].insert(pod);
    }

    pub fn remove(&mut self, id: &str) {
        self.unbound.remove(id);
        self.remove_bound(id);
    }

    fn remove_bound(&mut self, id: &str) {
        let Some((slot, _)) = self.find(id) else {
            return;
        };
        let entry = (hash(id), slot);
        if let Ok(found) = self.by_id.find_entry(widened(entry.0), |x| *x == entry) {
            found.remove();
        }
        if let Some(pod) = self.blocks[slot as usize].remove(id) {
            self.count(&pod, slot, -1);
        }
        if self.blocks[slot as usize].is_empty() {
            self.by_node
                .remove(&std::mem::take(&mut self.blocks[slot as usize]).node);
            self.vacant.push(slot);
        }
    }

    fn count(&mut self, pod: &Pod, slot: Slot, sign: i32) {
        let homes = self.by_shape.entry(pod.shape).or_default();
        let place = homes.partition_point(|home| home.0 < slot);
        if homes.get(place).is_none_or(|home| home.0 != slot) {
            homes.insert(place, (slot, Count::default()));
        }
        let count = &mut homes[place].1;
        count.all += sign;
        count.live += sign * i32::from(pod.gone_by_unix_ms.is_none());
        count.serving += sign * i32::from(pod.is_serving());
        if count.all == 0 {
            homes.remove(place);
        }
        if homes.is_empty() {
            self.by_shape.remove(&pod.shape);
        }
    }

    fn find(&self, id: &str) -> Option<(Slot, &Pod)> {
        let hash = hash(id);
        let mut alike = self.by_id.iter_hash(widened(hash)).filter(|x| x.0 == hash);
        alike.find_map(|&(_, slot)| {
            let block = &self.blocks[slot as usize];
            Some((slot, &block.pods()[block.place_of(id)?]))
        })
    }

    pub fn get(&self, id: &str) -> Option<&Pod> {
        self.find(id)
            .map(|found| found.1)
            .or_else(|| self.unbound.get(id))
    }

    pub(super) fn block(&self, node: &str) -> Option<&Block> {
        Some(&self.blocks[*self.by_node.get(node)? as usize])
    }

    /// In the order of their nodes' names.
    pub(super) fn blocks(&self) -> Vec<&Block> {
        let mut blocks = Vec::from_iter(self.blocks.iter().filter(|block| !block.is_empty()));
        blocks.sort_unstable_by_key(|block| &block.node);
        blocks
    }

    pub fn unbound(&self) -> impl Iterator<Item = &Pod> {
        self.unbound.values()
    }

    pub fn homes_of(&self, shape: u64) -> impl Iterator<Item = (&str, Count)> {
        let homes = self.by_shape.get(&shape).into_iter().flatten();
        homes.map(|(slot, count)| (self.blocks[*slot as usize].node.as_str(), *count))
    }

    pub fn forget_memo(&mut self, node: &str) {
        if let Some(slot) = self.by_node.get(node) {
            self.blocks[*slot as usize].memo.take();
        }
    }

    pub fn forget_memos_with(&mut self, shape: u64) {
        for (slot, _) in self.by_shape.get(&shape).into_iter().flatten() {
            self.blocks[*slot as usize].memo.take();
        }
    }

    pub fn forget_memos(&mut self) {
        self.blocks
            .iter_mut()
            .for_each(|block| drop(block.memo.take()));
    }

    pub fn compact(&mut self) {
        if self.blocks.iter().filter(|block| block.is_open()).count() > FEW_BLOCKS {
            self.blocks.iter_mut().for_each(Block::close);
        }
    }
}
