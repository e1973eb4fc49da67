//! ResourceSlices: the devices that a DRA driver offers.

use std::collections::BTreeMap;

use plimsoll_proto::v1::device_attribute::Value;
use plimsoll_proto::v1::{self, Device, DeviceAttribute, TaintEffect};
use serde::Deserialize;

use super::selectors::NodeSelector;
use crate::decode::quantity::Quantity;
use crate::decode::{Object, Unread};

/// For one driver of a group.
pub(super) const MOST_DECLARED: i64 = 128;

#[derive(PartialEq)]
pub(crate) struct Slice {
    /// `<driver>/<pool>`.
    pub pool: String,
    pub generation: i64,
    /// How many slices the pool has in this generation.
    pub count: usize,
    pub devices: Vec<Offered>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Offered {
    pub device: Device,
    /// Empty if it is no one node's.
    pub node: String,
    /// The nodes that then reach it. `None` is all.
    pub nodes: Option<v1::NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SliceSpec {
    driver: String,
    pool: Pool,
    node_name: String,
    node_selector: Option<NodeSelector>,
    devices: Vec<DeviceSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pool {
    name: String,
    generation: i64,
    resource_slice_count: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceSpec {
    name: String,
    attributes: BTreeMap<String, Attribute>,
    capacity: BTreeMap<String, Capacity>,
    node_name: String,
    node_selector: Option<NodeSelector>,
    taints: Vec<Taint>,
    consumes_counters: Vec<Unread>,
    allow_multiple_allocations: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attribute {
    int: Option<i64>,
    bool: Option<bool>,
    string: Option<String>,
    version: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capacity {
    value: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Taint {
    key: String,
    value: String,
    effect: String,
}

pub(crate) fn slice(Object { spec, .. }: Object<SliceSpec>) -> Slice {
    let pool = format!("{}/{}", spec.driver, spec.pool.name);
    let nodes = spec.node_selector.map(v1::NodeSelector::from);
    let offer = |mut x: DeviceSpec| Offered {
        node: match x.node_name.as_str() {
            "" => spec.node_name.clone(),
            own => own.into(),
        },
        nodes: x.node_selector.take().map(Into::into).or(nodes.clone()),
        device: device(&spec.driver, &pool, x),
    };
    Slice {
        devices: spec.devices.into_iter().map(offer).collect(),
        generation: spec.pool.generation,
        count: spec.pool.resource_slice_count,
        pool,
    }
}

fn device(driver: &str, pool: &str, spec: DeviceSpec) -> Device {
    let qualified = |name: String| {
        if name.contains('/') {
            name
        } else {
            format!("{driver}/{name}")
        }
    };
    let attribute = |(name, x): (String, Attribute)| {
        let value = (x.int.map(Value::Number))
            .or(x.bool.map(Value::Flag))
            .or(x.string.map(Value::Text))
            .or(x.version.map(Value::Version));
        (qualified(name), DeviceAttribute { value })
    };
    // An effect that is not known has none, by the API's rule.
    let taint = |Taint { key, value, effect }| {
        let effect = match effect.as_str() {
            "NoSchedule" => TaintEffect::NoSchedule,
            "NoExecute" => TaintEffect::NoExecute,
            _ => return None,
        };
        Some(v1::Taint {
            key,
            value,
            effect: effect.into(),
        })
    };
    let unmodelled = match () {
        () if !spec.consumes_counters.is_empty() => "are partitions that share counters",
        () if spec.allow_multiple_allocations => "are shared by their capacity",
        () => "",
    };
    let capacity = spec.capacity.into_iter();
    Device {
        id: format!("{pool}/{}", spec.name),
        driver: driver.into(),
        attributes: spec.attributes.into_iter().map(attribute).collect(),
        capacity: capacity
            .map(|(name, x)| (qualified(name), x.value.to_string()))
            .collect(),
        taints: spec.taints.into_iter().filter_map(taint).collect(),
        unmodelled: unmodelled.into(),
        ..Device::default()
    }
}

/// The devices that annotations declare, as Cluster Autoscaler makes them up.
pub(crate) fn declared(driver: &str, count: i64) -> impl Iterator<Item = Device> {
    let value = Some(Value::Text("gpu".into()));
    let device = Device {
        driver: driver.into(),
        attributes: [(format!("{driver}/type"), DeviceAttribute { value })].into(),
        ..Device::default()
    };
    std::iter::repeat_n(device, count.clamp(0, MOST_DECLARED) as usize)
}
