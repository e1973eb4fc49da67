//! Small helpers for the model's maps.

use std::collections::{BTreeMap, BTreeSet};

/// Values by key, many to many. Empty keys are not kept.
#[derive(Default)]
pub(crate) struct Index(pub BTreeSet<(String, String)>);

impl Index {
    pub(crate) fn insert(&mut self, key: &str, value: &str) {
        if !key.is_empty() {
            self.0.insert((key.into(), value.into()));
        }
    }

    pub(crate) fn remove(&mut self, key: &str, value: &str) {
        self.0.remove(&(key.into(), value.into()));
    }

    pub(crate) fn get<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a String> + use<'a> {
        let range = (!self.0.is_empty()).then(|| {
            self.0
                .range((key.into(), String::new())..(format!("{key}\0"), String::new()))
        });
        range.into_iter().flatten().map(|(_, value)| value)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.get(key).next().is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn take(&mut self, key: &str) -> Vec<String> {
        let values: Vec<String> = self.get(key).cloned().collect();
        values.iter().for_each(|value| self.remove(key, value));
        values
    }
}

/// Sets or removes an entry. `None` if that changes nothing, else what was there before.
pub(crate) fn replace<T: PartialEq>(
    map: &mut BTreeMap<String, T>,
    key: &str,
    value: Option<T>,
) -> Option<Option<T>> {
    (map.get(key) != value.as_ref()).then(|| match value {
        Some(value) => map.insert(key.into(), value),
        None => map.remove(key),
    })
}

/// The entries of one namespace.
pub(crate) fn within<'a, T>(
    map: &'a BTreeMap<String, T>,
    namespace: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    // `0` follows `/`.
    map.range(format!("{namespace}/")..format!("{namespace}0"))
}
