//! The one table of what differs between machine APIs.

use std::sync::Arc;

use plimsoll_proto::v1::MachineApi;

use crate::settings::{CloudProvider, Settings};

/// Where OpenShift's machine controllers look for Machine API objects.
pub(crate) const MACHINE_API_NAMESPACE: &str = "openshift-machine-api";
/// Where OpenShift keeps their Cluster API mirrors.
pub(crate) const MIRROR_NAMESPACE: &str = "openshift-cluster-api";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    MachineApi,
    ClusterApi,
    Legacy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GroupKind {
    Set,
    Deployment,
    Pool,
}

impl GroupKind {
    pub(crate) const ALL: [Self; 3] = [Self::Set, Self::Deployment, Self::Pool];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Set => "MachineSet",
            Self::Deployment => "MachineDeployment",
            Self::Pool => "MachinePool",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// The id of the group with this `<namespace>/<name>`.
    pub(crate) fn id(self, key: &str) -> String {
        format!("{}/{key}", self.name())
    }
}

/// One version of one API. In keys, `G` stands for the API group.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Dialect {
    pub family: Family,
    group: &'static str,
    pub version: &'static str,
    pub group_kinds: &'static [GroupKind],
    /// Prefixes of the bounds annotations, the preferred one first.
    bounds_prefixes: &'static [&'static str],
    delete_marks: &'static [&'static str],
    pause_key: Option<&'static str>,
    empty_mark_counts: bool,
    counts_deleting_machines: bool,
    broken_rivals_mark: bool,
    booting_rivals_mark: bool,
    /// The message first, then the reason.
    pub failure_pointers: &'static [&'static str],
    pub health_conditions: &'static [&'static str],
    /// Whether a declared GPU is NVIDIA's, whatever type is named.
    pub gpus_are_nvidias: bool,
    /// Whether only some of the template's labels reach the Node.
    pub filters_node_labels: bool,
    /// Whether a taint from the annotation replaces the template's with the same key and effect.
    pub annotation_replaces_taint: bool,
}

const MACHINE_API: Dialect = Dialect {
    family: Family::MachineApi,
    group: "machine.openshift.io",
    version: "v1beta1",
    group_kinds: &[GroupKind::Set],
    bounds_prefixes: &["G"],
    delete_marks: &["G/delete-machine", "G/cluster-api-delete-machine"],
    pause_key: None,
    empty_mark_counts: false,
    counts_deleting_machines: false,
    broken_rivals_mark: true,
    booting_rivals_mark: false,
    failure_pointers: &["/status/errorMessage", "/status/errorReason"],
    health_conditions: &[],
    gpus_are_nvidias: true,
    filters_node_labels: false,
    annotation_replaces_taint: false,
};

const CLUSTER_API_V1BETA2: Dialect = Dialect {
    family: Family::ClusterApi,
    group: "cluster.x-k8s.io",
    version: "v1beta2",
    group_kinds: &GroupKind::ALL,
    bounds_prefixes: &["G"],
    delete_marks: &["G/delete-machine"],
    pause_key: Some("G/paused"),
    empty_mark_counts: true,
    counts_deleting_machines: true,
    broken_rivals_mark: false,
    booting_rivals_mark: false,
    failure_pointers: &[
        "/status/deprecated/v1beta1/failureMessage",
        "/status/deprecated/v1beta1/failureReason",
    ],
    health_conditions: &["NodeHealthy", "HealthCheckSucceeded"],
    gpus_are_nvidias: false,
    filters_node_labels: true,
    annotation_replaces_taint: true,
};

/// Within a family, the preferred version comes first.
static DIALECTS: [Dialect; 4] = [
    MACHINE_API,
    CLUSTER_API_V1BETA2,
    // Up to Cluster API 1.8, broken and booting Machines tie with a marked one.
    Dialect {
        version: "v1beta1",
        broken_rivals_mark: true,
        booting_rivals_mark: true,
        failure_pointers: &["/status/failureMessage", "/status/failureReason"],
        ..CLUSTER_API_V1BETA2
    },
    Dialect {
        family: Family::Legacy,
        group: "cluster.k8s.io",
        version: "v1alpha1",
        group_kinds: &[GroupKind::Set, GroupKind::Deployment],
        bounds_prefixes: &["G", "sigs.k8s.io"],
        delete_marks: &["G/delete-machine", "sigs.k8s.io/cluster-api-delete-machine"],
        ..MACHINE_API
    },
];

/// A row of the table, under the API group that the settings give it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Api {
    pub dialect: &'static Dialect,
    pub group: Arc<str>,
}

impl Api {
    /// Every API that the settings allow.
    pub(crate) fn all(settings: &Settings) -> Vec<Self> {
        let renamed = settings.cluster_api_group.as_deref();
        // Older OpenShift releases name Machine API this way.
        let means_machine_api = renamed == Some(MACHINE_API.group);
        let renamed = renamed.filter(|name| DIALECTS.iter().all(|row| row.group != *name));
        let allowed = |row: &&Dialect| match row.family {
            Family::MachineApi => {
                means_machine_api || settings.cloud_provider == CloudProvider::OpenShift
            }
            Family::ClusterApi => settings
                .cluster_api_version
                .as_ref()
                .is_none_or(|only| only == row.version),
            Family::Legacy => true,
        };
        let api = |dialect: &'static Dialect| {
            let group = renamed.filter(|_| dialect.family == Family::ClusterApi);
            Self {
                dialect,
                group: group.unwrap_or(dialect.group).into(),
            }
        };
        DIALECTS.iter().filter(allowed).map(api).collect()
    }

    pub(crate) fn family(&self) -> Family {
        self.dialect.family
    }

    /// Spells out a key that may start with `G`.
    pub(crate) fn key(&self, pattern: &str) -> String {
        match pattern.strip_prefix('G') {
            Some(rest) => format!("{}{rest}", self.group),
            None => pattern.into(),
        }
    }

    /// The annotations for the minimum and the maximum, in each spelling.
    pub(crate) fn bounds_keys(&self) -> impl Iterator<Item = [String; 2]> {
        self.dialect.bounds_prefixes.iter().map(|prefix| {
            ["min", "max"].map(|end| {
                self.key(&format!(
                    "{prefix}/cluster-api-autoscaler-node-group-{end}-size"
                ))
            })
        })
    }

    pub(crate) fn pause_key(&self) -> Option<String> {
        self.dialect.pause_key.map(|key| self.key(key))
    }

    /// The row as the other services see it.
    pub(crate) fn describe(&self, kind: GroupKind) -> MachineApi {
        let row = self.dialect;
        let owned = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect();
        MachineApi {
            group: self.group.to_string(),
            version: row.version.into(),
            resource: kind.name().to_lowercase() + "s",
            delete_mark_keys: row.delete_marks.iter().map(|key| self.key(key)).collect(),
            empty_mark_counts: row.empty_mark_counts,
            counts_deleting_machines: row.counts_deleting_machines,
            broken_rivals_mark: row.broken_rivals_mark,
            booting_rivals_mark: row.booting_rivals_mark,
            failure_pointers: owned(row.failure_pointers),
            health_conditions: owned(row.health_conditions),
            rolls_out: kind == GroupKind::Deployment,
        }
    }
}
