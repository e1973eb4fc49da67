//! The three services, whole, in the words of [`crate::world`].

mod apis;
mod ceiling;
mod delegates;
mod devices;
mod engines;
mod events;
mod gangs;
mod hard_times;
mod harm;
mod history;
mod holds;
mod last_look;
mod late_news;
mod neighbours;
mod new_nodes;
mod openshift;
mod operators;
mod policies;
mod races;
mod reasons;
mod removals;
mod replacements;
mod reports;
mod requests;
mod room;
mod savings;
mod steering;
mod successors;
mod surges;
mod tenants;
mod unseen_nodes;
mod upkeep;

use plimsoll_sim::{
    Shape,
    manifest::{Group, Workload},
};

/// A group of nodes with 4 CPUs and 16 GiB.
fn group(name: &str, replicas: usize, min: usize, max: usize) -> Group {
    Group::new(name, replicas)
        .bounds(min, max)
        .shape(Shape::new(4, 16))
}

/// Pods of which each such node holds one, and is then too busy to go.
fn big_pods(name: &str, replicas: usize) -> Workload {
    Workload::new(name, replicas).cpu("3").memory("1Gi")
}

/// A pod that fits beside a big one.
fn small_pod(name: &str) -> Workload {
    Workload::new(name, 1).cpu("500m")
}

/// The nodes that are not among the busy ones.
fn idle(nodes: &[String], busy: &[String]) -> Vec<String> {
    nodes
        .iter()
        .filter(|node| !busy.contains(node))
        .cloned()
        .collect()
}

/// The value with which Cluster Autoscaler marks a Machine.
const STALE_MARK: &str = "2020-04-07 02:15:20.314564427 +0000 UTC m=+702.255500233";
