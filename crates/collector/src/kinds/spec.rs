//! The one table of how each kind is treated. A new kind does not compile until it has a row.

use plimsoll_proto::v1::Policy;

use super::apis::{Api, GroupKind};

pub(crate) const PRIORITY_CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";
pub(crate) const AUTOSCALING_GROUP: &str = "autoscaling.openshift.io";
/// Cluster Autoscaler's own kinds. Without their flags, they are read only to tell that they have no effect.
pub(crate) const UPSTREAM_GROUP: &str = "autoscaling.x-k8s.io";
pub(crate) const DEVICE_GROUP: &str = "resource.k8s.io";

/// An API group and a kind in it.
pub(crate) type Kind = (String, String);

/// What the objects of a kind mean to the model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Nodes,
    Pods,
    Namespaces,
    Budgets,
    Controllers(ControllerKind),
    Claims,
    Volumes,
    StorageClasses,
    CsiNodes,
    CsiDrivers,
    StoragePools,
    PriorityClasses,
    Priorities,
    Prices,
    ClusterAutoscalers,
    Infrastructures,
    Schedulers,
    Buffers,
    Quotas,
    ProvisioningRequests,
    DeviceClasses,
    DeviceSlices,
    DeviceClaims,
    DeviceTemplates,
    DeviceTaintRules,
    Deployments,
    PodAutoscalers,
    PodTemplates,
    ResourceQuotas,
    ScalingPolicies,
    MachineAutoscalers,
    Machines(Api),
    Groups(Api, GroupKind),
    Clusters(Api),
    Templates(Kind),
}

/// The kinds of controller whose existence is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ControllerKind {
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
    DaemonSet,
}

pub(crate) struct KindSpec<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub side: Side,
    pub scope: Scope,
    pub origin: Origin,
    pub need: Need,
    pub freezes: Freezes,
}

/// Which API server holds the kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Workload,
    Management,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Global,
    Namespaced,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// Always served: as `v1`, or a HorizontalPodAutoscaler as `v2`.
    BuiltIn,
    /// It comes from a CRD, or only with newer servers, so it must be discovered, and may go away.
    Custom,
}

/// Whether decisions wait while the kind cannot be listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Required,
    Optional,
}

