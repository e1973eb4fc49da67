//! ResourceSlices: the devices that a DRA driver offers.

use std::collections::BTreeMap;

use plimsoll_proto::v1::device_attribute::Value;
use plimsoll_proto::v1::{self, Counter, Device, DeviceAttribute, Portion, TaintEffect};
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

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
    /// Empty if it is no one node's.
    pub node: String,
    /// The totals of the counters that it gives its pool, by id.
    pub counters: BTreeMap<u64, i64>,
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
    shared_counters: Vec<CounterSet>,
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
    consumes_counters: Vec<CounterSet>,
    allow_multiple_allocations: bool,
    #[serde(alias = "nodeAllocatableResourceMappings")]
    node_allocatable_resources: Option<Unread>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CounterSet {
    #[serde(alias = "counterSet")]
    name: String,
    counters: BTreeMap<String, Capacity>,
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
#[serde(default, rename_all = "camelCase")]
struct Capacity {
    value: Quantity,
    request_policy: Option<RequestPolicy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestPolicy {
    default: Option<Quantity>,
    valid_values: Option<Vec<Quantity>>,
    valid_range: Option<Range>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Range {
    min: Quantity,
    max: Option<Quantity>,
    step: Option<Quantity>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Taint {
    key: String,
    value: String,
    effect: String,
}

impl Taint {
    /// An effect that is not known has none, by the API's rule.
    pub(super) fn convert(self) -> Option<v1::Taint> {
        let effect = match self.effect.as_str() {
            "NoSchedule" => TaintEffect::NoSchedule,
            "NoExecute" => TaintEffect::NoExecute,
            _ => return None,
        };
        Some(v1::Taint {
            key: self.key,
            value: self.value,
            effect: effect.into(),
        })
    }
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
        counters: amounts(&pool, &spec.shared_counters).collect(),
        node: spec.node_name,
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
    let unmodelled = spec
        .node_allocatable_resources
        .map(|_| "take their node's own CPU or memory");
    let counter = |(id, takes)| Counter {
        id,
        takes,
        ..Counter::default()
    };
    let portions = spec
        .capacity
        .iter()
        .filter(|_| spec.allow_multiple_allocations);
    let portions = portions.map(portion).collect();
    let capacity = spec.capacity.into_iter();
    Device {
        id: format!("{pool}/{}", spec.name),
        driver: driver.into(),
        attributes: spec.attributes.into_iter().map(attribute).collect(),
        capacity: capacity
            .map(|(name, x)| (qualified(name), x.value.to_string()))
            .collect(),
        taints: spec.taints.into_iter().filter_map(Taint::convert).collect(),
        unmodelled: unmodelled.unwrap_or_default().into(),
        counters: amounts(pool, &spec.consumes_counters)
            .map(counter)
            .collect(),
        shared: spec.allow_multiple_allocations,
        portions,
        ..Device::default()
    }
}

/// Each counter's id, and its amount.
fn amounts<'a>(pool: &'a str, sets: &'a [CounterSet]) -> impl Iterator<Item = (u64, i64)> + 'a {
    let all = sets
        .iter()
        .flat_map(|set| set.counters.iter().map(move |x| (&set.name, x)));
    all.map(move |(set, (name, x))| {
        (
            xxh3_64(format!("{pool} {set} {name}").as_bytes()),
            x.value.millis(),
        )
    })
}

fn portion((name, capacity): (&String, &Capacity)) -> Portion {
    let (total, policy) = (capacity.value.millis(), capacity.request_policy.as_ref());
    let range = policy.and_then(|x| x.valid_range.as_ref());
    let sizes = policy
        .into_iter()
        .flat_map(|x| x.valid_values.iter().flatten());
    Portion {
        name: name.clone(),
        total,
        left: total,
        usual: policy
            .and_then(|x| x.default)
            .map_or(total, Quantity::millis),
        sizes: sizes.map(|x| x.millis()).collect(),
        least: range.map_or(0, |x| x.min.millis()),
        step: range.and_then(|x| x.step).map_or(0, Quantity::millis),
        most: range.and_then(|x| x.max).map_or(total, Quantity::millis),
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
