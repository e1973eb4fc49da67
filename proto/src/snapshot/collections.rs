//! All that goes through each of a snapshot's collections: reading them, copying and encoding a
//! snapshot, and merging deltas for a reader that has fallen behind.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use super::table::with_table;
use crate::contract::v1::{self, Delta, Pod, Removed, Snapshot};
use crate::snapshot::Cluster;

const ENTRIES_AT_A_TIME: usize = 200;

/// An entry of a collection that is kept as it comes, by a key of text.
pub trait Entry: PartialEq + Sized {
    fn all_in(cluster: &Cluster) -> &BTreeMap<String, Self>;

    /// The delta that sets the entry, or with `None` removes it.
    fn delta(key: &str, entry: Option<Self>) -> Delta;
}

/// Makes all that follows from the table.
macro_rules! collections {
    ($($kind:ident: $type:ident by $key:ident;)*) => {
        impl Cluster {
            $(pub fn $kind(&self) -> &BTreeMap<String, v1::$type> {
                &self.collections.$kind
            })*

            /// The keys of everything but the bound pods, which [`Self::hosts`] leads to.
            pub fn keys(&self) -> Removed {
                Removed {
                    shapes: self.shapes().map(|shape| shape.id).collect(),
                    pods: self.unbound_pods().map(|pod| pod.id.clone()).collect(),
                    $($kind: self.$kind().keys().cloned().collect(),)*
                }
            }
        }

        $(impl Entry for v1::$type {
            fn all_in(cluster: &Cluster) -> &BTreeMap<String, Self> {
                cluster.$kind()
            }

            fn delta(key: &str, entry: Option<Self>) -> Delta {
                let mut delta = Delta::default();
                match entry {
                    Some(entry) => delta.changed.get_or_insert_default().$kind = vec![entry],
                    None => delta.removed.get_or_insert_default().$kind = vec![key.into()],
                }
                delta
            }
        })*

        copies! {
            cluster, key;
            shapes by id: u64, cluster.shape(*key).cloned(), cluster.shapes().cloned();
            pods by id: String, cluster.pod(key).map(Pod::from), cluster.pods().map(Pod::from);
            $($kind by $key: String, cluster.$kind().get(key).cloned(), cluster.$kind().values().cloned();)*
        }
    };
}

/// Each row: the field, its key, how to copy one entry, and how to copy all.
macro_rules! copies {
    ($cluster:ident, $wanted:ident; $($kind:ident by $key:ident: $type:ty, $one:expr, $all:expr;)*) => {
        impl Cluster {
            /// A copy of everything.
            pub fn snapshot(&self) -> Snapshot {
                let $cluster = self;
                // With no `..`, a new collection does not compile until it is in the table.
                Snapshot { policy: Some(self.policy().clone()), $($kind: $all.collect(),)* }
            }

            /// [`Self::snapshot`], encoded, with only a few entries copied at a time. It is one large
            /// block, which the allocator gives back to the system, where it would keep many small ones.
            pub fn encoded_snapshot(&self) -> Vec<u8> {
                let ($cluster, policy) = (self, Some(self.policy().clone()));
                let mut bytes = Snapshot { policy, ..Snapshot::default() }.encode_to_vec();
                $(let mut entries = $all.peekable();
                while entries.peek().is_some() {
                    let $kind = entries.by_ref().take(ENTRIES_AT_A_TIME).collect();
                    Snapshot { $kind, ..Snapshot::default() }.encode_raw(&mut bytes);
                })*
                bytes
            }
        }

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
            pub fn delta(&self, $cluster: &Cluster) -> Delta {
                let (mut changed, mut removed) = (Snapshot::default(), Removed::default());
                changed.policy = self.policy.then(|| $cluster.policy().clone());
                $(for $wanted in &self.$kind {
                    match $one {
                        Some(item) => changed.$kind.push(item),
                        None => removed.$kind.push($wanted.to_owned()),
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

            /// Whether all that it has is pods, their shapes, their budgets and their workloads.
            pub fn has_only_pods(&self) -> bool {
                let is_of_pods = |kind| matches!(kind, "pods" | "shapes" | "budgets" | "workloads");
                self.changed.as_ref().is_none_or(|x| x.policy.is_none() $(&& (x.$kind.is_empty() || is_of_pods(stringify!($kind))))*)
                    && self.removed.as_ref().is_none_or(|x| true $(&& (x.$kind.is_empty() || is_of_pods(stringify!($kind))))*)
            }

            pub fn is_empty(&self) -> bool {
                self.changed.as_ref().is_none_or(|x| x.policy.is_none() $(&& x.$kind.is_empty())*)
                    && self.removed.as_ref().is_none_or(|x| true $(&& x.$kind.is_empty())*)
            }
        }
    };
}

with_table!(collections);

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
