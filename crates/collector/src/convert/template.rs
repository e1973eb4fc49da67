//! What a group declares about a node that it does not have yet.

use std::collections::BTreeMap;

use plimsoll_proto::keys::{
    ARCH_LABEL, CAPACITY_PREFIX as CAPACITY, INSTANCE_TYPE_LABEL, OS_LABEL, WORKER_LABEL,
    ZONE_LABEL,
};
use plimsoll_proto::rules::driver_resource;
use plimsoll_proto::v1::{ImpliedNode, NodeTemplate};
use plimsoll_proto::{Labels, words::brief};
use serde::Deserialize;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::device_slice::MOST_DECLARED;
use super::group::{GroupRecord, template_hash};
use super::node::{Effect, Taint};
use super::provider::Provider;
use super::{Resources, amounts};
use crate::decode::quantity::Quantity;
use crate::decode::{Object, Raw, Unread};

const NVIDIA_GPU: &str = "nvidia.com/gpu";
/// Where an infrastructure template, or a pool's infrastructure, has the settings of one machine.
const MACHINE_SETTINGS: [&str; 3] = [
    "/spec/template/spec",
    "/spec/awsLaunchTemplate",
    "/spec/template",
];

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
pub(crate) struct Infrastructure {
    capacity: BTreeMap<String, i64>,
    labels: Labels,
    provider: Provider,
    pub hash: u64,
}

pub(crate) fn infrastructure(raw: Raw) -> Result<Infrastructure, String> {
    let status = raw.decode::<Object<Unread, InfrastructureStatus>>()?.status;
    let labels = [
        (ARCH_LABEL, status.node_info.architecture),
        (OS_LABEL, status.node_info.operating_system),
    ];
    let whole = raw.value();
    let settings = MACHINE_SETTINGS.iter().find_map(|x| whole.pointer(x));
    // A managed pool has its settings in `spec`, beside any launch template.
    let provider =
        (settings.map(Provider::read).unwrap_or_default()).or(Provider::read(&whole["spec"]));
    // The rest of a pool's `spec` changes as it scales.
    let hash = match whole["spec"].get("template") {
        Some(_) => template_hash(&whole),
        None => xxh3_64(
            json!([
                provider.labels.get(INSTANCE_TYPE_LABEL),
                provider.disk_bytes
            ])
            .to_string()
            .as_bytes(),
        ),
    };
    Ok(Infrastructure {
        provider,
        capacity: amounts(status.capacity),
        labels: labels
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| (key.into(), value))
            .collect(),
        hash,
    })
}

pub(crate) fn provider<'a>(
    group: &'a GroupRecord,
    infrastructure: &'a Infrastructure,
) -> &'a Provider {
    match group.template.spec.infrastructure_ref {
        Some(_) => &infrastructure.provider,
        None => group.template.provider(),
    }
}

/// `None` if nothing is implied.
pub(crate) fn implied_node(
    group: &GroupRecord,
    infrastructure: &Infrastructure,
) -> Option<ImpliedNode> {
    let (template, provider) = (&group.template, provider(group, infrastructure));
    let mut node = ImpliedNode {
        labels: provider.labels.clone(),
        taints: Vec::new(),
        disk_bytes: provider.disk_bytes,
    };
    let domain = match group.failure_domains.as_slice() {
        [only] => only,
        _ => &template.spec.failure_domain,
    };
    if !domain.is_empty() {
        node.labels.insert(ZONE_LABEL.into(), domain.clone());
    }
    let is_labelled = |key: &str, value: &str| {
        let mut all = [&template.metadata, &template.spec.metadata].into_iter();
        all.any(|x| (x.labels.get(key)).is_some_and(|x| x.eq_ignore_ascii_case(value)))
    };
    if is_labelled("machine.openshift.io/cluster-api-machine-role", "worker") {
        node.labels.insert(WORKER_LABEL.into(), String::new());
    }
    // OpenShift's Windows operator sets such machines up, and taints their nodes.
    if is_labelled("machine.openshift.io/os-id", "Windows") {
        node.labels.insert(OS_LABEL.into(), "windows".into());
        let taint = Taint {
            key: "os".into(),
            value: "Windows".into(),
            effect: Effect::NoSchedule,
        };
        node.taints.push(taint.into());
    }
    (node != ImpliedNode::default()).then_some(node)
}

/// What cannot be read is added to `faults`.
pub(crate) fn node_template(
    group: &GroupRecord,
    infrastructure: Infrastructure,
    default_arch: &str,
    faults: &mut Vec<String>,
) -> NodeTemplate {
    let stated = provider(group, &infrastructure);
    let stated = [("cpu", stated.cpu_millis), ("memory", stated.memory_bytes)];
    let Infrastructure {
        mut capacity,
        mut labels,
        ..
    } = infrastructure;
    for (resource, amount) in stated {
        capacity.entry(resource.into()).or_insert(amount);
    }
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
    let counts_as_openshift_does = group
        .metadata
        .annotation("machine.openshift.io/GPU")
        .is_some();
    let claimable = items(group, "dra-driver").next().map(driver_resource);
    let gpu = if claimable.is_some() {
        claimable.as_deref()
    } else if group.api.dialect.gpus_are_nvidias {
        Some(NVIDIA_GPU)
    } else {
        let named = items(group, "gpu-type").next();
        named.or(counts_as_openshift_does.then_some(NVIDIA_GPU))
    };
    // The resource, its annotation, and OpenShift's annotation with its unit. Hosted control planes
    // write the latter on Cluster API too.
    let rows = [
        (Some("cpu"), "cpu", Some(("vCPU", 1))),
        (Some("memory"), "memory", Some(("memoryMb", 1 << 20))),
        (Some("ephemeral-storage"), "ephemeral-disk", None),
        (Some("pods"), "maxPods", Some(("maxPods", 1))),
        (gpu, "gpu-count", Some(("GPU", 1))),
    ];
    for (resource, name, older) in rows {
        let Some(resource) = resource else { continue };
        let older = older.map(|(name, unit)| (format!("machine.openshift.io/{name}"), unit));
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
                amount if Some(resource) == claimable.as_deref() && amount > MOST_DECLARED => {
                    return Err(format!("annotation {key}: is above {MOST_DECLARED}"));
                }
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
