use std::borrow::Cow;

/// A kind of API object, in one version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub name: Cow<'static, str>,
    pub api_version: Cow<'static, str>,
}

const CLUSTER_SCOPED: &[&str] = &[
    "CSIDriver",
    "CSINode",
    "CapacityQuota",
    "ClusterAutoscaler",
    "CustomResourceDefinition",
    "DeviceClass",
    "DeviceTaintRule",
    "Infrastructure",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "ResourceSlice",
    "Scheduler",
    "StorageClass",
    "VolumeAttachment",
];

impl Kind {
    pub const NAMESPACE: Self = Self::of("v1", "Namespace");
    pub const NODE: Self = Self::of("v1", "Node");
    pub const POD: Self = Self::of("v1", "Pod");
    pub const CONFIG_MAP: Self = Self::of("v1", "ConfigMap");
    pub const VOLUME: Self = Self::of("v1", "PersistentVolume");
    pub const CLAIM: Self = Self::of("v1", "PersistentVolumeClaim");
    pub const STORAGE_CLASS: Self = Self::of("storage.k8s.io/v1", "StorageClass");
    pub const POD_AUTOSCALER: Self = Self::of("autoscaling/v2", "HorizontalPodAutoscaler");
    pub const PRIORITY_CLASS: Self = Self::of("scheduling.k8s.io/v1", "PriorityClass");
    pub const DEPLOYMENT: Self = Self::of("apps/v1", "Deployment");
    pub const REPLICA_SET: Self = Self::of("apps/v1", "ReplicaSet");
    pub const STATEFUL_SET: Self = Self::of("apps/v1", "StatefulSet");
    pub const DAEMON_SET: Self = Self::of("apps/v1", "DaemonSet");
    pub const JOB: Self = Self::of("batch/v1", "Job");
    pub const BUDGET: Self = Self::of("policy/v1", "PodDisruptionBudget");
    pub const LEASE: Self = Self::of("coordination.k8s.io/v1", "Lease");
    pub const CLUSTER_AUTOSCALER: Self =
        Self::of("autoscaling.openshift.io/v1", "ClusterAutoscaler");
    pub const MACHINE_AUTOSCALER: Self =
        Self::of("autoscaling.openshift.io/v1beta1", "MachineAutoscaler");
    pub const SCHEDULER: Self = Self::of("config.openshift.io/v1", "Scheduler");
    pub const POD_TEMPLATE: Self = Self::of("v1", "PodTemplate");
    pub const SCALING_POLICY: Self = Self::of("plimsoll.io/v1alpha1", "ScalingPolicy");
    pub const BUFFER: Self = Self::of("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer");
    pub const QUOTA: Self = Self::of("autoscaling.x-k8s.io/v1beta1", "CapacityQuota");
    pub const REQUEST: Self = Self::of("autoscaling.x-k8s.io/v1", "ProvisioningRequest");
    pub const DEVICE_CLASS: Self = Self::of("resource.k8s.io/v1", "DeviceClass");
    pub const SLICE: Self = Self::of("resource.k8s.io/v1", "ResourceSlice");
    pub const DEVICE_CLAIM: Self = Self::of("resource.k8s.io/v1", "ResourceClaim");
    pub const DEVICE_TEMPLATE: Self = Self::of("resource.k8s.io/v1", "ResourceClaimTemplate");
    pub const DEVICE_RULE: Self = Self::of("resource.k8s.io/v1", "DeviceTaintRule");
    /// Those of Dynamic Resource Allocation.
    pub const DRA: [Self; 5] = [
        Self::DEVICE_RULE,
        Self::DEVICE_CLASS,
        Self::SLICE,
        Self::DEVICE_CLAIM,
        Self::DEVICE_TEMPLATE,
    ];

    pub const fn of(api_version: &'static str, name: &'static str) -> Self {
        Self {
            name: Cow::Borrowed(name),
            api_version: Cow::Borrowed(api_version),
        }
    }

    pub fn new(api_version: &str, name: &str) -> Self {
        Self {
            name: name.to_owned().into(),
            api_version: api_version.to_owned().into(),
        }
    }

    pub fn is_namespaced(&self) -> bool {
        !CLUSTER_SCOPED.contains(&&*self.name)
    }

    pub fn plural(&self) -> String {
        let name = self.name.to_ascii_lowercase();
        match name.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
            _ if name == "endpoints" => name,
            _ if name.ends_with('s') => name + "es",
            _ => name + "s",
        }
    }

    /// The URL path of the collection: in every namespace if `namespace` is empty.
    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let (version, plural) = (&self.api_version, self.plural());
        if self.is_namespaced() && !namespace.is_empty() {
            format!("/{root}/{version}/namespaces/{namespace}/{plural}")
        } else {
            format!("/{root}/{version}/{plural}")
        }
    }

    /// The URL path of one object.
    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }
}
