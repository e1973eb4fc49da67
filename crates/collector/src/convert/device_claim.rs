//! DeviceClasses, ResourceClaims and their templates, and how pods refer to them.

use std::collections::BTreeMap;

use plimsoll_proto::v1::{self, DeviceChoice, DeviceConstraint, DeviceSelector};
use plimsoll_proto::words::brief;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::Resources;
use super::placement::Toleration;
use super::pod_spec::{PodClaim, PodSpec, PodStatus};
use super::selectors::NodeSelector;
use crate::decode::{Object, Raw, Unread, key, salvage};

/// Only with this does Kubernetes take a claim's devices back when its last pod has ended.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// Kubernetes' own limit on a claim's requests, and a pod may have few more claims.
pub(crate) const MOST_REQUESTS: usize = 32;

/// One of a pod's `spec.resourceClaims`. Keys are `<namespace>/<name>`, or empty.
#[derive(Clone, PartialEq)]
pub(crate) struct ClaimUse {
    pub name: String,
    /// Empty until it has been made from its template.
    pub claim: String,
    pub template: String,
}

pub(super) fn claim_uses(namespace: &str, spec: &PodSpec, status: &PodStatus) -> Vec<ClaimUse> {
    let key_of = |name: &str| {
        if name.is_empty() {
            String::new()
        } else {
            key(namespace, name)
        }
    };
    let read = |own: &PodClaim| {
        let made = status
            .resource_claim_statuses
            .iter()
            .find(|x| x.name == own.name);
        // A status without a name says that no claim was needed.
        let is_needed = made.is_none_or(|x| !x.resource_claim_name.is_empty());
        is_needed.then(|| ClaimUse {
            name: own.name.clone(),
            claim: key_of(&made.unwrap_or(own).resource_claim_name),
            template: key_of(&own.resource_claim_template_name),
        })
    };
    spec.resource_claims.iter().filter_map(read).collect()
}

#[derive(PartialEq)]
pub(crate) struct Class {
    pub selectors: Vec<DeviceSelector>,
    /// The extended resource that it serves, besides the one that every class has.
    pub resource: String,
    pub created_ms: i64,
}

/// What a claim or a template asks for.
#[derive(Default, PartialEq)]
pub(crate) struct Wants {
    /// Each choice with the name of its class, whose selectors it lacks.
    pub requests: Vec<Vec<(String, DeviceChoice)>>,
    pub constraints: Vec<DeviceConstraint>,
    /// What of it is not modelled.
    pub unmodelled: Option<String>,
}

impl Wants {
    pub(crate) fn selectors(&self) -> impl Iterator<Item = &DeviceSelector> {
        self.requests
            .iter()
            .flatten()
            .flat_map(|(_, choice)| &choice.selectors)
    }
}

#[derive(PartialEq)]
pub(crate) struct Claim {
    pub wants: Wants,
    pub is_deleting: bool,
    pub is_from_template: bool,
    pub allocation: Option<Allocation>,
}

#[derive(PartialEq)]
pub(crate) struct Allocation {
    /// Those with admin access are left out.
    pub devices: Vec<Held>,
    pub nodes: Option<v1::NodeSelector>,
    /// The keys of the pods for which it is reserved.
    pub pods: Vec<String>,
    /// Whether it ends with the last of those.
    pub ends_with_pods: bool,
}

