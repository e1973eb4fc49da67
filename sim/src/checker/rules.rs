//! The limits and bounds in force.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use serde_json::Value;

use crate::{
    Kind, Object, Shape, View,
    object::{items, text},
    resources::{self, Amounts, GIB, UNIT},
};

/// What the autoscaler was told by flags. `ClusterAutoscaler/default` overrides it.
#[derive(Clone, Debug)]
pub struct Rules {
    /// In the form of a ClusterAutoscaler's `spec.resourceLimits`.
    pub resource_limits: Value,
    /// How long a node is unready before it counts as dead, unless its group says otherwise.
    pub unready_time: Duration,
    /// How long a Machine may take to give a node, unless its group says otherwise.
    pub provision_time: Duration,
    pub max_parallel_removals: usize,
    pub max_parallel_drains: usize,
    /// The longest grace period, in seconds, if the operator has set one.
    pub max_grace: Option<u64>,
    /// A pod of lower priority is protected only if it asks to be.
    pub expendable_priority_cutoff: i64,
    pub may_set_deletion_costs: bool,
    pub heeds_quotas: bool,
    pub protects_local_storage: bool,
    pub protects_custom_controllers: bool,
    /// Up to this age, a pod of kube-system is protected unless it has a budget.
    pub protects_system_pods_for: Option<Duration>,
    /// What each group's new machines really are.
    pub shapes: BTreeMap<String, Shape>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            resource_limits: Value::Null,
            unready_time: Duration::from_secs(20 * 60),
            provision_time: Duration::from_secs(15 * 60),
            max_parallel_removals: 10,
            max_parallel_drains: 1,
            max_grace: None,
            protects_system_pods_for: Some(Duration::from_secs(3600)),
            expendable_priority_cutoff: -10,
            may_set_deletion_costs: false,
            heeds_quotas: false,
            protects_local_storage: true,
            protects_custom_controllers: true,
            shapes: BTreeMap::new(),
        }
    }
}

/// Something that is limited across the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Measure {
    Nodes,
    Cores,
    Memory,
    /// By the value of the accelerator label.
    Gpus(String),
    /// By the name of a CapacityQuota, and a key of its limits.
    Quota(String, String),
}

impl Measure {
    /// How many thousandths make one of the units that limits are stated in.
    fn unit(&self) -> i128 {
        if *self == Self::Memory { GIB } else { UNIT }
    }

    pub fn show(&self, amount: i128) -> String {
        let count = amount as f64 / self.unit() as f64;
        match self {
            Self::Nodes => format!("{count} nodes"),
            Self::Cores => format!("{count} cores"),
            Self::Memory => format!("{count:.1} GiB"),
            Self::Gpus(model) => format!("{count} {model} GPUs"),
            Self::Quota(name, key) => format!("{count} {key} in quota {name}"),
        }
    }
}

pub(super) fn quota_limits(quota: &Object) -> Amounts {
    resources::amounts(&quota["spec"]["limits"]["resources"])
}

fn settings<'a>(view: View<'a>) -> &'a Value {
    view.objects
        .get(&Kind::CLUSTER_AUTOSCALER, "", "default")
        .map_or(&Value::Null, |object| &object["spec"])
}

fn group_option(view: View<'_>, machine: &Object, name: &str) -> Option<Duration> {
    let key = format!(
        "{}/autoscaling-options-{name}",
        view.flavor.of(machine).api_group()
    );
    duration(view.group_of(machine)?.annotation(&key)?)
}

fn duration(text: &str) -> Option<Duration> {
    let time: kube::core::Duration = text.to_lowercase().parse().ok()?;
    (!text.is_empty() && !time.is_negative()).then(|| time.into())
}

impl Rules {
    /// The allowed range of a measure, in thousandths.
    pub(super) fn limit(&self, view: View<'_>, measure: &Measure) -> RangeInclusive<i128> {
        if let Measure::Quota(name, key) = measure {
            let limits = view.objects.get(&Kind::QUOTA, "", name).map(quota_limits);
            return 0..=limits
                .and_then(|x| x.get(key).copied())
                .unwrap_or(i128::MAX);
        }
        let read = |limits: &Value| {
            let range = |range: &Value| range["min"].as_i64().zip(range["max"].as_i64());
            match measure {
                Measure::Nodes => limits["maxNodesTotal"]
                    .as_i64()
                    .map(|max| (0, if max == 0 { i64::MAX } else { max })),
                Measure::Quota(..) => None,
                Measure::Cores => range(&limits["cores"]),
                Measure::Memory => range(&limits["memory"]),
                Measure::Gpus(model) => items(&limits["gpus"])
                    .iter()
                    .find(|gpu| gpu["type"] == *model)
                    .and_then(range),
            }
        };
        let stated =
            read(&settings(view)["resourceLimits"]).or_else(|| read(&self.resource_limits));
        let (min, max) = stated.unwrap_or((0, i64::MAX));
        i128::from(min) * measure.unit()..=i128::from(max) * measure.unit()
    }

    /// Whether something other than a group's own minimum may keep an empty node.
    pub(super) fn has_minimum(&self, view: View<'_>) -> bool {
        let mut policies = view.objects.all(&Kind::SCALING_POLICY);
        view.objects.count(&Kind::BUFFER) > 0
            || policies.any(|x| x["spec"]["schedules"].is_array())
            || [Measure::Cores, Measure::Memory]
                .iter()
                .any(|x| *self.limit(view, x).start() > 0)
    }

    pub(super) fn unready_time_of(&self, view: View<'_>, machine: &Object) -> Duration {
        group_option(view, machine, "scaledownunreadytime").unwrap_or(self.unready_time)
    }

    pub(super) fn provision_time_of(&self, view: View<'_>, machine: &Object) -> Duration {
        group_option(view, machine, "maxnodeprovisiontime")
            .or_else(|| duration(text(&settings(view)["maxNodeProvisionTime"])))
            .unwrap_or(self.provision_time)
    }

    pub(super) fn grace_cap(&self, view: View<'_>) -> Option<u64> {
        (settings(view)["maxPodGracePeriod"].as_u64()).or(self.max_grace)
    }

    pub(super) fn is_expendable(&self, view: View<'_>, pod: &Object) -> bool {
        let cutoff = settings(view)["podPriorityThreshold"].as_i64();
        let priority = pod.priority();
        priority < cutoff.unwrap_or(self.expendable_priority_cutoff)
    }

    pub(super) fn protects_local_storage(&self, view: View<'_>) -> bool {
        settings(view)["skipNodesWithLocalStorage"]
            .as_bool()
            .unwrap_or(self.protects_local_storage)
    }
}

impl View<'_> {
    /// A group's minimum and maximum, from its MachineAutoscaler or else its annotations.
    /// `None` if it is not to be autoscaled.
    pub fn bounds(self, group: &Object) -> Option<(usize, usize)> {
        let targets_it = |scaler: &&Object| {
            scaler.namespace() == group.namespace()
                && text(&scaler["spec"]["scaleTargetRef"]["name"]) == group.name()
        };
        let [min, max] = match self.objects.all(&Kind::MACHINE_AUTOSCALER).find(targets_it) {
            Some(scaler) => ["minReplicas", "maxReplicas"]
                .map(|field| usize::try_from(scaler["spec"][field].as_u64()?).ok()),
            None => self
                .flavor
                .of(group)
                .bound_keys()
                .map(|key| group.annotation(&key).unwrap_or("0").trim().parse().ok()),
        };
        min.zip(max).filter(|(min, max)| *max > 0 && min <= max)
    }
}
