//! Pods by label, so that listing one workload does not read every pod.

use std::{collections::BTreeSet, sync::Arc};

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::{
    Object,
    object::{entries, items, text},
};

/// The keys of the pods that have each `KEY=VALUE`.
#[derive(Default)]
pub struct LabelIndex(FxHashMap<String, BTreeSet<Arc<str>>>);

fn pairs(pod: &Object) -> impl Iterator<Item = String> {
    entries(pod.labels()).map(|(key, value)| format!("{key}={}", text(value)))
}

impl LabelIndex {
    pub fn note(&mut self, before: Option<&Object>, after: Option<&Object>) {
        if before.map(Object::labels) == after.map(Object::labels) {
            return;
        }
        for (pod, pair) in before
            .into_iter()
            .flat_map(|x| pairs(x).map(move |pair| (x, pair)))
        {
            let keys = self.0.entry(pair.clone()).or_default();
            keys.remove(pod.key());
            if keys.is_empty() {
                self.0.remove(&pair);
            }
        }
        for (pod, pair) in after
            .into_iter()
            .flat_map(|x| pairs(x).map(move |pair| (x, pair)))
        {
            self.0.entry(pair).or_default().insert(pod.key().clone());
        }
    }

    /// In their order, the keys of all pods that a parsed selector may pick. `None` if it asks for no one value.
    pub fn candidates(&self, selector: &Value) -> Option<impl Iterator<Item = &str> + use<'_>> {
        let with_value = |term: &Value| match items(&term["values"]) {
            [value] if term["operator"] == "In" => Some(self.0.get(&format!(
                "{}={}",
                text(&term["key"]),
                text(value)
            ))),
            _ => None,
        };
        let lists = items(&selector["matchExpressions"])
            .iter()
            .filter_map(with_value);
        let fewest = lists.min_by_key(|keys| keys.map_or(0, BTreeSet::len))?;
        Some(fewest.into_iter().flatten().map(|key| &**key))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::selector::parse;

    #[test]
    fn it_follows_pods_that_come_change_their_labels_and_go() {
        let pod = |name: &str, app: &str| {
            Object::from(
                json!({"metadata": {"namespace": "n", "name": name, "labels": {"app": app, "all": "yes"}}}),
            )
        };
        let mut index = LabelIndex::default();
        for name in ["c", "b", "a"] {
            index.note(None, Some(&pod(name, "web")));
        }
        index.note(Some(&pod("b", "web")), Some(&pod("b", "db")));
        index.note(Some(&pod("c", "web")), None);
        let found = |query| Some(Vec::from_iter(index.candidates(&parse(query))?).join(" "));
        assert_eq!(found("all=yes").unwrap(), "n/a n/b");
        assert_eq!(found("all=yes,app=web").unwrap(), "n/a");
        assert_eq!(found("app=none").unwrap(), "");
        assert_eq!([found("app!=web"), found("app in (web,db)")], [None, None]);
    }
}
