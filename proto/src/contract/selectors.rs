//! Label and node selectors, as Kubernetes evaluates them.

use crate::contract::Labels;
use crate::contract::v1::{LabelSelector, NodeSelector, NodeSelectorTerm, Operator, Requirement};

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
