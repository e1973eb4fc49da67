//! Each distinct selector of the cluster, compiled once.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::rules::{Selector, Unjudged};
use plimsoll_proto::v1::{Device, DeviceSelector};

use crate::model::ration::{Ration, Want};

/// The different selectors that the namespaces share.
const MOST_SELECTORS: u64 = 1000;
const OVER_SHARE: &str = "is beyond its namespace's share of different ones";

pub(crate) struct Selectors {
    ration: Ration,
    /// By id, as are the others.
    compiled: BTreeMap<u64, Selector>,
    /// The expressions of those that wait for room.
    waiting: BTreeMap<u64, String>,
    /// Why each of the others is not used.
    refused: BTreeMap<u64, String>,
    /// Those that no device has been judged by.
    fresh: BTreeSet<u64>,
    have_refusals_changed: bool,
}

impl Default for Selectors {
    fn default() -> Self {
        Self {
            ration: Ration::new(MOST_SELECTORS),
            compiled: BTreeMap::new(),
            waiting: BTreeMap::new(),
            refused: BTreeMap::new(),
            fresh: BTreeSet::new(),
            have_refusals_changed: false,
        }
    }
}

impl Selectors {
    /// Replaces the selectors of the object that has this kind and key.
    pub(super) fn set<'a>(
        &mut self,
        (kind, key): (&str, &str),
        selectors: impl Iterator<Item = &'a DeviceSelector>,
    ) {
        let selectors = Vec::from_iter(selectors);
        let wants = Vec::from_iter(selectors.iter().map(|x| Want {
            id: x.id,
            weight: 1,
        }));
        for id in self.ration.set(&format!("{key} {kind}"), &wants) {
            self.compiled.remove(&id);
            self.waiting.remove(&id);
            self.refused.remove(&id);
        }
        for DeviceSelector { id, expression } in selectors {
            if !self.ration.is_granted(*id) {
                self.waiting.insert(*id, expression.clone());
            } else if !self.compiled.contains_key(id) && !self.refused.contains_key(id) {
                self.compile(*id, expression);
            }
        }
    }

    fn compile(&mut self, id: u64, expression: &str) {
        self.have_refusals_changed |= self.waiting.remove(&id).is_some();
        match Selector::new(expression) {
            Ok(selector) => {
                self.compiled.insert(id, selector);
                self.fresh.insert(id);
            }
            Err(why) => _ = self.refused.insert(id, why),
        }
    }

    /// Compiles those that have room now. Gives the problem of those that have none.
    pub(super) fn admit(&mut self) -> Option<String> {
        for (id, _) in self.ration.admit() {
            if let Some(expression) = self.waiting.get(&id).cloned() {
                self.compile(id, &expression);
            }
        }
        let namespace = self.ration.waiting_namespaces().next()?;
        Some(format!(
            "namespace {namespace} has used up its share of the {MOST_SELECTORS} different ones, so no node is bought for a pod that needs another"
        ))
    }

    pub(super) fn refusal(&self, id: u64) -> Option<&str> {
        let waits = self.waiting.contains_key(&id).then_some(OVER_SHARE);
        waits.or_else(|| self.refused.get(&id).map(String::as_str))
    }

    pub(super) fn all(&self) -> Vec<u64> {
        self.compiled.keys().copied().collect()
    }

    pub(super) fn take_fresh(&mut self) -> Vec<u64> {
        take(&mut self.fresh).into_iter().collect()
    }

    /// Whether one has got room, or has turned out too costly, since the last call.
    pub(super) fn take_refusals(&mut self) -> bool {
        take(&mut self.have_refusals_changed)
    }

    pub(super) fn trim(&mut self, devices: usize) {
        self.compiled.values_mut().for_each(|x| x.trim(devices));
    }

    /// Notes in the device which of these match it, and forgets those that are no longer in use.
    pub(super) fn judge(&mut self, device: &mut Device, ids: &[u64]) {
        let is_kept = |id: &u64| self.compiled.contains_key(id) && ids.binary_search(id).is_err();
        device.matches.retain(is_kept);
        device.failures.retain(|id, _| is_kept(id));
        for id in ids {
            // The namespaces have equal parts of the budget, and each splits its own among its selectors.
            let parts = || {
                let (namespaces, selectors) = self.ration.holdings(*id);
                namespaces * selectors as usize
            };
            match self.compiled.get_mut(id).map(|x| x.judge(device, parts)) {
                Some(Ok(true)) => device.matches.push(*id),
                Some(Ok(false)) | None => {}
                Some(Err(why @ Unjudged::Failed(_))) => {
                    _ = device.failures.insert(*id, why.to_string())
                }
                Some(Err(why @ Unjudged::TooCostly)) => {
                    self.compiled.remove(id);
                    self.refused.insert(*id, why.to_string());
                    self.have_refusals_changed = true;
                }
            }
        }
        device.matches.sort_unstable();
    }

    /// A selector that fails on a device which is only declared does not match it.
    pub(crate) fn judge_declared(&mut self, mut device: Device) -> Device {
        self.judge(&mut device, &self.all());
        device.failures.clear();
        device
    }
}