/// A device that a claim has.
#[derive(PartialEq)]
pub(crate) struct Held {
    pub id: String,
    pub pool: String,
    /// What it takes of each capacity, in thousandths. `None` if it has the device to itself.
    pub share: Option<BTreeMap<String, i64>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClassSpec {
    selectors: Vec<Selector>,
    extended_resource_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Selector {
    cel: Cel,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cel {
    expression: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ClaimSpec {
    devices: Devices,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct TemplateSpec {
    spec: ClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Devices {
    requests: Vec<Request>,
    constraints: Vec<Constraint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    name: String,
    exactly: Option<Choice>,
    first_available: Vec<Choice>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Choice {
    name: String,
    device_class_name: String,
    selectors: Vec<Selector>,
    allocation_mode: String,
    count: i64,
    admin_access: bool,
    tolerations: Vec<Toleration>,
    capacity: Capacity,
    #[serde(rename = "*")]
    unknown: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capacity {
    requests: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Constraint {
    requests: Vec<String>,
    match_attribute: String,
    distinct_attribute: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocation: Option<Allocated>,
    reserved_for: Vec<Consumer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Allocated {
    devices: Results,
    node_selector: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Results {
    results: Vec<Given>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Given {
    driver: String,
    pool: String,
    device: String,
    admin_access: bool,
    #[serde(rename = "shareID")]
    share_id: String,
    consumed_capacity: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Consumer {
    api_group: String,
    resource: String,
    name: String,
}

fn selectors(selectors: Vec<Selector>) -> Vec<DeviceSelector> {
    let convert = |Selector {
                       cel: Cel { expression },
                   }| DeviceSelector {
        id: xxh3_64(expression.as_bytes()),
        expression,
    };
    selectors.into_iter().map(convert).collect()
}

pub(crate) fn class(Object { metadata, spec, .. }: Object<ClassSpec>) -> Class {
    Class {
        selectors: selectors(spec.selectors),
        resource: spec.extended_resource_name,
        created_ms: metadata.created_ms(),
    }
}

pub(crate) fn template(object: Object<TemplateSpec>) -> Wants {
    wants(object.spec.spec)
}

fn wants(ClaimSpec { devices }: ClaimSpec) -> Wants {
    let mut wants = Wants::default();
    let mut decline = |what: &str| wants.unmodelled = Some(what.into());
    for request in devices.requests {
        let alternatives = (request.first_available.into_iter())
            .map(|x| (format!("{}/{}", request.name, x.name), x));
        let mut choices = Vec::new();
        for (name, choice) in (request
            .exactly
            .map(|x| (request.name.clone(), x))
            .into_iter())
        .chain(alternatives)
        {
            match choice.allocation_mode.as_str() {
                _ if !choice.unknown.is_empty() => {
                    decline(&format!("the field {}", brief(&choice.unknown, 80)))
                }
                // One node whose devices break the constraint makes the scheduler fail on all nodes.
                "All" if !devices.constraints.is_empty() => {
                    decline("All devices under a constraint")
                }
                // The scheduler of 1.34 refuses nodes that would serve it.
                "All" if name.contains('/') => decline("All devices in firstAvailable"),
                "" | "ExactCount" | "All" => {}
                _ => decline("an allocationMode that is not known"),
            }
            let count = choice.count.clamp(1, i32::MAX.into()) as i32;
            choices.push((
                choice.device_class_name,
                DeviceChoice {
                    name,
                    selectors: selectors(choice.selectors),
                    count: if choice.allocation_mode == "All" {
                        0
                    } else {
                        count
                    },
                    admin_access: choice.admin_access,
                    capacity: thousandths(choice.capacity.requests),
                    barred: Vec::new(),
                    tolerations: choice
                        .tolerations
                        .into_iter()
                        .filter_map(Toleration::convert)
                        .collect(),
                },
            ));
        }
        if choices.is_empty() {
            decline("a request with neither exactly nor firstAvailable");
        }
        wants.requests.push(choices);
    }
    for constraint in devices.constraints {
        let distinct = constraint.match_attribute.is_empty();
        let attribute = match distinct {
            true => constraint.distinct_attribute,
            false => constraint.match_attribute,
        };
        if attribute.is_empty() {
            decline("a constraint other than matchAttribute and distinctAttribute");
        }
        wants.constraints.push(DeviceConstraint {
            attribute,
            requests: constraint.requests,
            distinct,
        });
    }
    wants
}

fn thousandths(amounts: Resources) -> BTreeMap<String, i64> {
    (amounts.into_iter())
        .map(|(name, x)| (name, x.millis()))
        .collect()
}

/// Its devices count as held even if its spec cannot be read.
pub(crate) fn claim(raw: Raw) -> Result<Claim, String> {
    let Object::<Unread, Status> {
        metadata, status, ..
    } = raw.decode()?;
    let finalizers: Vec<String> = salvage(&raw.value(), "/metadata/finalizers");
    let is_pod = |x: &&Consumer| x.api_group.is_empty() && x.resource == "pods";
    let pods = Vec::from_iter(
        status
            .reserved_for
            .iter()
            .filter(is_pod)
            .map(|x| key(&metadata.namespace, &x.name)),
    );
    let name = |x: Given| {
        let pool = format!("{}/{}", x.driver, x.pool);
        (!x.admin_access).then(|| Held {
            id: format!("{pool}/{}", x.device),
            pool,
            share: (!x.share_id.is_empty()).then(|| thousandths(x.consumed_capacity)),
        })
    };
    let unreadable = |why| Wants {
        unmodelled: Some(format!("what cannot be read ({why})")),
        ..Wants::default()
    };
    Ok(Claim {
        wants: (raw.decode::<Object<ClaimSpec>>()).map_or_else(unreadable, |x| wants(x.spec)),
        is_deleting: metadata.is_deleting(),
        is_from_template: metadata.controller().is_some_and(|x| x.kind == "Pod"),
        allocation: status.allocation.map(|allocated| Allocation {
            devices: allocated
                .devices
                .results
                .into_iter()
                .filter_map(name)
                .collect(),
            nodes: allocated.node_selector.map(Into::into),
            ends_with_pods: finalizers.iter().any(|x| x == FINALIZER)
                && pods.len() == status.reserved_for.len(),
            pods,
        }),
    })
}