/// What an object that cannot be read freezes. It is a problem in the snapshot in every case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freezes {
    /// No new work starts.
    Scaling,
    /// The node that it names at this JSON pointer is neither removed nor counted on for room.
    Node(&'static str),
    /// No pod is evicted in the namespace that it names at this JSON pointer.
    Namespace(&'static str),
    /// Its group. The fleet keeps a record of the object, marked unreadable.
    Group,
    /// What it limits. A record of it is kept, marked invalid, and allows nothing.
    Record,
    /// The pods that refer to it: it is taken to be missing, so they keep their nodes.
    Pods,
    /// It is ignored. That is wrong for a kind that sets a limit.
    Nothing,
}

pub(crate) fn surges(policy: &Policy) -> bool {
    policy
        .drain
        .is_some_and(|drain| drain.surge_single_replicas)
}

impl Source {
    /// The kinds whose names do not depend on a machine API.
    pub(crate) const FIXED: [Self; 35] = [
        Self::Nodes,
        Self::Namespaces,
        Self::Budgets,
        Self::Controllers(ControllerKind::ReplicaSet),
        Self::Controllers(ControllerKind::ReplicationController),
        Self::Controllers(ControllerKind::StatefulSet),
        Self::Controllers(ControllerKind::Job),
        Self::Controllers(ControllerKind::DaemonSet),
        Self::Claims,
        Self::Volumes,
        Self::StorageClasses,
        Self::CsiNodes,
        Self::CsiDrivers,
        Self::StoragePools,
        Self::PriorityClasses,
        Self::Priorities,
        Self::Prices,
        Self::Pods,
        Self::ClusterAutoscalers,
        Self::Infrastructures,
        Self::Schedulers,
        Self::Buffers,
        Self::Quotas,
        Self::ProvisioningRequests,
        Self::DeviceClasses,
        Self::DeviceSlices,
        Self::DeviceClaims,
        Self::DeviceTemplates,
        Self::DeviceTaintRules,
        Self::Deployments,
        Self::PodAutoscalers,
        Self::PodTemplates,
        Self::ResourceQuotas,
        Self::ScalingPolicies,
        Self::MachineAutoscalers,
    ];

    /// The kinds of one machine API, besides infrastructure templates.
    pub(crate) fn of_api(api: &Api) -> impl Iterator<Item = Self> {
        let groups = (api.dialect.group_kinds.iter()).map(|kind| Self::Groups(api.clone(), *kind));
        let clusters = api.pause_key().map(|_| Self::Clusters(api.clone()));
        std::iter::once(Self::Machines(api.clone()))
            .chain(groups)
            .chain(clusters)
    }

    /// The name of the only object that is read, if there is just one.
    pub(crate) fn only_name(&self) -> Option<&'static str> {
        match self {
            Self::Priorities => Some(PRIORITY_CONFIG_MAP),
            Self::Prices => Some("plimsoll-prices"),
            _ => None,
        }
    }

    /// Whether the flags leave the kind any effect.
    pub(crate) fn is_heeded(&self, policy: &Policy) -> bool {
        match self {
            Self::Buffers => policy.controls_buffers || policy.keeps_buffers,
            Self::PodTemplates => Self::Buffers.is_heeded(policy) || policy.serves_requests,
            Self::Deployments | Self::ResourceQuotas => policy.controls_buffers || surges(policy),
            Self::PodAutoscalers => surges(policy),
            Self::Quotas => policy.heeds_quotas,
            Self::ProvisioningRequests => policy.serves_requests,
            _ => true,
        }
    }

    /// Whether a machine API counts as served only while this kind is.
    pub(crate) fn upholds_api(&self) -> bool {
        matches!(self, Self::Machines(_) | Self::Groups(_, GroupKind::Set))
    }

    #[rustfmt::skip]
    pub(crate) fn spec(&self) -> KindSpec<'_> {
        use {ControllerKind::*, Freezes as F, Need::*, Origin::*, Scope::*, Side::*};
        const STORAGE: &str = "storage.k8s.io";
        const NAME: &str = "/metadata/name";

        let (group, kind, side, scope, origin, need, freezes) = match self {
            Self::Nodes                    => ("",                    "Node",                  Workload,   Global,     BuiltIn, Required, F::Node(NAME)),
            Self::Pods                     => ("",                    "Pod",                   Workload,   Namespaced, BuiltIn, Required, F::Node("/spec/nodeName")),
            Self::Namespaces               => ("",                    "Namespace",             Workload,   Global,     BuiltIn, Required, F::Namespace(NAME)),
            Self::Budgets                  => ("policy",              "PodDisruptionBudget",   Workload,   Namespaced, BuiltIn, Required, F::Namespace("/metadata/namespace")),
            Self::Controllers(ReplicaSet)  => ("apps",                "ReplicaSet",            Workload,   Namespaced, BuiltIn, Required, F::Pods),
            Self::Controllers(ReplicationController)
                                           => ("",                    "ReplicationController", Workload,   Namespaced, BuiltIn, Required, F::Pods),
            Self::Controllers(StatefulSet) => ("apps",                "StatefulSet",           Workload,   Namespaced, BuiltIn, Required, F::Pods),
            Self::Controllers(Job)         => ("batch",               "Job",                   Workload,   Namespaced, BuiltIn, Required, F::Pods),
            Self::Controllers(DaemonSet)   => ("apps",                "DaemonSet",             Workload,   Namespaced, BuiltIn, Required, F::Pods),
            Self::Claims                   => ("",                    "PersistentVolumeClaim", Workload,   Namespaced, BuiltIn, Required, F::Pods),
            Self::Volumes                  => ("",                    "PersistentVolume",      Workload,   Global,     BuiltIn, Required, F::Scaling),
            Self::StorageClasses           => (STORAGE,               "StorageClass",          Workload,   Global,     BuiltIn, Required, F::Pods),
            Self::CsiNodes                 => (STORAGE,               "CSINode",               Workload,   Global,     BuiltIn, Required, F::Node(NAME)),
            Self::CsiDrivers               => (STORAGE,               "CSIDriver",             Workload,   Global,     BuiltIn, Optional, F::Nothing),
            Self::StoragePools             => (STORAGE,               "CSIStorageCapacity",    Workload,   Namespaced, BuiltIn, Optional, F::Nothing),
            Self::PriorityClasses          => ("scheduling.k8s.io",   "PriorityClass",         Workload,   Global,     BuiltIn, Optional, F::Nothing),
            Self::Priorities               => ("",                    "ConfigMap",             Workload,   Namespaced, BuiltIn, Optional, F::Nothing),
            Self::Prices                   => ("",                    "ConfigMap",             Workload,   Namespaced, BuiltIn, Optional, F::Nothing),
            Self::ClusterAutoscalers       => (AUTOSCALING_GROUP,     "ClusterAutoscaler",     Workload,   Global,     Custom,  Required, F::Scaling),
            Self::Infrastructures          => ("config.openshift.io", "Infrastructure",        Workload,   Global,     Custom,  Optional, F::Nothing),
            Self::Schedulers               => ("config.openshift.io", "Scheduler",             Workload,   Global,     Custom,  Optional, F::Nothing),
            Self::Buffers                  => (UPSTREAM_GROUP,        "CapacityBuffer",        Workload,   Namespaced, Custom,  Required, F::Record),
            Self::Quotas                   => (UPSTREAM_GROUP,        "CapacityQuota",         Workload,   Global,     Custom,  Required, F::Record),
            Self::ProvisioningRequests     => (UPSTREAM_GROUP,        "ProvisioningRequest",   Workload,   Namespaced, Custom,  Required, F::Record),
            Self::DeviceClasses            => (DEVICE_GROUP,          "DeviceClass",           Workload,   Global,     Custom,  Optional, F::Pods),
            Self::DeviceSlices             => (DEVICE_GROUP,          "ResourceSlice",         Workload,   Global,     Custom,  Optional, F::Node("/spec/nodeName")),
            Self::DeviceClaims             => (DEVICE_GROUP,          "ResourceClaim",         Workload,   Namespaced, Custom,  Optional, F::Pods),
            Self::DeviceTemplates          => (DEVICE_GROUP,          "ResourceClaimTemplate", Workload,   Namespaced, Custom,  Optional, F::Pods),
            Self::DeviceTaintRules         => (DEVICE_GROUP,          "DeviceTaintRule",       Workload,   Global,     Custom,  Optional, F::Pods),
            Self::Deployments              => ("apps",                "Deployment",            Workload,   Namespaced, BuiltIn, Required, F::Namespace("/metadata/namespace")),
            Self::PodAutoscalers           => ("autoscaling",         "HorizontalPodAutoscaler",
                                                                                               Workload,   Namespaced, BuiltIn, Optional, F::Nothing),
            Self::PodTemplates             => ("",                    "PodTemplate",           Workload,   Namespaced, BuiltIn, Required, F::Nothing),
            Self::ResourceQuotas           => ("",                    "ResourceQuota",         Workload,   Namespaced, BuiltIn, Required, F::Record),
            Self::ScalingPolicies          => ("plimsoll.io",         "ScalingPolicy",         Management, Namespaced, Custom,  Required, F::Record),
            Self::MachineAutoscalers       => (AUTOSCALING_GROUP,     "MachineAutoscaler",     Management, Namespaced, Custom,  Required, F::Group),
            Self::Machines(api)            => (&*api.group,           "Machine",               Management, Namespaced, Custom,  Required, F::Group),
            Self::Groups(api, kind)        => (&*api.group,           kind.name(),             Management, Namespaced, Custom,  Required, F::Group),
            Self::Clusters(api)            => (&*api.group,           "Cluster",               Management, Namespaced, Custom,  Optional, F::Nothing),
            Self::Templates((group, kind)) => (group.as_str(),        kind.as_str(),           Management, Namespaced, Custom,  Optional, F::Nothing),
        };
        KindSpec { group, kind, side, scope, origin, need, freezes }
    }
}
