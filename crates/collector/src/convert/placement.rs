//! The parts of a pod's spec that say where it may run.

use plimsoll_proto::{Labels, v1};
use serde::Deserialize;

use super::node::Effect;
use super::selectors::{LabelSelector, NodeSelector, NodeSelectorTerm, requirement};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Affinity {
    pub node_affinity: Rules<Option<NodeSelector>, PreferredNodes>,
    pub pod_affinity: Rules<Vec<AffinityTerm>, PreferredPods>,
    pub pod_anti_affinity: Rules<Vec<AffinityTerm>, PreferredPods>,
    #[serde(rename = "*")]
    pub unknown: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Rules<R: Default, P: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: R,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<P>,
    #[serde(rename = "*")]
    pub unknown: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PreferredNodes {
    pub preference: NodeSelectorTerm,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PreferredPods {
    pub pod_affinity_term: AffinityTerm,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AffinityTerm {
    label_selector: Option<LabelSelector>,
    namespaces: Vec<String>,
    namespace_selector: Option<LabelSelector>,
    topology_key: String,
    match_label_keys: Vec<String>,
    mismatch_label_keys: Vec<String>,
    #[serde(rename = "*")]
    pub unknown: String,
}

impl AffinityTerm {
    pub(crate) fn convert(mut self, namespace: &str, labels: &Labels) -> v1::PodAffinityTerm {
        let mut selector = self.label_selector.map(Into::into);
        merge_keys(
            &mut selector,
            &self.match_label_keys,
            v1::Operator::In,
            labels,
        );
        merge_keys(
            &mut selector,
            &self.mismatch_label_keys,
            v1::Operator::NotIn,
            labels,
        );
        if self.namespaces.is_empty() && self.namespace_selector.is_none() {
            self.namespaces.push(namespace.into());
        }
        v1::PodAffinityTerm {
            selector,
            namespaces: self.namespaces,
            namespace_selector: self.namespace_selector.map(Into::into),
            topology_key: self.topology_key,
        }
    }
}

/// The API server does this when it creates a pod, but not to a template.
fn merge_keys(
    selector: &mut Option<v1::LabelSelector>,
    keys: &[String],
    operator: v1::Operator,
    labels: &Labels,
) {
    let Some(selector) = selector else { return };
    for (key, value) in keys.iter().filter_map(|key| labels.get_key_value(key)) {
        if !selector
            .requirements
            .iter()
            .any(|test| test.key == *key && test.operator() == operator)
        {
            selector
                .requirements
                .push(requirement(key, operator, vec![value.clone()]));
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spread {
    max_skew: i32,
    topology_key: String,
    when_unsatisfiable: String,
    label_selector: Option<LabelSelector>,
    min_domains: Option<i32>,
    node_affinity_policy: String,
    node_taints_policy: String,
    match_label_keys: Vec<String>,
    #[serde(rename = "*")]
    pub unknown: String,
}

impl Spread {
    pub(crate) fn is_preference(&self) -> bool {
        self.when_unsatisfiable == "ScheduleAnyway"
    }

    /// The pods from which it would keep a pod apart.
    pub(crate) fn into_term(self) -> AffinityTerm {
        AffinityTerm {
            label_selector: self.label_selector,
            topology_key: self.topology_key,
            match_label_keys: self.match_label_keys,
            ..AffinityTerm::default()
        }
    }

    pub(crate) fn convert(self, labels: &Labels) -> v1::SpreadConstraint {
        let mut selector = self.label_selector.map(Into::into);
        merge_keys(
            &mut selector,
            &self.match_label_keys,
            v1::Operator::In,
            labels,
        );
        v1::SpreadConstraint {
            max_skew: self.max_skew,
            topology_key: self.topology_key,
            selector,
            min_domains: self.min_domains.unwrap_or(1),
            ignore_node_affinity: self.node_affinity_policy == "Ignore",
            honor_node_taints: self.node_taints_policy == "Honor",
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: Effect,
}

impl Toleration {
    /// `None` for an operator that is not modelled: such a toleration is not counted on.
    pub(crate) fn convert(self) -> Option<v1::Toleration> {
        let value = match self.operator.as_str() {
            "" | "Equal" => Some(self.value),
            "Exists" => None,
            _ => return None,
        };
        Some(v1::Toleration {
            key: self.key,
            value,
            effect: self.effect.number(),
        })
    }
}

/// Adds the tolerations that the DaemonSet controller gives every pod.
pub(crate) fn add_daemon_tolerations(tolerations: &mut Vec<v1::Toleration>, host_network: bool) {
    let always = [
        ("not-ready", Effect::NoExecute),
        ("unreachable", Effect::NoExecute),
        ("disk-pressure", Effect::NoSchedule),
        ("memory-pressure", Effect::NoSchedule),
        ("pid-pressure", Effect::NoSchedule),
        ("unschedulable", Effect::NoSchedule),
    ];
    let network = host_network.then_some(("network-unavailable", Effect::NoSchedule));
    for (name, effect) in always.into_iter().chain(network) {
        let added = v1::Toleration {
            key: format!("node.kubernetes.io/{name}"),
            value: None,
            effect: effect.number(),
        };
        if !tolerations.contains(&added) {
            tolerations.push(added);
        }
    }
}

/// Takes out the pin to one node that the DaemonSet controller adds to each pod.
pub(crate) fn unpinned(mut affinity: v1::NodeSelector) -> Option<v1::NodeSelector> {
    affinity
        .terms
        .iter_mut()
        .for_each(|term| term.fields.clear());
    affinity
        .terms
        .iter()
        .all(|term| !term.labels.is_empty())
        .then_some(affinity)
}
