//! Which budgets may select which pods, without trying each on all.

use std::{collections::BTreeSet, sync::Arc};

use rustc_hash::FxHashMap;

use crate::{
    Kind, Object,
    object::{entries, items, text},
};

/// The keys of objects, by a namespace with one label or with none.
type Lists = FxHashMap<String, BTreeSet<Arc<str>>>;

#[derive(Default)]
pub(crate) struct Coverage {
    pods: Lists,
    budgets: Lists,
}

fn tag(object: &Object, key: &str, value: &str) -> String {
    [object.namespace(), " ", key, " ", value].concat()
}

fn tags_of_pod(pod: &Object) -> Vec<String> {
    let labels = entries(pod.labels()).map(|(key, value)| tag(pod, key, text(value)));
    labels.chain([tag(pod, "", "")]).collect()
}

/// Each pod that the budget selects has one of these.
fn tags_of_budget(budget: &Object) -> Vec<String> {
    let selector = &budget["spec"]["selector"];
    let listed = items(&selector["matchExpressions"])
        .iter()
        .find(|x| x["operator"] == "In");
    match (entries(&selector["matchLabels"]).last(), listed) {
        (Some((key, value)), _) => vec![tag(budget, key, text(value))],
        (None, Some(listed)) => (items(&listed["values"]).iter())
            .map(|value| tag(budget, text(&listed["key"]), text(value)))
            .collect(),
        (None, None) => vec![tag(budget, "", "")],
    }
}

fn under<'a>(lists: &'a Lists, tags: &[String]) -> BTreeSet<&'a Arc<str>> {
    tags.iter()
        .filter_map(|tag| lists.get(tag))
        .flatten()
        .collect()
}

impl Coverage {
    pub(crate) fn note(&mut self, kind: &Kind, old: Option<&Object>, new: Option<&Object>) {
        let (lists, tags): (_, fn(&Object) -> Vec<String>) = match kind {
            _ if *kind == Kind::BUDGET => (&mut self.budgets, tags_of_budget),
            _ if *kind == Kind::POD && old.map(Object::labels) != new.map(Object::labels) => {
                (&mut self.pods, tags_of_pod)
            }
            _ => return,
        };
        if let Some(old) = old {
            for tag in tags(old) {
                if lists
                    .get_mut(&tag)
                    .is_some_and(|list| list.remove(old.key()) && list.is_empty())
                {
                    lists.remove(&tag);
                }
            }
        }
        if let Some(new) = new {
            for tag in tags(new) {
                lists.entry(tag).or_default().insert(Arc::clone(new.key()));
            }
        }
    }

    /// The keys of all pods that the budget selects, and maybe of others.
    pub(crate) fn pods_near(&self, budget: &Object) -> BTreeSet<&Arc<str>> {
        under(&self.pods, &tags_of_budget(budget))
    }

    /// The keys of all budgets that select the pod, and maybe of others.
    pub(crate) fn budgets_near(&self, pod: &Object) -> BTreeSet<&Arc<str>> {
        match self.budgets.is_empty() {
            true => BTreeSet::new(),
            false => under(&self.budgets, &tags_of_pod(pod)),
        }
    }
}
