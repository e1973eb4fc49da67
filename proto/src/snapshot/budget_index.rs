//! Finds the disruption budgets that may select a pod, without trying all of its namespace.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rustc_hash::FxHashMap;

use crate::contract::v1::{Budget, Operator, Requirement, Shape};

/// Each budget is filed under one thing that its pods must have: the one that the fewest other
/// budgets ask for. So the index depends on the budgets alone, and not on their history.
#[derive(Clone, Debug, Default)]
pub(crate) struct BudgetIndex {
    ids: Vec<String>,
    /// Places in `ids`, by [`slot`].
    filed: FxHashMap<u64, Vec<usize>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Coverage {
    /// The budgets that select a shape, by their places in the order of all budgets' ids.
    pub places: Vec<usize>,
    /// How many selectors were tried to find them.
    pub tried: usize,
}

/// A label, a key with any value, or with an empty key the whole namespace.
fn slot(namespace: &str, key: &str, value: Option<&str>) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((namespace, key, value))
}

/// The slots of which a pod must have one to pass. Empty if it can pass with none.
fn slots(namespace: &str, test: &Requirement) -> Vec<u64> {
    let of = |value| slot(namespace, &test.key, value);
    match test.operator() {
        Operator::In => test.values.iter().map(|x| of(Some(x.as_str()))).collect(),
        Operator::Exists => vec![of(None)],
        _ => Vec::new(),
    }
}

impl BudgetIndex {
    pub fn new(budgets: &BTreeMap<String, Budget>) -> Self {
        let selecting = budgets.values().enumerate().filter_map(|(place, budget)| {
            let (namespace, _) = budget.id.split_once('/')?;
            let tests = budget.selector.as_ref()?.requirements.iter();
            let choices = tests.map(|test| slots(namespace, test));
            let choices: Vec<Vec<u64>> = choices.filter(|slots| !slots.is_empty()).collect();
            Some((place, namespace, choices))
        });
        let selecting: Vec<_> = selecting.collect();
        let mut demand: FxHashMap<u64, usize> = FxHashMap::default();
        for slot in selecting.iter().flat_map(|(.., choices)| choices).flatten() {
            *demand.entry(*slot).or_default() += 1;
        }
        let crowd = |slots: &Vec<u64>| slots.iter().filter_map(|x| demand.get(x)).sum::<usize>();

        let mut index = Self {
            ids: budgets.keys().cloned().collect(),
            ..Self::default()
        };
        for (place, namespace, choices) in selecting {
            let rarest = choices.into_iter().min_by_key(crowd);
            for slot in rarest.unwrap_or_else(|| vec![slot(namespace, "", None)]) {
                let list = index.filed.entry(slot).or_default();
                if list.last() != Some(&place) {
                    list.push(place);
                }
            }
        }
        index
    }

    fn lists<'a>(&'a self, shape: &'a Shape) -> impl Iterator<Item = &'a Vec<usize>> {
        let labels = shape.labels.iter().filter(|(key, _)| !key.is_empty());
        labels
            .flat_map(|(key, value)| [(key.as_str(), Some(value.as_str())), (key.as_str(), None)])
            .chain([("", None)])
            .filter_map(|(key, value)| self.filed.get(&slot(&shape.namespace, key, value)))
    }

    /// The places of all budgets that select the shape, among others.
    fn candidates<'a>(&'a self, shape: &'a Shape) -> impl Iterator<Item = usize> {
        self.lists(shape).flatten().copied()
    }

    pub fn coverage(&self, shape: &Shape, budgets: &BTreeMap<String, Budget>) -> Coverage {
        let selects = |place: &usize| {
            let selector = budgets
                .get(&self.ids[*place])
                .and_then(|x| x.selector.as_ref());
            selector.is_some_and(|x| x.matches(&shape.labels))
        };
        Coverage {
            places: self.candidates(shape).filter(selects).collect(),
            tried: self.count(shape),
        }
    }

    /// The number of [`Self::candidates`].
    fn count(&self, shape: &Shape) -> usize {
        self.lists(shape).map(Vec::len).sum()
    }
}

#[cfg(test)]
mod tests {
    use crate::contract::v1::{Delta, LabelSelector, Removed, Snapshot};
    use crate::snapshot::Cluster;

    use super::*;

    fn budget(id: &str, tests: &[(&str, Operator, &[&str])]) -> Budget {
        let tests = tests.iter().map(|(key, operator, values)| Requirement {
            key: (*key).into(),
            operator: (*operator).into(),
            values: values.iter().map(|value| (*value).into()).collect(),
        });
        let requirements = tests.collect();
        Budget {
            id: id.into(),
            selector: Some(LabelSelector { requirements }),
            ..Budget::default()
        }
    }

    fn holding(budgets: Vec<Budget>) -> Snapshot {
        Snapshot {
            budgets,
            ..Snapshot::default()
        }
    }

    /// For a pod with `chart=db` and `name=7`.
    fn candidates(cluster: &Cluster) -> Vec<String> {
        let shape = Shape {
            namespace: "n".into(),
            labels: [("chart".into(), "db".into()), ("name".into(), "7".into())].into(),
            ..Shape::default()
        };
        let index = cluster.budget_index();
        let mut ids = Vec::from_iter(index.candidates(&shape).map(|x| index.ids[x].clone()));
        ids.sort();
        ids
    }

    #[test]
    fn only_the_budgets_that_may_match_are_tried_and_each_once() {
        let shared = ("chart", Operator::In, &["db"][..]);
        let one_of_many = |index: u32| {
            let name = index.to_string();
            budget(
                &format!("n/{name}"),
                &[shared, ("name", Operator::In, &[&name])],
            )
        };
        let mut budgets: Vec<Budget> = (0..100).map(one_of_many).collect();
        budgets.extend([
            Budget {
                selector: None,
                ..budget("n/a-selects-none", &[])
            },
            budget("n/all", &[]),
            budget("n/exists", &[("name", Operator::Exists, &[])]),
            budget("n/lacks", &[("other", Operator::Exists, &[])]),
            budget("n/not", &[("name", Operator::NotIn, &["1"])]),
            budget("n/twice", &[("name", Operator::In, &["7", "8", "7"])]),
            budget("other/all", &[]),
        ]);
        assert_eq!(
            candidates(&holding(budgets).into()),
            ["n/7", "n/all", "n/exists", "n/not", "n/twice"]
        );
    }

    #[test]
    fn the_index_follows_each_change() {
        let named = |name| holding(vec![budget("n/b", &[("name", Operator::In, &[name])])]);
        let mut cluster = Cluster::from(named("1"));
        assert!(candidates(&cluster).is_empty());
        cluster.apply(Delta {
            changed: Some(named("7")),
            removed: None,
        });
        assert_eq!(candidates(&cluster), ["n/b"]);
        cluster.apply(Delta {
            changed: None,
            removed: Some(Removed {
                budgets: vec!["n/b".into()],
                ..Removed::default()
            }),
        });
        assert!(candidates(&cluster).is_empty());
    }
}
