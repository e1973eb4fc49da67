//! Claims, volumes, storage classes and attach limits.

use std::collections::BTreeMap;

use plimsoll_proto::Labels;
use plimsoll_proto::keys::EXPENDABLE_VOLUME;
use plimsoll_proto::v1::{self, Attachment, NodeSelectorTerm, Operator};
use serde::Deserialize;

use super::Resources;
use super::selectors::{NodeSelector, requirement};
use crate::decode::{Meta, Object, Unread, key};

/// In-tree plugins, and the CSI drivers that have taken them over.
const MIGRATED: [(&str, &str); 6] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

/// The labels that tie a volume to a place, each with its present name.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    (
        "topology.kubernetes.io/region",
        "topology.kubernetes.io/region",
    ),
    (
        "failure-domain.beta.kubernetes.io/zone",
        "topology.kubernetes.io/zone",
    ),
    (
        "failure-domain.beta.kubernetes.io/region",
        "topology.kubernetes.io/region",
    ),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClaimSpec {
    volume_name: String,
    storage_class_name: String,
    access_modes: Vec<String>,
    resources: ClaimResources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimResources {
    requests: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    phase: String,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Claim {
    pub volume: String,
    pub class: String,
    pub bytes: i64,
    pub is_bound: bool,
    pub is_lost: bool,
    pub is_deleting: bool,
    pub is_for_one_pod: bool,
    /// Whether pods on several nodes may use it at once.
    pub is_for_many_nodes: bool,
    /// Set while its volume is being made for a node that the scheduler has chosen.
    pub chosen_node: Option<v1::NodeSelector>,
    /// Whether its data may be lost with a node: it is annotated so, or it is deleted with its pod.
    pub is_expendable: bool,
    /// Of a generic ephemeral volume: the id of the pod with which it is deleted.
    pub pod: Option<String>,
}

fn is_expendable(metadata: &Meta) -> bool {
    metadata.annotation(EXPENDABLE_VOLUME) == Some("true")
}

pub(crate) fn claim(
    Object {
        metadata,
        spec,
        status,
    }: Object<ClaimSpec, Status>,
) -> Claim {
    let is_complete = status.phase == "Bound"
        || metadata
            .annotation("pv.kubernetes.io/bind-completed")
            .is_some();
    let is_bound = is_complete && !spec.volume_name.is_empty();
    let only = |node: &str| v1::NodeSelector {
        terms: vec![NodeSelectorTerm {
            labels: vec![],
            fields: vec![requirement(
                "metadata.name",
                Operator::In,
                vec![node.into()],
            )],
        }],
    };
    let pod = metadata.controller().filter(|x| x.kind == "Pod");
    Claim {
        is_bound,
        pod: pod.map(|x| key(&metadata.namespace, &x.name)),
        is_expendable: is_expendable(&metadata) || pod.is_some(),
        bytes: (spec.resources.requests.get("storage")).map_or(0, |size| size.units()),
        volume: spec.volume_name,
        class: metadata
            .annotation("volume.beta.kubernetes.io/storage-class")
            .map_or(spec.storage_class_name, Into::into),
        is_lost: status.phase == "Lost",
        is_deleting: metadata.is_deleting(),
        is_for_many_nodes: spec.access_modes.iter().any(|mode| mode.ends_with("Many")),
        is_for_one_pod: spec
            .access_modes
            .iter()
            .any(|mode| mode == "ReadWriteOncePod"),
        chosen_node: metadata
            .annotation("volume.kubernetes.io/selected-node")
            .filter(|_| !is_bound)
            .map(only),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VolumeSpec {
    node_affinity: VolumeAffinity,
    storage_class_name: String,
    claim_ref: Option<ClaimRef>,
    local: Option<Unread>,
    host_path: Option<Unread>,
    csi: Option<Csi>,
    aws_elastic_block_store: Option<Unread>,
    gce_persistent_disk: Option<Unread>,
    azure_disk: Option<Unread>,
    cinder: Option<Unread>,
    vsphere_volume: Option<Unread>,
    portworx_volume: Option<Unread>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimRef {
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Csi {
    driver: String,
    volume_handle: String,
}

#[derive(PartialEq)]
pub(crate) struct Volume {
    pub affinity: Vec<v1::NodeSelector>,
    pub attachment: Option<Attachment>,
    pub class: String,
    /// The key of the claim to which it says that it is bound.
    pub claim: Option<String>,
    /// Whether its source is a path on a node. A CSI driver's volume may be on a node's disk too.
    pub is_a_path: bool,
    pub is_expendable: bool,
}

pub(crate) fn volume(
    Object {
        metadata,
        spec,
        status,
    }: Object<VolumeSpec, Status>,
) -> Volume {
    let in_tree = [
        spec.aws_elastic_block_store,
        spec.gce_persistent_disk,
        spec.azure_disk,
        spec.cinder,
        spec.vsphere_volume,
        spec.portworx_volume,
    ];
    let migrated = in_tree
        .iter()
        .zip(MIGRATED)
        .find(|(source, _)| source.is_some());
    let migrated = migrated.map(|(_, (_, driver))| Attachment {
        driver: driver.into(),
        volume: metadata.name.clone(),
        one_node_only: false,
    });
    let required = spec.node_affinity.required.map(Into::into);
    let claim = spec.claim_ref.filter(|_| status.phase == "Bound");
    Volume {
        class: spec.storage_class_name,
        claim: claim.map(|claim| key(&claim.namespace, &claim.name)),
        is_a_path: spec.local.or(spec.host_path).is_some(),
        is_expendable: is_expendable(&metadata),
        affinity: required
            .into_iter()
            .chain(zone_affinity(&metadata.labels))
            .collect(),
        attachment: spec
            .csi
            .map(|csi| Attachment {
                driver: csi.driver,
                volume: csi.volume_handle,
                one_node_only: false,
            })
            .or(migrated),
    }
}

/// The scheduler's VolumeZone filter, as selectors. A node that has no zone label at all passes it.
fn zone_affinity(labels: &Labels) -> impl Iterator<Item = v1::NodeSelector> {
    ZONE_LABELS.into_iter().filter_map(|(key, present_key)| {
        let zones: Vec<String> = labels
            .get(key)?
            .split("__")
            .map(|zone| zone.trim().into())
            .collect();
        if zones.iter().any(String::is_empty) {
            return None;
        }
        let lacks = |key| requirement(key, Operator::DoesNotExist, vec![]);
        let within = |key| requirement(key, Operator::In, zones.clone());
        let mut terms = vec![
            vec![within(key)],
            ZONE_LABELS.map(|(key, _)| lacks(key)).into(),
        ];
        terms.extend((key != present_key).then(|| vec![lacks(key), within(present_key)]));
        Some(any_of(terms))
    })
}

fn any_of(terms: Vec<Vec<v1::Requirement>>) -> v1::NodeSelector {
    v1::NodeSelector {
        terms: terms
            .into_iter()
            .map(|labels| NodeSelectorTerm {
                labels,
                fields: vec![],
            })
            .collect(),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClassObject {
    metadata: Meta,
    provisioner: String,
    volume_binding_mode: String,
    allowed_topologies: Vec<Topology>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    match_label_expressions: Vec<TopologyLabel>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TopologyLabel {
    key: String,
    values: Vec<String>,
}

#[derive(PartialEq)]
pub(crate) struct Class {
    /// `None` if the class makes no volumes.
    pub driver: Option<String>,
    pub waits_for_pod: bool,
    pub is_default: bool,
    pub is_expendable: bool,
    pub topology: Option<v1::NodeSelector>,
}

pub(crate) fn class(object: ClassObject) -> Class {
    let driver = match MIGRATED
        .iter()
        .find(|(plugin, _)| *plugin == object.provisioner)
    {
        Some((_, driver)) => Some((*driver).into()),
        None if matches!(
            object.provisioner.as_str(),
            "" | "kubernetes.io/no-provisioner"
        ) =>
        {
            None
        }
        None => Some(object.provisioner),
    };
    let term = |topology: Topology| {
        let labels = topology.match_label_expressions.into_iter();
        labels
            .map(|label| requirement(&label.key, Operator::In, label.values))
            .collect()
    };
    let terms: Vec<_> = object.allowed_topologies.into_iter().map(term).collect();
    Class {
        driver,
        is_expendable: is_expendable(&object.metadata),
        waits_for_pod: object.volume_binding_mode == "WaitForFirstConsumer",
        is_default: object
            .metadata
            .annotation("storageclass.kubernetes.io/is-default-class")
            == Some("true"),
        topology: (!terms.is_empty()).then(|| any_of(terms)),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CsiNodeSpec {
    drivers: Option<Vec<Driver>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Driver {
    name: String,
    allocatable: Slots,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Slots {
    count: Option<i32>,
}

pub(crate) fn volume_limits(object: Object<CsiNodeSpec>) -> BTreeMap<String, i32> {
    let drivers = object.spec.drivers.into_iter().flatten();
    drivers
        .filter_map(|driver| Some((driver.name, driver.allocatable.count?)))
        .collect()
}
