//! Keys that more than one service reads or writes, and what their values mean.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::contract::v1::{DeleteMark, DeletionCost, DrainOrder, MachineApi, Node, SafeToEvict};

/// The taint on a node that is being removed. Load balancers and kube-proxy know this key.
pub const REMOVAL_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// The soft taint on a node that is unneeded or steered.
pub const CANDIDATE_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";
/// On a pod: a ReplicaSet that shrinks deletes those with the lowest number first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The chart lets us write no second annotation, so an unlikely number tells that the cost is ours.
pub const OUR_DELETION_COST: &str = "-18760815";
/// The node label whose value is the GPU type that limits refer to.
pub const ACCELERATOR_LABEL: &str = "cluster-api/accelerator";
/// Resources that count as GPUs.
pub const GPU_RESOURCES: [&str; 5] = [
    "nvidia.com/gpu",
    "amd.com/gpu",
    "habana.ai/gaudi",
    "gpu.intel.com/xe",
    "microsoft.com/directx",
];

/// The prefix of the annotations in which a group describes its nodes, without the slash.
pub const CAPACITY_PREFIX: &str = "capacity.cluster-autoscaler.kubernetes.io";

pub const ARCH_LABEL: &str = "kubernetes.io/arch";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const OS_LABEL: &str = "kubernetes.io/os";
pub const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const WORKER_LABEL: &str = "node-role.kubernetes.io/worker";

/// Labels in which similar groups always may differ.
pub const ALWAYS_IGNORED_LABELS: [&str; 7] = [
    "kubernetes.io/hostname",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
    "beta.kubernetes.io/fluentd-ds-ready",
    "kops.k8s.io/instancegroup",
];

/// The prefix of every annotation that Plimsoll owns.
pub const OWN_PREFIX: &str = "plimsoll.io/";
/// On a node: the id of the operation that tainted it.
pub const REMOVAL_ANNOTATION: &str = "plimsoll.io/removal";
/// On a node: present if that operation also cordoned it.
pub const CORDON_ANNOTATION: &str = "plimsoll.io/cordoned";
/// On a node: see [`drain_order`].
pub const DRAIN_ANNOTATION: &str = "plimsoll.io/drain";
/// The taint that keeps new pods off a node which is to go, while it waits for its own to end.
pub const RETIRING_TAINT: &str = "plimsoll.io/retiring";
/// On a group: what one of its machines costs in an hour.
pub const PRICE_ANNOTATION: &str = "plimsoll.io/hourly-price";
/// On a Deployment or its pod template: `false` keeps it from being surged.
pub const SURGE_ANNOTATION: &str = "plimsoll.io/surge";
/// The field manager of the write that raises a Deployment to two.
pub const SURGE_MANAGER: &str = "plimsoll-surge";
/// The field manager of all other writes.
pub const FIELD_MANAGER: &str = "plimsoll";
/// Kubernetes' taint on a cordoned node.
pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
/// On a group or Machine: changed so that an earlier conditional write can no longer land.
pub const EPOCH_ANNOTATION: &str = "plimsoll.io/epoch";
/// On a MachinePool: its provider took another instance than the marked one, so it is not shrunk.
pub const IGNORES_MARKS_ANNOTATION: &str = "plimsoll.io/ignores-delete-marks";
/// On a MachinePool: `true` if its provider removes the marked Machine when replicas fall.
pub const HONOURS_MARKS_ANNOTATION: &str = "plimsoll.io/honours-delete-marks";
/// On the Lease: Plimsoll has held it.
pub const LED_ANNOTATION: &str = "plimsoll.io/has-led";
/// Our delete marks are this, followed by the operation's id.
pub const OWN_MARK_PREFIX: &str = "plimsoll:";

/// On a node: `true` protects it.
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// On a pod: see [`safe_to_evict`].
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// On a pod or a node: `true` protects it. This is Karpenter's key.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// On a PersistentVolume, its claim or its StorageClass: `true` lets the volume go with its node.
pub const EXPENDABLE_VOLUME: &str = "plimsoll.io/expendable";
/// On a pod: `true` makes it count as a DaemonSet's.
pub const DAEMON_SET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
/// On a pod: present on mirror pods.
pub const MIRROR_POD: &str = "kubernetes.io/config.mirror";

