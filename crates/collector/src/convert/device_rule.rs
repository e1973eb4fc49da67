//! DeviceTaintRules: how an administrator takes devices out of use, unseen by their slices.

use plimsoll_proto::v1::{self, DevicePattern};
use serde::Deserialize;

use super::device_slice::Taint;
use crate::decode::Object;

#[derive(PartialEq)]
pub(crate) struct TaintRule {
    pub devices: DevicePattern,
    /// Empty is any.
    pub pool: String,
    /// `None` if it keeps no claim away.
    pub taint: Option<v1::Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RuleSpec {
    device_selector: Option<Selector>,
    taint: Taint,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Selector {
    driver: String,
    pool: String,
    device: String,
    #[serde(rename = "*")]
    unknown: String,
}

pub(crate) fn rule(Object { spec, .. }: Object<RuleSpec>) -> Result<TaintRule, String> {
    // Without a selector it is for no device.
    let taint = spec
        .taint
        .convert()
        .filter(|_| spec.device_selector.is_some());
    let Selector {
        driver,
        pool,
        device: name,
        unknown,
    } = spec.device_selector.unwrap_or_default();
    if !unknown.is_empty() {
        return Err("spec.deviceSelector: selects by more than driver, pool and device".into());
    }
    Ok(TaintRule {
        devices: DevicePattern { driver, name },
        pool,
        taint,
    })
}
