//! The devices of each pool that is complete, with their taints and what the selectors say of them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use super::selectors::Selectors;
use crate::convert::device_rule::TaintRule;
use crate::convert::device_slice::{Offered, Slice};
use crate::model::index::{Index, replace};

#[derive(Default)]
pub(crate) struct Inventory {
    pub slices: BTreeMap<String, Slice>,
    pub rules: BTreeMap<String, TaintRule>,
    slices_by_pool: Index,
    pub(super) pools: BTreeMap<String, Pool>,
    pub(super) pools_by_node: Index,
    dirty_pools: BTreeSet<String>,
    /// The nodes that had devices of a pool before it changed.
    pub(super) former_nodes: BTreeSet<String>,
    /// The ids of those of its devices that were no one node's.
    pub(super) former_shared: Vec<String>,
}

pub(super) struct Pool {
    pub offers: Vec<Offered>,
    /// Those that its slices or its devices name.
    pub nodes: BTreeSet<String>,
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

    /// Tells whether anything has changed.
    pub(super) fn set_rule(&mut self, name: &str, rule: Option<TaintRule>) -> bool {
        let Some(old) = replace(&mut self.rules, name, rule) else {
            return false;
        };
        for rule in old.iter().chain(self.rules.get(name)) {
            let pools = self.pools.keys().filter(|pool| rule.is_for(pool));
            self.dirty_pools.extend(pools.cloned());
        }
        true
    }

    /// Adds the pools that have changed to `touched`.
    pub(super) fn settle(
        &mut self,
        selectors: &mut Selectors,
        fresh: &[u64],
        touched: &mut BTreeSet<String>,
    ) {
        if fresh.is_empty() && self.dirty_pools.is_empty() {
            return;
        }
        for (name, pool) in self.pools.iter_mut().filter(|_| !fresh.is_empty()) {
            (pool.offers.iter_mut()).for_each(|x| selectors.judge(&mut x.device, fresh));
            touched.insert(name.clone());
        }
        let all = selectors.all();
        for name in take(&mut self.dirty_pools) {
            if let Some(Pool { offers, nodes }) = self.pools.remove(&name) {
                (nodes.iter()).for_each(|node| self.pools_by_node.remove(node, &name));
                self.former_nodes.extend(nodes);
                let shared = offers.into_iter().filter(|x| x.node.is_empty());
                self.former_shared.extend(shared.map(|x| x.device.id));
            }
            if let Some(mut pool) = self.current(&name) {
                (pool.offers.iter_mut()).for_each(|x| selectors.judge(&mut x.device, &all));
                (pool.nodes.iter()).for_each(|node| self.pools_by_node.insert(node, &name));
                self.pools.insert(name.clone(), pool);
            }
            touched.insert(name);
        }
        selectors.trim(self.pools.values().map(|x| x.offers.len()).sum());
    }

    /// The pool's highest generation, if all its slices are there.
    fn current(&self, pool: &str) -> Option<Pool> {
        let names = self.slices_by_pool.get(pool);
        let mut slices = Vec::from_iter(names.filter_map(|x| self.slices.get(x)));
        let highest = slices.iter().map(|x| x.generation).max()?;
        slices.retain(|x| x.generation == highest);
        if slices.iter().any(|x| x.count != slices.len()) {
            return None;
        }
        let totals = BTreeMap::from_iter(slices.iter().flat_map(|x| &x.counters));
        let rules = Vec::from_iter(self.rules.values().filter(|x| x.is_for(pool)));
        let mut offers = Vec::from_iter(slices.iter().flat_map(|x| &x.devices).cloned());
        for Offered { device, .. } in &mut offers {
            for counter in &mut device.counters {
                match totals.get(&counter.id) {
                    Some(total) => (counter.total, counter.left) = (**total, **total),
                    None => device.unmodelled = "draw on counters that their pool lacks".into(),
                }
            }
            let rules = rules.iter().filter(|x| x.devices.covers(device));
            let taints = Vec::from_iter(rules.filter_map(|x| x.taint.clone()));
            device.taints.extend(taints);
        }
        let nodes = (slices.iter().map(|x| &x.node)).chain(offers.iter().map(|x| &x.node));
        let nodes = BTreeSet::from_iter(nodes.filter(|x| !x.is_empty()));
        let nodes = nodes.into_iter().cloned().collect();
        Some(Pool { offers, nodes })
    }
}

impl TaintRule {
    /// Whether it names this `<driver>/<pool>`. A rule for every pool goes with the claims instead.
    fn is_for(&self, pool: &str) -> bool {
        !self.pool.is_empty() && pool.split_once('/').is_some_and(|x| x.1 == self.pool)
    }
}