/// How long after its grace period a deleted pod counts as gone, even if it lingers.
pub const LINGER_MS: i64 = 30_000;

/// Whose a value of [`DELETION_COST`] is.
pub fn deletion_cost(value: Option<&str>) -> DeletionCost {
    match value {
        None => DeletionCost::Unspecified,
        Some(OUR_DELETION_COST) => DeletionCost::Plimsoll,
        Some(_) => DeletionCost::Other,
    }
}

/// The meaning of a node's [`DRAIN_ANNOTATION`].
pub fn drain_order(value: Option<&str>) -> DrainOrder {
    match value {
        Some("true") => DrainOrder::Drain,
        Some("force") => DrainOrder::Force,
        _ => DrainOrder::Unspecified,
    }
}

/// The meaning of a pod's [`SAFE_TO_EVICT`] annotation.
pub fn safe_to_evict(value: Option<&str>) -> SafeToEvict {
    match value {
        Some("true") => SafeToEvict::Yes,
        Some("false") => SafeToEvict::No,
        Some("on-completion") => SafeToEvict::OnCompletion,
        _ => SafeToEvict::Unspecified,
    }
}

/// Whether the pod or node with these annotations has [`DO_NOT_DISRUPT`]. Any value but `false` is
/// a wish to be left alone, and so is honoured.
pub fn is_not_to_be_disrupted<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> bool {
    annotation(DO_NOT_DISRUPT).is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
}

/// Whether the node with these annotations is protected from scale-down.
pub fn is_scale_down_disabled<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> bool {
    annotation(SCALE_DOWN_DISABLED) == Some("true") || is_not_to_be_disrupted(annotation)
}

/// Whether the Machine Config Operator is updating the node with these annotations.
pub fn is_updating<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> bool {
    let current = annotation("machineconfiguration.openshift.io/currentConfig");
    let desired = annotation("machineconfiguration.openshift.io/desiredConfig");
    annotation("machineconfiguration.openshift.io/state") == Some("Working")
        || (current.is_some() && desired.is_some() && current != desired)
}

impl MachineApi {
    /// Who marked the Machine with these annotations.
    pub fn mark<'a>(&self, annotation: impl Fn(&str) -> Option<&'a str>) -> DeleteMark {
        self.marks(annotation).last().copied().unwrap_or_default()
    }

    /// Who else marked it, and is outweighed by [`Self::mark`].
    pub fn outweighed_mark<'a>(&self, annotation: impl Fn(&str) -> Option<&'a str>) -> DeleteMark {
        let mut marks = self.marks(annotation).into_iter();
        marks.nth_back(1).unwrap_or_default()
    }

    fn marks<'a>(&self, annotation: impl Fn(&str) -> Option<&'a str>) -> BTreeSet<DeleteMark> {
        let values = self
            .delete_mark_keys
            .iter()
            .filter_map(|key| annotation(key));
        values.map(|value| self.mark_author(value)).collect()
    }

    /// Who wrote this value under a delete mark key.
    pub fn mark_author(&self, value: &str) -> DeleteMark {
        if value.is_empty() && !self.empty_mark_counts {
            DeleteMark::Unspecified
        } else if value.starts_with(OWN_MARK_PREFIX) {
            DeleteMark::Plimsoll
        } else if is_go_timestamp(value) {
            DeleteMark::ClusterAutoscaler
        } else {
            DeleteMark::Person
        }
    }
}

impl DeleteMark {
    /// Whether an autoscaler set it, so that it may be cleared.
    pub fn is_an_autoscalers(self) -> bool {
        matches!(self, Self::Plimsoll | Self::ClusterAutoscaler)
    }
}

impl Node {
    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// Whether an operator has asked for it to be taken out.
    pub fn is_to_be_drained(&self) -> bool {
        self.drain_order() != DrainOrder::Unspecified
    }

    /// Whether that operator has overridden what protects it and its pods.
    pub fn is_forced(&self) -> bool {
        self.drain_order() == DrainOrder::Force
    }

