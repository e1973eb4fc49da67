//! CSIStorageCapacities, and the CSIDrivers that ask the scheduler to heed them.

use plimsoll_proto::v1;
use serde::Deserialize;

use super::selectors::LabelSelector;
use crate::decode::Object;
use crate::decode::quantity::Quantity;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DriverSpec {
    storage_capacity: bool,
}

pub(crate) fn reports_capacity(driver: Object<DriverSpec>) -> bool {
    driver.spec.storage_capacity
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CapacityObject {
    storage_class_name: String,
    node_topology: Option<LabelSelector>,
    capacity: Option<Quantity>,
    maximum_volume_size: Option<Quantity>,
}

/// Storage of one class that some nodes can reach.
#[derive(PartialEq)]
pub(crate) struct Pool {
    pub class: String,
    /// `None` if no node can.
    pub nodes: Option<v1::LabelSelector>,
    /// The largest volume that it has room for, in bytes.
    pub room: i64,
}

pub(crate) fn pool(object: CapacityObject) -> Pool {
    let room = object.maximum_volume_size.or(object.capacity);
    Pool {
        class: object.storage_class_name,
        nodes: object.node_topology.map(Into::into),
        room: room.unwrap_or_default().units(),
    }
}
