use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;

use crate::{Kind, Object, object::key};

type Listed = BTreeMap<Arc<str>, Object>;

/// API objects by kind, namespace and name. Clones share the kinds that neither has changed.
#[derive(Clone, Debug, Default)]
pub struct Objects(BTreeMap<Kind, Arc<Table>>);

#[derive(Clone, Debug, Default)]
struct Table {
    all: Listed,
    by_node: Index,
    by_owner: Index,
}

#[derive(Clone, Debug, Default)]
struct Index(FxHashMap<String, Listed>);

impl Index {
    fn get(&self, name: &str) -> impl Iterator<Item = &Object> + use<'_> {
        self.0.get(name).into_iter().flat_map(Listed::values)
    }

    /// Moves the object with this key from one list to another.
    fn update(&mut self, key: &Arc<str>, from: Option<&str>, to: Option<(&str, &Object)>) {
        if let Some(from) = from.filter(|from| Some(*from) != to.map(|to| to.0))
            && let Some(list) = self.0.get_mut(from)
        {
            list.remove(key);
            if list.is_empty() {
                self.0.remove(from);
            }
        }
        if let Some((name, object)) = to {
            let list = match self.0.get_mut(name) {
                Some(list) => list,
                None => self.0.entry(name.into()).or_default(),
            };
            list.insert(Arc::clone(key), object.clone());
        }
    }
}

impl Table {
    fn set(&mut self, key: &Arc<str>, new: Option<&Object>) {
        let old = match new {
            Some(new) => self.all.insert(Arc::clone(key), new.clone()),
            None => self.all.remove(key),
        };
        type Name = fn(&Object) -> Option<&str>;
        let indexes: [(&mut Index, Name); 2] = [
            (&mut self.by_node, |x| {
                x.node_name().or((x.kind_name() == "Pod").then_some(""))
            }),
            (&mut self.by_owner, |x| {
                Some(x.owner_name()).filter(|name| !name.is_empty())
            }),
        ];
        for (index, name) in indexes {
            index.update(
                key,
                old.as_ref().and_then(name),
                new.and_then(name).zip(new),
            );
        }
    }
}

impl Objects {
    /// Every object of a kind, in order of namespace and name.
    pub fn all<'a>(&'a self, kind: &Kind) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.0
            .get(kind)
            .into_iter()
            .flat_map(|table| table.all.values())
    }

    /// The Pods or Machines that name a node, in the same order. The empty name gives the unbound Pods.
    pub fn on_node<'a>(
        &'a self,
        kind: &Kind,
        node: &str,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.0
            .get(kind)
            .map(|table| table.by_node.get(node))
            .into_iter()
            .flatten()
    }

    /// The objects of a kind that `owner` controls, in the same order.
    pub fn owned_by<'a, 'o>(
        &'a self,
        kind: &Kind,
        owner: &'o Object,
    ) -> impl Iterator<Item = &'a Object> + use<'a, 'o> {
        let named = self
            .0
            .get(kind)
            .map(|table| table.by_owner.get(owner.name()));
        named.into_iter().flatten().filter(|x| x.is_owned_by(owner))
    }

    pub fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Option<&Object> {
        self.by_key(kind, &key(namespace, name))
    }

    pub(crate) fn by_key(&self, kind: &Kind, key: &str) -> Option<&Object> {
        self.0.get(kind)?.all.get(key)
    }

    pub fn node(&self, name: &str) -> Option<&Object> {
        self.get(&Kind::NODE, "", name)
    }

    pub fn count(&self, kind: &Kind) -> usize {
        self.0.get(kind).map_or(0, |table| table.all.len())
    }

    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.0.keys()
    }

    /// A clone of some kinds. While it lives, a change to one of those copies all of that kind.
    pub(crate) fn only(&self, kinds: &[Kind]) -> Self {
        let tables = kinds.iter().filter_map(|kind| self.0.get_key_value(kind));
        Self(
            tables
                .map(|(kind, table)| (kind.clone(), Arc::clone(table)))
                .collect(),
        )
    }

    pub fn insert(&mut self, kind: &Kind, object: Object) {
        self.table(kind).set(object.key(), Some(&object));
    }

    pub(crate) fn remove(&mut self, kind: &Kind, object: &Object) {
        self.table(kind).set(object.key(), None);
    }

    pub(crate) fn remove_kind(&mut self, kind: &Kind) {
        self.0.remove(kind);
    }

    fn table(&mut self, kind: &Kind) -> &mut Table {
        Arc::make_mut(self.0.entry(kind.clone()).or_default())
    }
}
