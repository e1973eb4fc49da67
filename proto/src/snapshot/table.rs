//! The one list of a snapshot's collections, and the maps that keep them.

use std::collections::BTreeMap;

use crate::contract::v1::{self, Removed, Snapshot};

/// Gives the table to a macro. Each row: the field, the type of its entries, and their key. Shapes
/// and pods are kept in forms of their own, and so have no row.
macro_rules! with_table {
    ($reader:ident) => {
        $reader! {
            groups: Group by id;
            machines: Machine by id;
            nodes: Node by name;
            budgets: Budget by id;
            daemon_sets: DaemonSet by id;
            namespaces: Namespace by name;
            problems: Problem by id;
            scaling_policies: ScalingPolicy by id;
            quotas: Quota by id;
            buffers: Buffer by id;
            single_replicas: SingleReplica by id;
            shared_devices: SharedDevice by id;
            requests: CapacityRequest by id;
            workloads: Workload by id;
        }
    };
}
pub(super) use with_table;

macro_rules! maps {
    ($($kind:ident: $type:ident by $key:ident;)*) => {
        #[derive(Clone, Debug, Default)]
        pub(super) struct Collections {
            $(pub $kind: BTreeMap<String, v1::$type>,)*
        }

        impl Collections {
            pub fn insert(&mut self, changed: Snapshot) {
                $(put(&mut self.$kind, changed.$kind, |entry| &entry.$key);)*
            }

            pub fn compact(&mut self) {
                $(rebuild(&mut self.$kind);)*
            }

            pub fn remove(&mut self, removed: &Removed) {
                $(for key in &removed.$kind {
                    self.$kind.remove(key);
                })*
            }
        }
    };
}

with_table!(maps);

fn put<T>(map: &mut BTreeMap<String, T>, items: Vec<T>, key: fn(&T) -> &String) {
    let is_many = items.len() > map.len() / 16;
    let entries = items.into_iter().map(|item| (key(&item).clone(), item));
    // A tree that is built in bulk has full leaves, and so half the size.
    match is_many {
        true => map.append(&mut entries.collect()),
        false => map.extend(entries),
    }
}

/// A tree that was filled in the order of its keys, as from a list, has half-empty leaves. This fills them.
pub fn rebuild<T: Default + IntoIterator + FromIterator<T::Item>>(tree: &mut T) {
    *tree = std::mem::take(tree).into_iter().collect();
}
