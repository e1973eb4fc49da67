//! The snapshot's pods, findable by id and by node.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::v1::{Pod, PodState};

impl Pod {
    /// Whether the pod is on `node`, as opposed to waiting or only nominated for it.
    pub fn is_bound(&self) -> bool {
        matches!(self.state(), PodState::Starting | PodState::Running)
    }
}

/// A pod that is its own key: pods are most of a snapshot, so their ids are stored once.
#[derive(Clone, Debug)]
struct ById(Arc<Pod>);

impl Borrow<str> for ById {
    fn borrow(&self) -> &str {
        &self.0.id
    }
}

impl Hash for ById {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.id.as_str().hash(state);
    }
}

impl PartialEq for ById {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for ById {}

impl PartialOrd for ById {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ById {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.id.cmp(&other.0.id)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Pods {
    by_id: FxHashSet<ById>,
    by_node: FxHashMap<String, BTreeSet<ById>>,
    unbound: BTreeSet<ById>,
}

impl Pods {
    pub fn insert(&mut self, pod: Pod) {
        let pod = ById(Arc::new(pod));
        if let Some(old) = self.by_id.replace(pod.clone()) {
            self.unlist(&old.0);
        }
        if !pod.0.is_bound() {
            self.unbound.insert(pod);
        } else if let Some(listed) = self.by_node.get_mut(&pod.0.node) {
            listed.insert(pod);
        } else {
            self.by_node.insert(pod.0.node.clone(), [pod].into());
        }
    }

    pub fn remove(&mut self, id: &str) {
        if let Some(old) = self.by_id.take(id) {
            self.unlist(&old.0);
        }
    }

    fn unlist(&mut self, pod: &Pod) {
        if !pod.is_bound() {
            self.unbound.remove(pod.id.as_str());
        } else if let Some(listed) = self.by_node.get_mut(&pod.node) {
            listed.remove(pod.id.as_str());
            if listed.is_empty() {
                self.by_node.remove(&pod.node);
            }
        }
    }

    pub fn get(&self, id: &str) -> Option<&Pod> {
        self.by_id.get(id).map(|pod| &*pod.0)
    }

    pub fn on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        self.by_node
            .get(node)
            .into_iter()
            .flatten()
            .map(|pod| &*pod.0)
    }

    pub fn unbound(&self) -> impl Iterator<Item = &Pod> {
        self.unbound.iter().map(|pod| &*pod.0)
    }

    /// Every pod: the unbound ones, then node by node.
    pub fn all(&self) -> impl Iterator<Item = &Pod> {
        let mut nodes: Vec<&String> = self.by_node.keys().collect();
        nodes.sort_unstable();
        self.unbound()
            .chain(nodes.into_iter().flat_map(|node| self.on(node)))
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }
}
