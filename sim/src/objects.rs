use std::{collections::BTreeMap, sync::Arc};

use crate::{Kind, Object};

type Table = BTreeMap<Arc<str>, Object>;

/// API objects by kind, namespace and name. Clones share what neither has changed.
#[derive(Clone, Debug, Default)]
pub struct Objects(BTreeMap<Kind, Arc<Table>>);

pub(crate) fn key(namespace: &str, name: &str) -> String {
    [namespace, "/", name].concat()
}

impl Objects {
    /// Every object of a kind, in order of namespace and name.
    pub fn all<'a>(&'a self, kind: &Kind) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.0
            .get(kind)
            .into_iter()
            .flat_map(|table| table.values())
    }

    pub fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Option<&Object> {
        self.0.get(kind)?.get(key(namespace, name).as_str())
    }

    pub fn node(&self, name: &str) -> Option<&Object> {
        self.get(&Kind::NODE, "", name)
    }

    pub fn count(&self, kind: &Kind) -> usize {
        self.0.get(kind).map_or(0, |table| table.len())
    }

    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.0.keys()
    }

    pub fn insert(&mut self, kind: &Kind, object: Object) {
        let key = key(object.namespace(), object.name());
        self.table(kind).insert(key.into(), object);
    }

    pub(crate) fn remove(&mut self, kind: &Kind, object: &Object) {
        self.table(kind)
            .remove(key(object.namespace(), object.name()).as_str());
    }

    pub(crate) fn remove_kind(&mut self, kind: &Kind) {
        self.0.remove(kind);
    }

    fn table(&mut self, kind: &Kind) -> &mut Table {
        Arc::make_mut(self.0.entry(kind.clone()).or_default())
    }
}
