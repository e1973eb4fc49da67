//! CapacityBuffers, before they are joined with what they refer to.

use std::collections::BTreeMap;

use plimsoll_proto::v1::Origin;
use serde::Deserialize;

use super::{Resources, amounts, origin};
use crate::decode::{Conditions, Meta, Object, Raw, salvage};

const STRATEGY: &str = "buffer.x-k8s.io/active-capacity";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part {
    pod_template_ref: Option<Reference>,
    scalable_ref: Option<Reference>,
    replicas: Option<u32>,
    percentage: Option<u32>,
    limits: Resources,
    conditions: Conditions,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reference {
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

#[derive(PartialEq)]
pub(crate) struct BufferRecord {
    pub origin: Origin,
    pub created_ms: i64,
    pub wish: Result<Wish, String>,
}

#[derive(PartialEq)]
pub(crate) struct Wish {
    /// A workload, or else a PodTemplate.
    pub source: Reference,
    pub follows_workload: bool,
    pub replicas: Option<i64>,
    pub percentage: Option<i64>,
    pub limits: BTreeMap<String, i64>,
}

/// From the spec, or else from the status that another controller wrote. `None` if the buffer is
/// someone else's, or that controller has not found it ready.
pub(crate) fn buffer(raw: Raw, from_spec: bool) -> Option<BufferRecord> {
    let object = raw.value();
    let strategy: String = salvage(&object, "/spec/provisioningStrategy");
    if !matches!(strategy.as_str(), "" | STRATEGY) {
        return None;
    }
    let wish = match raw.decode::<Object<Part, Part>>() {
        Ok(read) if from_spec => wish(read.spec),
        Ok(read) if read.status.conditions.is("ReadyForProvisioning", "True") => wish(read.status),
        Ok(_) => return None,
        Err(why) => Err(why),
    };
    Some(BufferRecord {
        origin: origin(&object),
        created_ms: Meta::salvaged(&object).created_ms(),
        wish,
    })
}

fn wish(part: Part) -> Result<Wish, String> {
    let (source, follows_workload) = match (part.pod_template_ref, part.scalable_ref) {
        (Some(template), None) => (template, false),
        (None, Some(workload)) => (workload, true),
        _ => return Err("spec: needs either podTemplateRef or scalableRef".into()),
    };
    Ok(Wish {
        source,
        follows_workload,
        replicas: part.replicas.map(Into::into),
        percentage: part.percentage.filter(|_| follows_workload).map(Into::into),
        limits: amounts(part.limits),
    })
}
