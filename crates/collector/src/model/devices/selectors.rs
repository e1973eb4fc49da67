//! Each distinct selector of the cluster, compiled once.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::rules::{Selector, Unjudged};
use plimsoll_proto::v1::{Device, DeviceSelector};

const MOST_SELECTORS: usize = 1000;

#[derive(Default)]
pub(crate) struct Selectors {
    /// By id: how many objects use each.
    users: BTreeMap<u64, usize>,
    compiled: BTreeMap<u64, Selector>,
    /// Why each of the others is not used.
    refused: BTreeMap<u64, String>,
    /// Those that no device has been judged by.
    fresh: BTreeSet<u64>,
    has_new_refusals: bool,
}

/// By selector: why it fails on a device.
pub(super) type Failures = BTreeMap<u64, String>;

impl Selectors {
    pub(super) fn add<'a>(&mut self, selectors: impl IntoIterator<Item = &'a DeviceSelector>) {
        for DeviceSelector { id, expression } in selectors {
            let users = self.users.entry(*id).or_default();
            *users += 1;
            if *users > 1 {
                continue;
            }
            let compiled = match self.compiled.len() {
                MOST_SELECTORS.. => Err(format!("is one of over {MOST_SELECTORS} different ones")),
                _ => Selector::new(expression),
            };
            match compiled {
                Ok(selector) => {
                    self.compiled.insert(*id, selector);
                    self.fresh.insert(*id);
                }
                Err(why) => _ = self.refused.insert(*id, why),
            }
        }
    }

    pub(super) fn release<'a>(&mut self, selectors: impl IntoIterator<Item = &'a DeviceSelector>) {
        for DeviceSelector { id, .. } in selectors {
            let users = self.users.remove(id).unwrap_or(0);
            if users > 1 {
                self.users.insert(*id, users - 1);
            } else {
                self.compiled.remove(id);
                self.refused.remove(id);
            }
        }
    }

    pub(super) fn refusal(&self, id: u64) -> Option<&String> {
        self.refused.get(&id)
    }

    pub(super) fn all(&self) -> Vec<u64> {
        self.compiled.keys().copied().collect()
    }

    pub(super) fn take_fresh(&mut self) -> Vec<u64> {
        take(&mut self.fresh).into_iter().collect()
    }

    /// Whether one has turned out too costly since the last call.
    pub(super) fn take_refusals(&mut self) -> bool {
        take(&mut self.has_new_refusals)
    }

    pub(super) fn trim(&mut self, devices: usize) {
        self.compiled.values_mut().for_each(|x| x.trim(devices));
    }

    /// Notes in the device which of these match it, and forgets those that are no longer in use.
    pub(super) fn judge(&mut self, device: &mut Device, failures: &mut Failures, ids: &[u64]) {
        let is_kept = |id: &u64| self.compiled.contains_key(id) && ids.binary_search(id).is_err();
        device.matches.retain(is_kept);
        failures.retain(|id, _| is_kept(id));
        let count = self.compiled.len();
        for id in ids {
            match self.compiled.get_mut(id).map(|x| x.judge(device, count)) {
                Some(Ok(true)) => device.matches.push(*id),
                Some(Ok(false)) | None => {}
                Some(Err(why @ Unjudged::Failed(_))) => _ = failures.insert(*id, why.to_string()),
                Some(Err(why @ Unjudged::TooCostly)) => {
                    self.compiled.remove(id);
                    self.refused.insert(*id, why.to_string());
                    self.has_new_refusals = true;
                }
            }
        }
        device.matches.sort_unstable();
    }

    /// A selector that fails on a device which is only declared does not match it.
    pub(crate) fn judge_declared(&mut self, mut device: Device) -> Device {
        self.judge(&mut device, &mut Failures::new(), &self.all());
        device
    }
}
