//! Gives each DaemonSet's future pod the priority that admission would give it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::v1::DaemonSet;
use serde::Deserialize;

use super::index::replace;
use super::{pods::Pods, store::Store};
use crate::convert::pod::seal;
use crate::kinds::spec::ControllerKind;

/// That of `system-cluster-critical`. A pod whose priority is unknown is not counted on to yield.
const UNKNOWN_PRIORITY: i32 = 2_000_000_000;

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PriorityClass {
    value: i32,
    global_default: bool,
}

#[derive(Default)]
pub(crate) struct Daemons {
    pub classes: BTreeMap<String, PriorityClass>,
    /// Each DaemonSet as it is written, with the name of its class.
    sets: BTreeMap<String, (DaemonSet, String)>,
    /// Those that have changed, and those whose class is unknown, which only their pods tell of.
    open: BTreeSet<String>,
}

impl Daemons {
    pub(crate) fn set(&mut self, id: &str, set: Option<(DaemonSet, String)>) {
        if replace(&mut self.sets, id, set).is_some() {
            self.open.insert(id.into());
        }
    }

    pub(crate) fn set_class(&mut self, name: &str, class: Option<PriorityClass>) {
        if replace(&mut self.classes, name, class).is_some() {
            self.open.extend(self.sets.keys().cloned());
        }
    }

    pub(crate) fn settle(&mut self, pods: &Pods, store: &mut Store) {
        for id in take(&mut self.open) {
            let Some((set, class)) = self.sets.get(&id) else {
                store.set::<DaemonSet>(&id, None);
                continue;
            };
            let mut set = set.clone();
            if let Some(pod) = set.pod.as_mut().filter(|pod| pod.priority == 0) {
                pod.priority = self.priority(class).unwrap_or_else(|| {
                    self.open.insert(id.clone());
                    let controller = (ControllerKind::DaemonSet, id.clone());
                    (pods.priority_under(controller, store)).unwrap_or(UNKNOWN_PRIORITY)
                });
                seal(pod, "");
            }
            store.set(&id, Some(set));
        }
    }

    pub(crate) fn priority(&self, class: &str) -> Option<i32> {
        let defaults = self.classes.values().filter(|x| x.global_default);
        match self.classes.get(class) {
            Some(class) => Some(class.value),
            None if class.is_empty() => Some(defaults.map(|x| x.value).min().unwrap_or(0)),
            None if class.starts_with("system-") => Some(UNKNOWN_PRIORITY),
            None => None,
        }
    }
}
