//! The fields of a pod that are read. Each must also be in `decode::pod_fields`, as must those of
//! `placement`.

use serde::Deserialize;

use super::Resources;
use super::placement::{Affinity, Spread, Toleration};
use crate::decode::{Conditions, Unread};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: Resources,
    pub host_network: bool,
    pub host_users: Option<bool>,
    pub node_name: String,
    pub node_selector: plimsoll_proto::Labels,
    pub affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    pub topology_spread_constraints: Vec<Spread>,
    pub priority: i32,
    /// Read only in a DaemonSet. A pod has been given its priority.
    pub priority_class_name: String,
    pub preemption_policy: String,
    pub restart_policy: String,
    pub scheduling_gates: Vec<Unread>,
    pub scheduling_group: Option<Unread>,
    /// What Kubernetes 1.35 has in its place.
    pub workload_ref: Option<Unread>,
    pub resource_claims: Vec<PodClaim>,
    pub termination_grace_period_seconds: Option<i64>,
    pub volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodStatus {
    pub conditions: Conditions,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub resources: Option<Requirements>,
    pub allocated_resources: Resources,
    pub phase: String,
    pub nominated_node_name: String,
    pub resource_claim_statuses: Vec<PodClaim>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Volume {
    pub name: String,
    pub host_path: Option<Unread>,
    pub empty_dir: Option<VolumeSource>,
    pub persistent_volume_claim: Option<VolumeSource>,
    pub ephemeral: Option<Unread>,
    /// Disks that are named in the pod itself, and have rules of their own for sharing and attaching.
    #[serde(
        alias = "awsElasticBlockStore",
        alias = "gcePersistentDisk",
        alias = "azureDisk",
        alias = "cinder"
    )]
    #[serde(
        alias = "vsphereVolume",
        alias = "portworxVolume",
        alias = "rbd",
        rename = "iscsi"
    )]
    pub inline_disk: Option<Unread>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VolumeSource {
    pub medium: String,
    pub claim_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub name: String,
    pub resources: Requirements,
    pub restart_policy: String,
    pub restart_policy_rules: Vec<RestartRule>,
    pub ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct RestartRule {
    pub action: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Requirements {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Port {
    pub container_port: i32,
    pub host_port: i32,
    pub protocol: Option<String>,
    #[serde(rename = "hostIP")]
    pub host_ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContainerStatus {
    pub name: String,
    pub resources: Option<Requirements>,
    pub allocated_resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodClaim {
    pub name: String,
    pub resource_claim_name: String,
    pub resource_claim_template_name: String,
    #[serde(rename = "*")]
    pub unknown: String,
}
