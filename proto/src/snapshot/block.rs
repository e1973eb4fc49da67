//! The pods of one node. They are kept encoded, in a third of the room, until someone reads them.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use prost::Message;
use prost::bytes::{Bytes, BytesMut};

use crate::contract::v1::{Pod, Snapshot};

#[derive(Clone, Debug, Default)]
pub(super) struct Block {
    pub node: String,
    len: usize,
    /// A `Snapshot` of the pods, in any order. Empty once they have been changed in the open.
    packed: Bytes,
    /// In the order of their ids.
    open: OnceLock<Vec<Pod>>,
    /// What a reader has made of them.
    pub memo: OnceLock<Arc<dyn Any + Send + Sync>>,
}

fn encode(pods: Vec<Pod>) -> Vec<u8> {
    Snapshot {
        pods,
        ..Snapshot::default()
    }
    .encode_to_vec()
}

impl Block {
    pub fn new(node: String) -> Self {
        Self {
            node,
            ..Self::default()
        }
    }

    /// Makes an empty block stay open, with room for so many pods.
    pub fn open_for(&mut self, pods: usize) {
        self.open = Vec::with_capacity(pods).into();
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn is_open(&self) -> bool {
        self.open.get().is_some()
    }

    pub fn pods(&self) -> &[Pod] {
        self.open.get_or_init(|| self.unpack())
    }

    fn unpack(&self) -> Vec<Pod> {
        // These are bytes that we encoded.
        let mut pods = Snapshot::decode(&self.packed[..]).unwrap_or_default().pods;
        pods.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        pods.shrink_to_fit();
        pods
    }

    /// Shows each pod in order, and leaves the block as it is.
    pub fn scan(&self, visit: impl FnMut(&Pod)) {
        match self.open.get() {
            Some(pods) => pods.iter().for_each(visit),
            None => self.unpack().iter().for_each(visit),
        }
    }

    pub fn place_of(&self, id: &str) -> Option<usize> {
        self.pods()
            .binary_search_by(|pod| pod.id.as_str().cmp(id))
            .ok()
    }

    /// The pod must be new to the block.
    pub fn insert(&mut self, pod: Pod) {
        self.len += 1;
        self.memo.take();
        let packed = std::mem::take(&mut self.packed);
        let Some(pods) = self.open.get_mut() else {
            let (mut packed, more) = (Vec::from(BytesMut::from(packed)), encode(vec![pod]));
            // Doubling would leave a quarter of all this memory unused.
            if packed.capacity() - packed.len() < more.len() {
                packed.reserve_exact(more.len() + packed.len() / 8);
            }
            packed.extend(more);
            self.packed = packed.into();
            return;
        };
        let place = match pods.last() {
            Some(last) if last.id > pod.id => pods.partition_point(|x| x.id < pod.id),
            _ => pods.len(),
        };
        if pods.len() == pods.capacity() {
            pods.reserve_exact(1 + pods.len() / 8);
        }
        pods.insert(place, pod);
    }

    pub fn remove(&mut self, id: &str) -> Option<Pod> {
        let place = self.place_of(id)?;
        (self.len, self.packed) = (self.len - 1, Bytes::new());
        self.memo.take();
        Some(self.open.get_mut()?.remove(place))
    }

    /// As a `Snapshot`.
    pub fn encoded(&self) -> Bytes {
        match self.open.get() {
            Some(pods) if self.packed.is_empty() => encode(pods.clone()).into(),
            _ => self.packed.clone(),
        }
    }

    pub fn close(&mut self) {
        if let Some(pods) = self.open.take().filter(|_| self.packed.is_empty()) {
            self.packed = encode(pods).into();
        }
    }
}
