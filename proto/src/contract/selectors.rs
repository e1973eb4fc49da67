//! Label selectors, node selectors and tolerations, as Kubernetes evaluates them.

use crate::contract::Labels;
use crate::contract::keys::REMOVAL_TAINT;
use crate::contract::v1::{
    LabelSelector, Node, NodeSelector, NodeSelectorTerm, Operator, Requirement, Shape, Taint,
    TaintEffect, Toleration,
};

impl Requirement {
    /// Whether the test passes, given the value under its key.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|v| v == value));
        let compared = || match self.values.as_slice() {
            [bound] => Some(value?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
            _ => None,
        };
        match self.operator() {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => compared().is_some_and(|order| order.is_gt()),
            Operator::Lt => compared().is_some_and(|order| order.is_lt()),
            Operator::Unspecified => false,
        }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(String::as_str))
    }
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.requirements.iter().all(|test| test.matches(labels))
    }
}

impl NodeSelectorTerm {
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        let field =
            |test: &Requirement| test.accepts((test.key == "metadata.name").then_some(name));
        !(self.labels.is_empty() && self.fields.is_empty())
            && self.labels.iter().all(|test| test.matches(labels))
            && self.fields.iter().all(field)
    }
}

impl NodeSelector {
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.terms.iter().any(|term| term.matches(name, labels))
    }
}

impl Taint {
    /// Whether it keeps off the pods that do not tolerate it.
    pub fn is_hard(&self) -> bool {
        matches!(
            self.effect(),
            TaintEffect::NoSchedule | TaintEffect::NoExecute
        )
    }
}

impl Toleration {
    fn covers(&self, key: &str, value: &str, effect: TaintEffect) -> bool {
        (self.key.is_empty() || self.key == key)
            && self.value.as_ref().is_none_or(|x| x == value)
            && [TaintEffect::Unspecified, effect].contains(&self.effect())
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.covers(&taint.key, &taint.value, taint.effect())
    }
}

impl Shape {
    pub fn tolerates(&self, key: &str, value: &str, effect: TaintEffect) -> bool {
        self.tolerations
            .iter()
            .any(|x| x.covers(key, value, effect))
    }

    pub fn tolerates_removal(&self) -> bool {
        self.tolerates(REMOVAL_TAINT, "", TaintEffect::NoSchedule)
    }

    /// `unmodelled`, for one who honours `claims`.
    pub fn unmodelled_beyond_claims(&self) -> &str {
        if self.unmodelled_is_claims {
            ""
        } else {
            &self.unmodelled
        }
    }

    /// Whether a claim's devices go with it, and only once all its pods have ended.
    pub fn shares_devices(&self) -> bool {
        self.claims.iter().any(|claim| !claim.shared_as.is_empty())
    }

    /// Whether its node selector and required node affinity match.
    pub fn selects(&self, node: &Node) -> bool {
        let mut wanted = self.node_selector.iter();
        wanted.all(|(key, value)| node.labels.get(key) == Some(value))
            && self
                .node_affinity
                .iter()
                .all(|x| x.matches(&node.name, &node.labels))
    }

    /// A feature that it needs, and that the node does not declare.
    pub fn feature_missing_on(&self, node: &Node) -> Option<&String> {
        self.features.iter().find(|x| !node.features.contains(x))
    }

    pub fn reaches_its_volumes_from(&self, node: &Node) -> bool {
        (self.volume_affinity.iter()).all(|selector| selector.matches(&node.name, &node.labels))
    }
}
