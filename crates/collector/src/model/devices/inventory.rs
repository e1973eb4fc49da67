//! The devices of each pool that is complete, and what the selectors say of them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::v1::{Device, DeviceSelector};

use super::selectors::{Failures, Selectors};
use crate::convert::device_slice::{Offered, Slice};
use crate::model::index::{Index, replace};

#[derive(Default)]
pub(crate) struct Inventory {
    pub slices: BTreeMap<String, Slice>,
    slices_by_pool: Index,
    pools: BTreeMap<String, Vec<(Offered, Failures)>>,
    pools_by_node: Index,
    /// Each different outcome among the devices on which some selector fails: its matches and failures.
    faults: BTreeSet<(Vec<u64>, Failures)>,
    dirty_pools: BTreeSet<String>,
    /// The node and id of each device that a pool had before it changed.
    departed: Vec<(String, String)>,
}

impl Inventory {
    pub(crate) fn set_slice(&mut self, name: &str, slice: Option<Slice>) {
        let Some(old) = replace(&mut self.slices, name, slice) else {
            return;
        };
        if let Some(old) = old {
            self.slices_by_pool.remove(&old.pool, name);
            self.dirty_pools.insert(old.pool);
        }
        if let Some(new) = self.slices.get(name) {
            self.slices_by_pool.insert(&new.pool, name);
            self.dirty_pools.insert(new.pool.clone());
        }
    }

    /// Adds the pools that have changed to `touched`, and tells whether the faults have.
    pub(super) fn settle(
        &mut self,
        selectors: &mut Selectors,
        fresh: &[u64],
        touched: &mut BTreeSet<String>,
    ) -> bool {
        if fresh.is_empty() && self.dirty_pools.is_empty() {
            return false;
        }
        for (pool, devices) in self.pools.iter_mut().filter(|_| !fresh.is_empty()) {
            for (offered, failures) in devices {
                selectors.judge(&mut offered.device, failures, fresh);
            }
            touched.insert(pool.clone());
        }
        let all = selectors.all();
        for pool in take(&mut self.dirty_pools) {
            for (Offered { node, device, .. }, _) in self.pools.remove(&pool).unwrap_or_default() {
                self.pools_by_node.remove(&node, &pool);
                self.departed.push((node, device.id));
            }
            let mut devices =
                Vec::from_iter(self.current(&pool).map(|x| (x.clone(), Failures::new())));
            for (offered, failures) in &mut devices {
                selectors.judge(&mut offered.device, failures, &all);
                self.pools_by_node.insert(&offered.node, &pool);
            }
            self.pools
                .extend((!devices.is_empty()).then(|| (pool.clone(), devices)));
            touched.insert(pool);
        }
        let devices = || self.pools.values().flatten();
        selectors.trim(devices().count());
        let failing = devices().filter(|(_, failures)| !failures.is_empty());
        let distinct =
            BTreeSet::from_iter(failing.map(|(x, failures)| (&x.device.matches, failures)));
        let faults = BTreeSet::from_iter(distinct.into_iter().map(|(x, y)| (x.clone(), y.clone())));
        std::mem::replace(&mut self.faults, faults) != self.faults
    }

    /// Those of the pool's highest generation, if all its slices are there.
    fn current(&self, pool: &str) -> impl Iterator<Item = &Offered> + use<'_> {
        let mut slices = Vec::from_iter(
            self.slices_by_pool
                .get(pool)
                .filter_map(|x| self.slices.get(x)),
        );
        let highest = slices.iter().map(|x| x.generation).max();
        slices.retain(|x| Some(x.generation) == highest);
        let is_complete = slices.iter().all(|x| x.count == slices.len());
        slices
            .into_iter()
            .filter(move |_| is_complete)
            .flat_map(|x| &x.devices)
    }

    pub(super) fn take_departed(&mut self) -> Vec<(String, String)> {
        take(&mut self.departed)
    }

    pub(super) fn of_pool(&self, pool: &str) -> impl Iterator<Item = &Offered> + use<'_> {
        self.pools
            .get(pool)
            .into_iter()
            .flatten()
            .map(|(offered, _)| offered)
    }

    pub(super) fn of_node<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Device> {
        let offers = self
            .pools_by_node
            .get(node)
            .flat_map(|pool| self.of_pool(pool));
        offers.filter(move |x| x.node == node).map(|x| &x.device)
    }

    /// The failure that these selectors would meet on some device, when each is tried in turn
    /// until one is false. The scheduler then places the pod on no node at all.
    pub(super) fn fault(&self, selectors: &[DeviceSelector]) -> Option<&String> {
        self.faults.iter().find_map(|(matches, failures)| {
            let first = selectors
                .iter()
                .find(|x| matches.binary_search(&x.id).is_err())?;
            failures.get(&first.id)
        })
    }
}
