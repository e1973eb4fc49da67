//! MachineSets, MachineDeployments and MachinePools.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use plimsoll_proto::keys::PRICE_ANNOTATION;
use plimsoll_proto::rules::{REVISION_ANNOTATIONS, parse_price};
use plimsoll_proto::v1::{self, Bounds, GroupOptions};
use plimsoll_proto::words::brief;
use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::drift::Stated;
use super::machine_template::MachineTemplate;
use super::node::instance;
use super::selectors::LabelSelector;
use crate::decode::duration::parse_millis;
use crate::decode::{Meta, Object, Raw, key, salvage};
use crate::kinds::apis::{Api, GroupKind};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GroupSpec {
    replicas: Option<i32>,
    selector: LabelSelector,
    cluster_name: String,
    template: MachineTemplate,
    failure_domains: Vec<String>,
    #[serde(rename = "providerIDList")]
    provider_ids: Vec<String>,
    #[serde(rename = "authoritativeAPI")]
    authority: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GroupStatus {
    replicas: i32,
    #[serde(rename = "authoritativeAPI")]
    authority: String,
}

/// The group object that owns a Machine or a MachineSet.
#[derive(Clone, PartialEq)]
pub(crate) struct Parent {
    pub id: String,
    pub uid: String,
}

impl Parent {
    pub(crate) fn of(metadata: &Meta, kind: GroupKind) -> Option<Self> {
        let owner = metadata
            .owner_references
            .iter()
            .find(|owner| owner.kind == kind.name())?;
        Some(Self {
            id: kind.id(&key(&metadata.namespace, &owner.name)),
            uid: owner.uid.clone(),
        })
    }

    /// Whether the reference means this object, and not an earlier one of the same name.
    pub(crate) fn is(&self, group: &GroupRecord) -> bool {
        self.uid.is_empty() || group.metadata.uid.is_empty() || self.uid == group.metadata.uid
    }
}

#[derive(PartialEq)]
pub(crate) struct GroupRecord {
    pub api: Api,
    pub kind: GroupKind,
    pub metadata: Meta,
    /// The MachineDeployment of a MachineSet, which is then no group itself.
    pub parent: Option<Parent>,
    pub cluster: String,
    pub replicas: i32,
    /// Whether it wants Machines, or still has some.
    pub is_active: bool,
    pub selector: String,
    /// The same selector, to test labels with.
    pub selection: v1::LabelSelector,
    /// Whether old Machines stay until someone deletes them, and a decrement takes the oldest.
    pub rolls_on_delete: bool,
    pub template: MachineTemplate,
    pub template_hash: u64,
    pub stated: Stated,
    /// Those over which a MachinePool spreads.
    pub failure_domains: Vec<String>,
    pub instances: Vec<String>,
    /// Whether a MachinePool's status lists Nodes.
    pub has_nodes: bool,
    /// `authoritativeAPI` of the spec and of the status.
    pub authority: [String; 2],
    /// Why the object cannot be read. Empty if it can.
    pub unreadable: String,
}

/// A group that cannot be read is kept all the same, because its replicas count toward the limits.
pub(crate) fn group(raw: Raw, api: &Api, kind: GroupKind) -> GroupRecord {
    let whole = raw.value();
    let (object, unreadable) = match Raw::Value(&whole).decode::<Object<GroupSpec, GroupStatus>>() {
        Ok(object) if object.spec.replicas.is_some_and(|replicas| replicas < 0) => {
            (object, "spec.replicas: is negative".into())
        }
        Ok(object) => (object, String::new()),
        Err(why) => (salvaged(&whole), why),
    };
    let Object {
        mut metadata,
        spec,
        status,
    } = object;
    // These change when nothing that is kept does.
    metadata.resource_version = String::new();
    metadata
        .annotations
        .remove("kubectl.kubernetes.io/last-applied-configuration");
    let replicas = spec.replicas.unwrap_or(1).max(0);
    GroupRecord {
        api: api.clone(),
        kind,
        parent: Parent::of(&metadata, GroupKind::Deployment),
        cluster: cluster_name(&metadata, spec.cluster_name, api),
        replicas,
        is_active: replicas > 0 || status.replicas > 0,
        selector: spec.selector.query(),
        selection: spec.selector.into(),
        rolls_on_delete: rolls_on_delete(&whole),
        template: spec.template,
        template_hash: template_hash(&whole),
        stated: Stated::of(&whole["spec"]["template"]["spec"]),
        failure_domains: spec.failure_domains,
        instances: spec.provider_ids.iter().map(|id| instance(id)).collect(),
        has_nodes: whole["status"]["nodeRefs"].get(0).is_some(),
        authority: [spec.authority, status.authority],
        unreadable,
        metadata,
    }
}

/// A paused deployment with several sets follows no decrement at all.
fn rolls_on_delete(object: &Value) -> bool {
    let spec = &object["spec"];
    let strategies = [&spec["rollout"]["strategy"], &spec["strategy"]];
    strategies.iter().any(|x| x["type"] == "OnDelete") && spec["paused"] != true
}

fn salvaged(object: &Value) -> Object<GroupSpec, GroupStatus> {
    Object {
        metadata: Meta::salvaged(object),
        spec: GroupSpec {
            replicas: salvage(object, "/spec/replicas"),
            cluster_name: salvage(object, "/spec/clusterName"),
            ..GroupSpec::default()
        },
        status: GroupStatus {
            replicas: salvage(object, "/status/replicas"),
            ..GroupStatus::default()
        },
    }
}

pub(crate) fn template_hash(object: &Value) -> u64 {
    let mut template = object
        .pointer("/spec/template")
        .cloned()
        .unwrap_or_default();
    template.sort_all_objects();
    xxh3_64(template.to_string().as_bytes())
}

pub(crate) fn cluster_name(metadata: &Meta, in_spec: String, api: &Api) -> String {
    match metadata.labels.get(&api.key("G/cluster-name")) {
        Some(label) if in_spec.is_empty() => label.clone(),
        _ => in_spec,
    }
}

/// A Cluster's `<namespace>/<name>`, or nothing if it has no name.
pub(crate) fn cluster_key(namespace: &str, name: &str) -> String {
    match name {
        "" => String::new(),
        _ => key(namespace, name),
    }
}

impl GroupRecord {
    /// The `<namespace>/<name>` of its Cluster. Empty if it names none.
    pub(crate) fn cluster_key(&self) -> String {
        cluster_key(&self.metadata.namespace, &self.cluster)
    }

    pub(crate) fn id(&self) -> String {
        self.kind.id(&self.metadata.key())
    }

    /// Its name as Cluster API writes it in a label: hashed with FNV-1a, if it is too long for one.
    pub(crate) fn name_in_labels(&self) -> String {
        let name = &self.metadata.name;
        if name.len() <= 63 {
            return name.clone();
        }
        let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hash = name.bytes().fold(0x811c_9dc5, step).to_be_bytes();
        format!("hash_{}_z", BASE64_URL_SAFE_NO_PAD.encode(hash))
    }

    /// The id under which Machines that name it only in a label are filed.
    pub(crate) fn id_in_labels(&self) -> String {
        self.kind
            .id(&key(&self.metadata.namespace, &self.name_in_labels()))
    }

    /// The pause annotation's key, if the object has it.
    pub(crate) fn pause(&self) -> Option<String> {
        self.api
            .pause_key()
            .filter(|key| self.metadata.annotations.contains_key(key))
    }

    pub(crate) fn revision(&self) -> Option<i64> {
        REVISION_ANNOTATIONS
            .iter()
            .find_map(|key| self.metadata.annotation(key))?
            .parse()
            .ok()
    }

    /// The bounds in the annotations. `None` if they do not make it an autoscaled group.
    pub(crate) fn annotated_bounds(&self) -> Result<Option<Bounds>, String> {
        let is_used = |keys: &[String; 2]| {
            keys.iter()
                .any(|key| self.metadata.annotations.contains_key(key))
        };
        let Some([min_key, max_key]) = self.api.bounds_keys().find(is_used) else {
            return Ok(None);
        };
        let read = |key: &str| {
            let text = self.metadata.annotation(key).unwrap_or("0");
            let size = text.parse::<i32>().ok().filter(|size| *size >= 0);
            size.ok_or_else(|| {
                format!(
                    "annotation {key}: \"{}\" is not a whole number of machines",
                    brief(text, 40)
                )
            })
        };
        let (min, max) = (read(&min_key)?, read(&max_key)?);
        if min > max {
            return Err(format!(
                "annotation {min_key}: the minimum of {min} is above the maximum of {max}"
            ));
        }
        Ok((max > 0).then_some(Bounds { min, max }))
    }

    /// The hourly price in the annotation, in millionths.
    pub(crate) fn price(&self) -> Result<Option<i64>, String> {
        let price = self.metadata.annotation(PRICE_ANNOTATION).map(parse_price);
        (price.transpose()).map_err(|why| format!("annotation {PRICE_ANNOTATION}: {why}"))
    }

    /// An option that cannot be read is left out, and added to `faults`.
    pub(crate) fn options(&self, faults: &mut Vec<String>) -> GroupOptions {
        let fraction = |text: &str| {
            let number = text
                .parse()
                .ok()
                .filter(|number| (0.0..=1.0).contains(number));
            number.ok_or_else(|| format!("\"{}\" is not a fraction from 0 to 1", brief(text, 40)))
        };
        GroupOptions {
            utilization_threshold: self.option("scaledownutilizationthreshold", fraction, faults),
            gpu_utilization_threshold: self.option(
                "scaledowngpuutilizationthreshold",
                fraction,
                faults,
            ),
            unneeded_time_ms: self.option("scaledownunneededtime", parse_millis, faults),
            unready_time_ms: self.option("scaledownunreadytime", parse_millis, faults),
            max_provision_time_ms: self.option("maxnodeprovisiontime", parse_millis, faults),
            max_startup_time_ms: self.option("maxnodestartuptime", parse_millis, faults),
        }
    }

    fn option<T>(
        &self,
        name: &str,
        parse: fn(&str) -> Result<T, String>,
        faults: &mut Vec<String>,
    ) -> Option<T> {
        let key = self.api.key(&format!("G/autoscaling-options-{name}"));
        let parsed = parse(&self.metadata.annotation(&key)?.to_lowercase());
        parsed
            .map_err(|why| faults.push(format!("annotation {key}: {why}, so it is ignored")))
            .ok()
    }
}
