//! What the claims that are allocated have taken of each pool.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::rules::{driver_resource, driver_resources};
use plimsoll_proto::v1::{Device, Node};

use super::Devices;
use crate::convert::device_slice::Offered;

impl Devices {
    /// Gives the node its own devices, in place of those that it has.
    pub(crate) fn equip(&self, node: &mut Node) {
        let pools = self.inventory.pools_by_node.get(&node.name);
        let offers = pools.flat_map(|pool| self.as_held(pool, &node.name));
        let devices = Vec::from_iter(offers.map(|x| x.device));
        let counts = driver_resources(&devices);
        for resources in [&mut node.capacity, &mut node.allocatable] {
            for device in &node.devices {
                resources.remove(&driver_resource(&device.driver));
            }
            resources.extend(counts.clone());
        }
        node.devices = devices;
    }

    /// The pool's devices on one node, or with an empty name those that are no one node's.
    pub(super) fn as_held(&self, name: &str, node: &str) -> Vec<Offered> {
        let Some(pool) = self.inventory.pools.get(name) else {
            return Vec::new();
        };
        let mut drawn: BTreeMap<u64, i64> = BTreeMap::new();
        let drawing = pool
            .offers
            .iter()
            .map(|x| &x.device)
            .filter(|x| !x.counters.is_empty());
        for counter in drawing
            .filter(|x| self.claims_by_device.has(&x.id))
            .flat_map(|x| &x.counters)
        {
            let sum = drawn.entry(counter.id).or_default();
            *sum = sum.saturating_add(counter.takes);
        }
        let mut offers = Vec::from_iter(pool.offers.iter().filter(|x| x.node == node).cloned());
        if pool.nodes.len() == 1 && pool.nodes.contains(node) {
            offers.extend(self.unlisted(name, &pool.offers, node));
        }
        for Offered { device, .. } in &mut offers {
            for counter in &mut device.counters {
                counter.left =
                    (counter.total).saturating_sub(*drawn.get(&counter.id).unwrap_or(&0));
            }
            self.note_holders(device);
        }
        offers
    }

    /// A network driver stops listing a virtual interface while a pod has it. Without these, a busy
    /// node would look like one whose driver has yet to start.
    fn unlisted(&self, pool: &str, listed: &[Offered], node: &str) -> Vec<Offered> {
        let prefix = format!("{pool}/");
        let held = self
            .claims_by_device
            .0
            .range((prefix.clone(), String::new())..);
        let held = held
            .map(|(id, _)| id)
            .take_while(|id| id.starts_with(&prefix));
        let mut ids = BTreeSet::from_iter(held.filter(|id| !id[prefix.len()..].contains('/')));
        listed.iter().for_each(|x| _ = ids.remove(&x.device.id));
        let offer = |id: &String| Offered {
            device: Device {
                id: id.clone(),
                driver: pool.split('/').next().unwrap_or_default().into(),
                ..Device::default()
            },
            node: node.into(),
            nodes: None,
        };
        ids.into_iter().map(offer).collect()
    }

    fn note_holders(&self, device: &mut Device) {
        for key in self.claims_by_device.get(&device.id) {
            let Some(allocation) = self.claims.get(key).and_then(|x| x.allocation.as_ref()) else {
                continue;
            };
            if device.holder.is_empty() {
                device
                    .holder
                    .clone_from(allocation.pods.first().unwrap_or(key));
            }
            for held in allocation.devices.iter().filter(|x| x.id == device.id) {
                // A claim from before the device was offered in shares has all of it.
                device.shared &= held.share.is_some();
                for portion in &mut device.portions {
                    let taken = (held.share.as_ref())
                        .map_or(Some(&portion.total), |x| x.get(&portion.name));
                    portion.left = portion.left.saturating_sub(*taken.unwrap_or(&0));
                }
            }
        }
    }
}
