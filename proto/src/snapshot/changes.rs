//! Merging deltas, for a reader that has fallen behind.

use std::collections::BTreeSet;

use crate::contract::v1::{Delta, Removed, Snapshot};
use crate::snapshot::Cluster;

macro_rules! changes {
    ($($kind:ident by $key:ident: $type:ty, in $find:expr;)*) => {
        /// The keys that have changed since a reader was last served. Each is held once, however
        /// often it changed.
        #[derive(Clone, Debug, Default)]
        pub struct Changes {
            policy: bool,
            $($kind: BTreeSet<$type>,)*
        }

        impl Changes {
            pub fn note(&mut self, delta: &Delta) {
                if let Some(changed) = &delta.changed {
                    self.policy |= changed.policy.is_some();
                    $(self.$kind.extend(changed.$kind.iter().map(|item| item.$key.to_owned()));)*
                }
                if let Some(removed) = &delta.removed {
                    $(self.$kind.extend(removed.$kind.iter().cloned());)*
                }
            }

            pub fn len(&self) -> usize {
                usize::from(self.policy) $(+ self.$kind.len())*
            }

            /// The delta that brings the reader up to `cluster`.
            pub fn delta(&self, cluster: &Cluster) -> Delta {
                let (mut changed, mut removed) = (Snapshot::default(), Removed::default());
                changed.policy = self.policy.then(|| cluster.policy().clone());
                $(for key in &self.$kind {
                    let find: for<'a> fn(&'a Cluster, &$type) -> Option<&'a _> = $find;
                    match find(cluster, key) {
                        Some(item) => changed.$kind.push(Clone::clone(item)),
                        None => removed.$kind.push(key.to_owned()),
                    }
                })*
                Delta { changed: Some(changed), removed: Some(removed) }
            }
        }

        impl Delta {
            /// Splits off up to `most` entries, and the policy. `None` once nothing is left.
            pub fn take_chunk(&mut self, most: usize) -> Option<Delta> {
                let (mut changed, mut removed) = (Snapshot::default(), Removed::default());
                let mut room = most.max(1);
                if let Some(rest) = &mut self.changed {
                    changed.policy = rest.policy.take();
                    $(changed.$kind = take_last(&mut rest.$kind, &mut room);)*
                }
                if let Some(rest) = &mut self.removed {
                    $(removed.$kind = take_last(&mut rest.$kind, &mut room);)*
                }
                let chunk = Delta { changed: Some(changed), removed: Some(removed) };
                (!chunk.is_empty()).then_some(chunk)
            }

            pub fn is_empty(&self) -> bool {
                self.changed.as_ref().is_none_or(|x| x.policy.is_none() $(&& x.$kind.is_empty())*)
                    && self.removed.as_ref().is_none_or(|x| true $(&& x.$kind.is_empty())*)
            }
        }
    };
}

changes! {
    groups by id: String, in |cluster, key| cluster.groups().get(key);
    machines by id: String, in |cluster, key| cluster.machines().get(key);
    nodes by name: String, in |cluster, key| cluster.nodes().get(key);
    shapes by id: u64, in |cluster, key| cluster.shape(*key);
    pods by id: String, in |cluster, key| cluster.pod(key);
    budgets by id: String, in |cluster, key| cluster.budgets().get(key);
    daemon_sets by id: String, in |cluster, key| cluster.daemon_sets().get(key);
    namespaces by name: String, in |cluster, key| cluster.namespaces().get(key);
    problems by id: String, in |cluster, key| cluster.problems().get(key);
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

fn take_last<T>(items: &mut Vec<T>, room: &mut usize) -> Vec<T> {
    let taken: Vec<T> = items.drain(items.len().saturating_sub(*room)..).collect();
    *room -= taken.len();
    taken
}
