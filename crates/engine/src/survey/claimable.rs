//! The DRA devices of a node that does not exist, or whose slices are late.

use std::cell::{OnceCell, RefCell};

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Selector, Unjudged, driver_resources, drivers};
use plimsoll_proto::v1::{Device, Node, Shape};
use std::collections::BTreeMap;

use crate::place::is_the_nodes;

/// The devices of one node that are remembered. Memory is limited, so a node that has more seems smaller.
const MOST_REMEMBERED: usize = 128;

/// As they would be on a new node, where only its own pods hold any.
pub(super) fn unused(cluster: &Cluster, devices: &[Device]) -> Vec<Device> {
    let own = Vec::from_iter(devices.iter().filter(|x| is_the_nodes(cluster, x)));
    let fresh = |device: &Device| {
        let is_own = is_the_nodes(cluster, device);
        let mut fresh = Device {
            id: String::new(),
            name: device.short_name().into(),
            holder: if is_own { "a DaemonSet" } else { "" }.into(),
            partly_known: !is_own && !device.holder.is_empty(),
            // A taint tells of one device's health.
            taints: Vec::new(),
            ..device.clone()
        };
        for counter in &mut fresh.counters {
            let drawn = own
                .iter()
                .flat_map(|x| &x.counters)
                .filter(|x| x.id == counter.id);
            counter.left = drawn.fold(counter.total, |left, x| left.saturating_sub(x.takes));
        }
        fresh.portions.iter_mut().for_each(|x| x.left = x.total);
        fresh
    };
    devices.iter().map(fresh).collect()
}

/// How much these devices tell of the next node's. Of a device in use, a driver may list less, or nothing.
pub(super) fn detail<'d>(devices: impl IntoIterator<Item = &'d Device>) -> (usize, usize) {
    devices.into_iter().fold((0, 0), |(facts, whole), x| {
        (
            facts + 1 + x.attributes.len(),
            whole + usize::from(!x.partly_known),
        )
    })
}

/// For each driver, puts back the devices that were seen before, if they tell more than a node does whose
/// pods have claims.
pub(super) fn keep_what_was_seen_free(node: &mut Node, last: &Node, selectors: &Selectors) {
    for (driver, _) in drivers(&last.allocatable) {
        let theirs = || last.devices.iter().filter(|x| x.driver == driver);
        if detail(theirs()) > detail(node.devices.iter().filter(|x| x.driver == driver)) {
            node.devices.retain(|x| x.driver != driver);
            let first = node.devices.len();
            node.devices.extend(theirs().cloned());
            selectors.judge(&mut node.devices[first..]);
            let counts = driver_resources(&node.devices[first..]);
            node.capacity.extend(counts.clone());
            node.allocatable.extend(counts);
        }
    }
}

/// Verdicts are left out, since selectors come and go.
pub(super) fn to_remember(devices: &mut Vec<Device>) {
    devices.truncate(MOST_REMEMBERED);
    for device in devices {
        device.matches.clear();
        device.failures.clear();
    }
}

fn count_of(node: &Node, driver: &str) -> usize {
    node.devices.iter().filter(|x| x.driver == driver).count()
}

/// The model's devices of one driver that the node has yet to get. Declared ones, which have no names,
/// are only a guess at their number, and are all there once any is.
fn missing<'m>(
    node: &Node,
    model: &'m Node,
    driver: &'m str,
) -> impl Iterator<Item = &'m Device> + use<'m> {
    let present = count_of(node, driver);
    let theirs = model.devices.iter().filter(move |x| x.driver == driver);
    theirs
        .skip(present)
        .filter(move |x| present == 0 || !x.short_name().is_empty())
}

/// Whether some driver has fewer devices on the node than on the model.
pub(super) fn lacks(node: &Node, model: &Node) -> bool {
    !model.devices.is_empty()
        && drivers(&model.allocatable)
            .any(|(driver, _)| missing(node, model, driver).next().is_some())
}

/// Adds the devices that the model has beyond the node's.
pub(super) fn complete(node: &mut Node, model: &Node) {
    for (driver, _) in drivers(&model.allocatable) {
        let more = missing(node, model, driver);
        node.devices.extend(more.cloned());
    }
}

/// Gives the node devices for each driver that it only counts, from the first source that has any.
pub(super) fn supply(node: &mut Node, sources: impl Fn() -> [Vec<Device>; 2]) {
    let counted = drivers(&node.allocatable).map(|(driver, _)| driver.to_owned());
    for driver in Vec::from_iter(counted.filter(|driver| count_of(node, driver) == 0)) {
        let own =
            sources().map(|all| Vec::from_iter(all.into_iter().filter(|x| x.driver == driver)));
        let devices = own.into_iter().find(|x| !x.is_empty()).unwrap_or_default();
        node.allocatable.extend(driver_resources(&devices));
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

    pub(super) fn judge(&self, devices: &mut [Device]) {
        for device in devices {
            let mut compiled = self
                .compiled
                .get_or_init(|| self.compile().into())
                .borrow_mut();
            let count = compiled.len();
            for (id, selector) in compiled.iter_mut() {
                match selector.judge(device, || count) {
                    Ok(true) => device.matches.push(*id),
                    Err(why @ Unjudged::Failed(_)) => {
                        _ = device.failures.insert(*id, why.to_string())
                    }
                    Ok(false) | Err(Unjudged::TooCostly) => {}
                }
            }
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
