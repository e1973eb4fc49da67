//! The DRA devices of a node that does not exist, or whose slices are late.

use std::cell::{OnceCell, RefCell};

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Selector, driver_resource, drivers};
use plimsoll_proto::v1::{Device, Node, Shape};
use std::collections::BTreeMap;

use crate::place::is_the_nodes;

/// The devices of one node that are remembered. Memory is limited, and a group that has more grows
/// only from its members.
const MOST_REMEMBERED: usize = 128;

/// As they would be on a new node, where only its own pods hold any.
pub(super) fn unused(cluster: &Cluster, devices: &[Device]) -> Vec<Device> {
    let fresh = |device: &Device| Device {
        id: String::new(),
        holder: if is_the_nodes(cluster, device) {
            "a DaemonSet".into()
        } else {
            String::new()
        },
        // A taint tells of one device's health.
        taints: Vec::new(),
        ..device.clone()
    };
    devices.iter().map(fresh).collect()
}

/// Verdicts are left out, since selectors come and go.
pub(super) fn to_remember(devices: &mut Vec<Device>) {
    if devices.len() > MOST_REMEMBERED {
        devices.clear();
    }
    devices.iter_mut().for_each(|x| x.matches.clear());
}

fn count_of(node: &Node, driver: &str) -> usize {
    node.devices.iter().filter(|x| x.driver == driver).count()
}

/// Whether some driver has fewer devices on the node than on the model.
pub(super) fn lacks(node: &Node, model: &Node) -> bool {
    !model.devices.is_empty()
        && drivers(&model.allocatable)
            .any(|(driver, _)| count_of(node, driver) < count_of(model, driver))
}

/// Adds the devices that the model has beyond the node's.
pub(super) fn complete(node: &mut Node, model: &Node) {
    for (driver, _) in drivers(&model.allocatable) {
        let theirs = model.devices.iter().filter(|x| x.driver == driver);
        node.devices
            .extend(theirs.skip(count_of(node, driver)).cloned());
    }
}

/// Gives the node devices for each driver that it only counts, from the first source that has any.
pub(super) fn supply(node: &mut Node, sources: impl Fn() -> [Vec<Device>; 2]) {
    let counted = drivers(&node.allocatable).map(|(driver, _)| driver.to_owned());
    for driver in Vec::from_iter(counted.filter(|driver| count_of(node, driver) == 0)) {
        let own =
            sources().map(|all| Vec::from_iter(all.into_iter().filter(|x| x.driver == driver)));
        let devices = own.into_iter().find(|x| !x.is_empty()).unwrap_or_default();
        if !devices.is_empty() {
            node.allocatable
                .insert(driver_resource(&driver), devices.len() as i64);
        }
        node.devices.extend(devices);
    }
}

/// Judges remembered devices, which the collector does not see. Compiled on first use.
pub(crate) struct Selectors<'a> {
    cluster: &'a Cluster,
    compiled: OnceCell<RefCell<BTreeMap<u64, Selector>>>,
}

impl<'a> Selectors<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            compiled: OnceCell::new(),
        }
    }

    /// A selector that fails on a device does not match it.
    pub(super) fn judge(&self, devices: &mut [Device]) {
        for device in devices {
            let mut compiled = self
                .compiled
                .get_or_init(|| self.compile().into())
                .borrow_mut();
            let count = compiled.len();
            let matching = (compiled.iter_mut())
                .filter_map(|(id, x)| (x.judge(device, || count) == Ok(true)).then_some(*id));
            device.matches = matching.collect();
        }
    }

    /// Those of the pods for which a node may be bought.
    fn compile(&self) -> BTreeMap<u64, Selector> {
        let cluster = self.cluster;
        let mut shapes: BTreeMap<u64, &Shape> = BTreeMap::new();
        let waiting = cluster
            .unbound_pods()
            .filter_map(|pod| cluster.shape(pod.shape));
        let buffers = cluster.buffers().values().flat_map(|x| &x.pod);
        let requests = cluster
            .requests()
            .values()
            .flat_map(|x| &x.pod_sets)
            .flat_map(|x| &x.pod);
        let may_replace = cluster.allows_replacements();
        let moving = cluster.shapes().take_while(|_| may_replace);
        shapes.extend(
            waiting
                .chain(buffers)
                .chain(requests)
                .chain(moving)
                .map(|x| (x.id, x)),
        );
        let choices = shapes
            .values()
            .flat_map(|x| &x.claims)
            .flat_map(|x| &x.requests)
            .flat_map(|x| &x.choices);
        let texts = BTreeMap::from_iter(
            choices
                .flat_map(|x| &x.selectors)
                .map(|x| (x.id, &x.expression)),
        );
        (texts.into_iter())
            .filter_map(|(id, text)| Some((id, Selector::new(text).ok()?)))
            .collect()
    }
}