    /// Whether it is a virtual kubelet, whose capacity is made up.
    pub fn is_virtual(&self) -> bool {
        self.labels
            .get("type")
            .is_some_and(|kind| kind == "virtual-kubelet")
    }

    /// Whether an autoscaler has closed the node for removal. Without an operation, that is a leftover.
    pub fn is_closed(&self) -> bool {
        self.claimed || self.has_taint(REMOVAL_TAINT)
    }

    /// Whether lifting the removal taint lifts the cordon too. Cluster Autoscaler keeps no record
    /// of whose cordon it is, and always lifts both.
    pub fn cordon_goes_with_taint(&self) -> bool {
        self.cordon_is_ours || (!self.claimed && self.has_taint(REMOVAL_TAINT))
    }
}

/// Go's `time.Time.String()`: `2020-04-07 02:15:20.314564427 +0000 UTC m=+702.255500233`.
fn is_go_timestamp(value: &str) -> bool {
    let like = |text: &str, pattern: &str| {
        let same = |(got, wanted): (u8, u8)| match wanted {
            b'0' => got.is_ascii_digit(),
            b'+' => got == b'+' || got == b'-',
            _ => got == wanted,
        };
        text.len() == pattern.len() && text.bytes().zip(pattern.bytes()).all(same)
    };
    let words: Vec<&str> = value.splitn(6, ' ').collect();
    let [date, time, offset, _zone, rest @ ..] = words.as_slice() else {
        return false;
    };
    let whole_seconds = time.split('.').next().unwrap_or_default();
    like(date, "0000-00-00")
        && like(whole_seconds, "00:00:00")
        && like(offset, "+0000")
        && rest.iter().all(|word| word.starts_with("m="))
}

/// Whether a Deployment stands at two because of a surge. The API server records each field's writers
/// in the same write, and anyone who changes the count or applies it becomes one.
pub fn is_surged(replicas: i32, managed_fields: &[Value]) -> bool {
    let managers = writers_of_replicas(managed_fields).map(|entry| entry["manager"].as_str());
    replicas == 2 && managers.eq([Some(SURGE_MANAGER)])
}

/// The field manager that applies a Deployment's count on the server side, if one does.
pub fn applier_of_replicas(managed_fields: &[Value]) -> Option<&str> {
    writers_of_replicas(managed_fields).find(|entry| entry["operation"] == "Apply")?["manager"]
        .as_str()
}

fn writers_of_replicas(managed_fields: &[Value]) -> impl Iterator<Item = &Value> {
    let sets_replicas = |entry: &&Value| entry["fieldsV1"]["f:spec"]["f:replicas"].is_object();
    managed_fields.iter().filter(sets_replicas)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_go_timestamp_is_cluster_autoscalers_mark() {
        let api = MachineApi::default();
        for value in [
            "2020-04-07 02:15:20.314564427 +0000 UTC m=+702.255500233",
            "2026-01-31 09:15:00 -0500 EST",
        ] {
            assert_eq!(api.mark_author(value), DeleteMark::ClusterAutoscaler);
        }
        for value in [
            "true",
            "2026-01-31",
            "2026-01-31T09:15:00Z",
            "2026-01-31 09:15:00 +0000 UTC by ops",
        ] {
            assert_eq!(api.mark_author(value), DeleteMark::Person, "{value}");
        }
    }

    #[test]
    fn a_persons_mark_outweighs_ours_under_the_other_key() {
        let api = MachineApi {
            delete_mark_keys: vec!["old".into(), "new".into()],
            ..MachineApi::default()
        };
        let both = |key: &str| Some(if key == "old" { "yes" } else { "plimsoll:1" });
        assert_eq!(api.mark(both), DeleteMark::Person);
        assert_eq!(api.outweighed_mark(both), DeleteMark::Plimsoll);
        assert_eq!(
            api.outweighed_mark(|_| Some("yes")),
            DeleteMark::Unspecified
        );
        assert_eq!(api.mark(|_| Some("")), DeleteMark::Unspecified);
    }
}
