//! Which pods an affinity term is about.

use crate::contract::Labels;
use crate::contract::v1::{LabelSelector, PodAffinityTerm, Shape};
use crate::snapshot::Cluster;

pub fn term_selects(cluster: &Cluster, term: &PodAffinityTerm, shape: &Shape) -> bool {
    let selects_namespace = |selector: &LabelSelector| {
        let namespace = cluster.namespaces().get(&shape.namespace);
        selector.matches(namespace.map_or(&Labels::new(), |namespace| &namespace.labels))
    };
    (term.selector.as_ref()).is_some_and(|x| x.matches(&shape.labels))
        && (term.namespaces.contains(&shape.namespace)
            || (term.namespace_selector.as_ref()).is_some_and(selects_namespace))
}

/// Whether a pod must be near another, its *anchor*. One that its own terms select needs none: the
/// scheduler lets it be the first of its set.
pub fn follows(cluster: &Cluster, follower: &Shape, anchor: &Shape) -> bool {
    let selects = |shape| (follower.affinity.iter()).all(|term| term_selects(cluster, term, shape));
    selects(anchor) && !selects(follower)
}
