//! The CPU architectures on which a workload is known to run. The scheduler does not look at images.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use plimsoll_proto::Cluster;
use plimsoll_proto::keys::ARCH_LABEL;
use plimsoll_proto::v1::{Node, Operator, Shape};
use rustc_hash::FxHashMap;

const OLD_ARCH_LABEL: &str = "beta.kubernetes.io/arch";

/// Whether the pod's own rules say which architectures it runs on. The scheduler then keeps it to those.
pub(crate) fn names_an_architecture(shape: &Shape) -> bool {
    let is_the_key = |key: &String| key == ARCH_LABEL || key == OLD_ARCH_LABEL;
    let terms = shape.node_affinity.iter().flat_map(|x| &x.terms);
    shape.node_selector.keys().any(is_the_key)
        || (terms.flat_map(|term| &term.labels))
            .any(|x| is_the_key(&x.key) && x.operator() == Operator::In)
}

pub(super) type Architectures<'a> = Rc<BTreeSet<&'a str>>;

pub(super) struct Siblings<'a> {
    cluster: &'a Cluster,
    in_cluster: OnceCell<BTreeSet<&'a str>>,
    by_workload: FxHashMap<&'a str, Architectures<'a>>,
}

fn architecture(node: &Node) -> Option<&str> {
    node.labels.get(ARCH_LABEL).map(String::as_str)
}

impl<'a> Siblings<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            in_cluster: OnceCell::new(),
            by_workload: FxHashMap::default(),
        }
    }

    /// Those of the nodes on which pods of its workload are Ready. `None` allows all.
    pub(super) fn architectures(&mut self, shape: &'a Shape) -> Option<Architectures<'a>> {
        if names_an_architecture(shape) {
            return None;
        }
        let (cluster, workload) = (self.cluster, shape.workload());
        let found = self.by_workload.entry(workload).or_insert_with(|| {
            let all = || cluster.nodes().values().filter_map(architecture).collect();
            let shapes = cluster.shapes_of(workload).iter();
            let homes = shapes.flat_map(|shape| cluster.homes_of(*shape));
            let mut found = BTreeSet::new();
            for (node, _) in homes.filter(|(_, count)| count.serving > 0) {
                found.extend(cluster.nodes().get(node).and_then(architecture));
                if found.len() == self.in_cluster.get_or_init(all).len() {
                    break;
                }
            }
            Rc::new(found)
        });
        (!found.is_empty()).then(|| Rc::clone(found))
    }
}

pub(super) fn allows(architectures: &Architectures, node: &Node) -> bool {
    architecture(node).is_none_or(|own| architectures.contains(own))
}
