//! The shared rules, each by itself. The guard's tests have those that judge a step.

mod allocation;
mod capacity;
mod findings;
mod forecast;
mod machines;
mod pods;

use std::collections::BTreeMap;

use plimsoll_proto::v1::{Node, Snapshot};

const NOW: i64 = 100_000_000;

/// Group `a`, with the machine and node `a0`.
fn one_node() -> Snapshot {
    let mut snapshot = Snapshot::with_default_policy();
    snapshot.add_group("a", 1, 0..=5);
    snapshot.add_machine("a", "a0", 0).node = "a0".into();
    snapshot.add_node("a0", Node::of_size(4000, 16 << 30), 0);
    snapshot
}

fn amounts(list: &[(&str, i64)]) -> BTreeMap<String, i64> {
    list.iter()
        .map(|(name, x)| (name.to_string(), *x))
        .collect()
}
