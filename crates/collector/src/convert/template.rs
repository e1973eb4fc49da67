//! What a group declares about a node that it does not have yet.

use std::collections::BTreeMap;

use plimsoll_proto::{Labels, v1::NodeTemplate, words::brief};
use serde::Deserialize;

use super::group::{GroupRecord, template_hash};
use super::node::{Effect, Taint};
use super::{Resources, amounts};
use crate::decode::{Object, Raw, Unread, api_group};
use crate::feeds::Kind;
use crate::quantity::Quantity;

const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";
const ARCH_LABEL: &str = "kubernetes.io/arch";
const OS_LABEL: &str = "kubernetes.io/os";

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct MachineTemplate {
    metadata: Labelled,
    spec: TemplateSpec,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Labelled {
    labels: Labels,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TemplateSpec {
    metadata: Labelled,
    taints: Vec<Taint>,
    infrastructure_ref: Option<InfrastructureRef>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InfrastructureRef {
    api_version: String,
    api_group: Option<String>,
    kind: String,
    name: String,
}

impl MachineTemplate {
    /// The kind and the name of the infrastructure template.
    pub fn infrastructure(&self) -> Option<(Kind, &str)> {
        let reference = self.spec.infrastructure_ref.as_ref()?;
        let group = reference
            .api_group
            .as_deref()
            .unwrap_or(api_group(&reference.api_version));
        Some(((group.into(), reference.kind.clone()), &reference.name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InfrastructureStatus {
    capacity: Resources,
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    architecture: String,
    operating_system: String,
}

#[derive(Clone, Default, PartialEq)]
pub struct Infrastructure {
    capacity: BTreeMap<String, i64>,
    labels: Labels,
    pub hash: u64,
}

pub fn infrastructure(raw: Raw) -> Result<Infrastructure, String> {
    let status = raw.decode::<Object<Unread, InfrastructureStatus>>()?.status;
    let labels = [
        (ARCH_LABEL, status.node_info.architecture),
        (OS_LABEL, status.node_info.operating_system),
    ];
    Ok(Infrastructure {
        capacity: amounts(status.capacity),
        labels: labels
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| (key.into(), value))
            .collect(),
        hash: template_hash(&raw.value()),
    })
}

/// What cannot be read is added to `faults`.
pub fn node_template(
    group: &GroupRecord,
    infrastructure: Infrastructure,
    default_arch: &str,
    faults: &mut Vec<String>,
) -> NodeTemplate {
    let Infrastructure {
        mut capacity,
        mut labels,
        ..
    } = infrastructure;
    capacity.insert("pods".into(), 110);
    if let Err(why) = annotated_capacity(group, &mut capacity) {
        // Half a size could hide what a new node costs against a limit.
        capacity.clear();
        faults.push(format!("{why}, so the size of a new node is not declared"));
    }
    capacity.retain(|_, amount| *amount > 0);

    let (template, dialect) = (&group.template, group.api.dialect);
    if dialect.filters_node_labels {
        let all = template
            .metadata
            .labels
            .iter()
            .chain(&template.spec.metadata.labels);
        labels.extend(
            all.filter(|(key, _)| reaches_node(key))
                .map(|(key, value)| (key.clone(), value.clone())),
        );
    } else {
        labels.extend(template.spec.metadata.labels.clone());
    }
    let pairs = items(group, "labels").filter_map(|item| item.split_once('='));
    labels.extend(pairs.map(|(key, value)| (key.into(), value.into())));

    let mut taints = template.spec.taints.clone();
    for item in items(group, "taints") {
        let Some(taint) = parse_taint(item) else {
            faults.push(format!(
                "annotation {CAPACITY}/taints: \"{}\" is not KEY=VALUE:EFFECT, so it is ignored",
                brief(item, 80)
            ));
            continue;
        };
        taints.retain(|old| {
            !(dialect.annotation_replaces_taint
                && old.key == taint.key
                && old.effect == taint.effect)
        });
        taints.push(taint);
    }

    let mut volume_limits = BTreeMap::new();
    for item in items(group, "csi-driver") {
        match item
            .split_once('=')
            .and_then(|(driver, count)| Some((driver.trim(), count.trim().parse().ok()?)))
        {
            Some((_, 0)) => {}
            Some((driver, count @ 1..)) => drop(volume_limits.insert(driver.into(), count)),
            _ => faults.push(format!(
                "annotation {CAPACITY}/csi-driver: \"{}\" is not DRIVER=COUNT, so it is ignored",
                brief(item, 80)
            )),
        }
    }
    NodeTemplate {
        capacity,
        labels,
        default_labels: [
            (OS_LABEL.into(), "linux".into()),
            (ARCH_LABEL.into(), default_arch.into()),
        ]
        .into(),
        taints: taints.into_iter().map(Into::into).collect(),
        volume_limits,
    }
}

fn items<'a>(group: &'a GroupRecord, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let list = group
        .metadata
        .annotation(&format!("{CAPACITY}/{name}"))
        .unwrap_or_default();
    list.split(',').filter(|item| !item.is_empty())
}

fn annotated_capacity(
    group: &GroupRecord,
    capacity: &mut BTreeMap<String, i64>,
) -> Result<(), String> {
    let is_openshift = group.api.dialect.openshift_capacity;
    let gpu = if is_openshift {
        Some("nvidia.com/gpu")
    } else {
        items(group, "gpu-type").next()
    };
    // The resource, its annotation, and OpenShift's older annotation with its unit.
    let rows = [
        (Some("cpu"), "cpu", Some(("vCPU", 1))),
        (Some("memory"), "memory", Some(("memoryMb", 1 << 20))),
        (Some("ephemeral-storage"), "ephemeral-disk", None),
        (Some("pods"), "maxPods", Some(("maxPods", 1))),
        (gpu, "gpu-count", Some(("GPU", 1))),
    ];
    for (resource, name, older) in rows {
        let Some(resource) = resource else { continue };
        let older = older
            .filter(|_| is_openshift)
            .map(|(name, unit)| (format!("machine.openshift.io/{name}"), unit));
        for (key, unit) in [(format!("{CAPACITY}/{name}"), 1)].into_iter().chain(older) {
            let Some(text) = group
                .metadata
                .annotation(&key)
                .filter(|text| !text.is_empty())
            else {
                continue;
            };
            let quantity = text
                .parse::<Quantity>()
                .map_err(|why| format!("annotation {key}: {why}"))?;
            if unit > 1 && text.parse::<i64>().is_err() {
                return Err(format!(
                    "annotation {key}: \"{}\" is not a whole number of MiB",
                    brief(text, 40)
                ));
            }
            match quantity.amount(resource).saturating_mul(unit) {
                0 => continue,
                ..0 => return Err(format!("annotation {key}: is negative")),
                amount => capacity.insert(resource.into(), amount),
            };
            break;
        }
    }
    Ok(())
}

/// Whether Cluster API copies the label from a Machine to its Node.
fn reaches_node(key: &str) -> bool {
    let domain = key.split_once('/').map_or(key, |(domain, _)| domain);
    let is_within = |parent: &str| {
        domain
            .strip_suffix(parent)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    domain == "node-role.kubernetes.io"
        || is_within("node-restriction.kubernetes.io")
        || is_within("node.cluster.x-k8s.io")
}

fn parse_taint(text: &str) -> Option<Taint> {
    let (pair, effect) = text.split_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let effect = Raw::Value(&effect.into()).decode::<Effect>().ok()?;
    let is_legal = !key.is_empty() && !value.contains('=') && effect != Effect::Any;
    is_legal.then(|| Taint {
        key: key.into(),
        value: value.into(),
        effect,
    })
}
