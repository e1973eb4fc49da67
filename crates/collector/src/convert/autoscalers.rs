//! OpenShift's ClusterAutoscaler and MachineAutoscaler. Their `v1alpha1` forms have the same fields.

use std::collections::BTreeMap;

use plimsoll_proto::v1::{Bounds, Expander, Limits, Policy, Range};
use plimsoll_proto::words::brief;
use serde::Deserialize;

use crate::decode::duration::parse_millis;
use crate::decode::{Meta, Object, Raw, api_group, key, required, salvage};
use crate::kinds::apis::GroupKind;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClusterAutoscalerSpec {
    resource_limits: ResourceLimits,
    scale_down: Option<ScaleDown>,
    scale_up: ScaleUp,
    max_pod_grace_period: Option<i32>,
    max_node_provision_time: String,
    pod_priority_threshold: Option<i32>,
    balance_similar_node_groups: Option<bool>,
    balancing_ignored_labels: Vec<String>,
    ignore_daemonsets_utilization: Option<bool>,
    skip_nodes_with_local_storage: Option<bool>,
    log_verbosity: Option<i32>,
    expanders: Vec<ExpanderName>,
    enforce_node_group_min_size: Option<Switch>,
    startup_taints: Vec<String>,
}

/// A misspelt limit must not be read as no limit, so unknown fields are refused here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct ResourceLimits {
    max_nodes_total: Option<i32>,
    cores: Option<MinMax>,
    memory: Option<MinMax>,
    gpus: Vec<GpuLimit>,
}

#[derive(Deserialize)]
struct MinMax {
    #[serde(deserialize_with = "required")]
    min: i32,
    #[serde(deserialize_with = "required")]
    max: i32,
}

#[derive(Deserialize)]
struct GpuLimit {
    #[serde(rename = "type", deserialize_with = "required")]
    kind: String,
    #[serde(deserialize_with = "required")]
    min: i32,
    #[serde(deserialize_with = "required")]
    max: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScaleDown {
    #[serde(deserialize_with = "required")]
    enabled: bool,
    delay_after_add: Option<String>,
    delay_after_delete: Option<String>,
    delay_after_failure: Option<String>,
    unneeded_time: Option<String>,
    utilization_threshold: Option<String>,
    cordon_node_before_terminating: Option<Switch>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaleUp {
    new_pod_scale_up_delay: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Switch {
    Enabled,
    Disabled,
}

#[derive(Clone, Copy, Deserialize)]
enum ExpanderName {
    LeastWaste,
    Priority,
    Random,
}

fn set<T>(target: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *target = value;
    }
}

fn duration(field: &str, text: Option<&str>) -> Result<Option<i64>, String> {
    let parsed = text
        .filter(|text| !text.is_empty())
        .map(parse_millis)
        .transpose();
    parsed.map_err(|why| format!("spec.{field}: {why}"))
}

fn count(field: &str, value: Option<i32>) -> Result<Option<i32>, String> {
    match value {
        Some(value @ ..0) => Err(format!("spec.{field}: {value} is negative")),
        _ => Ok(value),
    }
}

fn range(field: &str, min: i32, max: i32, unit: i64) -> Result<Range, String> {
    count(&format!("resourceLimits.{field}.min"), Some(min))?;
    if min > max {
        return Err(format!(
            "spec.resourceLimits.{field}: the minimum of {min} is above the maximum of {max}"
        ));
    }
    Ok(Range {
        min: i64::from(min) * unit,
        max: Some(i64::from(max) * unit),
    })
}

impl ClusterAutoscalerSpec {
    /// Overrides the fields that are given, up to the first that is invalid.
    pub(crate) fn apply(&self, policy: &mut Policy) -> Result<(), String> {
        self.resource_limits
            .apply(policy.limits.get_or_insert_default())?;
        if let Some(scale_down) = &self.scale_down {
            scale_down.apply(policy)?;
        }
        set(
            &mut policy.expendable_priority_cutoff,
            self.pod_priority_threshold,
        );
        set(
            &mut policy.log_verbosity,
            count("logVerbosity", self.log_verbosity)?,
        );
        set(
            &mut policy
                .scale_down
                .get_or_insert_default()
                .ignore_daemon_set_utilization,
            self.ignore_daemonsets_utilization,
        );

        let given = |list: &Vec<String>| (!list.is_empty()).then(|| list.clone());
        let up = policy.scale_up.get_or_insert_default();
        set(
            &mut up.new_pod_delay_ms,
            duration(
                "scaleUp.newPodScaleUpDelay",
                Some(&self.scale_up.new_pod_scale_up_delay),
            )?,
        );
        set(
            &mut up.balance_similar_groups,
            self.balance_similar_node_groups,
        );
        set(
            &mut up.balancing_ignored_labels,
            given(&self.balancing_ignored_labels),
        );
        set(
            &mut up.enforce_min_size,
            self.enforce_node_group_min_size
                .map(|x| x == Switch::Enabled),
        );
        let expander = |name: &ExpanderName| match name {
            ExpanderName::LeastWaste => i32::from(Expander::LeastWaste),
            ExpanderName::Priority => Expander::Priority.into(),
            ExpanderName::Random => Expander::Random.into(),
        };
        if !self.expanders.is_empty() {
            up.expanders = self.expanders.iter().map(expander).collect();
        }

        let drain = policy.drain.get_or_insert_default();
        set(
            &mut drain.max_grace_seconds,
            count("maxPodGracePeriod", self.max_pod_grace_period)?.map(Into::into),
        );
        set(
            &mut drain.skip_local_storage,
            self.skip_nodes_with_local_storage,
        );
        let health = policy.health.get_or_insert_default();
        set(
            &mut health.max_provision_time_ms,
            duration("maxNodeProvisionTime", Some(&self.max_node_provision_time))?,
        );
        set(&mut health.startup_taints, given(&self.startup_taints));
        Ok(())
    }
}

impl ResourceLimits {
    fn apply(&self, limits: &mut Limits) -> Result<(), String> {
        if let Some(most) = count("resourceLimits.maxNodesTotal", self.max_nodes_total)? {
            limits.max_nodes = Some(most.into());
        }
        if let Some(cores) = &self.cores {
            limits.cpu_millis = Some(range("cores", cores.min, cores.max, 1000)?);
        }
        if let Some(memory) = &self.memory {
            limits.memory_bytes = Some(range("memory", memory.min, memory.max, 1 << 30)?);
        }
        let mut gpus = BTreeMap::new();
        for (index, gpu) in self.gpus.iter().enumerate() {
            let range = range(&format!("gpus[{index}]"), gpu.min, gpu.max, 1)?;
            if gpu.kind.is_empty() || gpus.insert(gpu.kind.clone(), range).is_some() {
                return Err(format!(
                    "spec.resourceLimits.gpus[{index}].type: is empty, or is given twice"
                ));
            }
        }
        set(&mut limits.gpus, (!gpus.is_empty()).then_some(gpus));
        Ok(())
    }
}

impl ScaleDown {
    fn apply(&self, policy: &mut Policy) -> Result<(), String> {
        let down = policy.scale_down.get_or_insert_default();
        down.enabled = self.enabled;
        if !self.enabled {
            return Ok(());
        }
        for (target, field, text) in [
            (
                &mut down.delay_after_add_ms,
                "scaleDown.delayAfterAdd",
                &self.delay_after_add,
            ),
            (
                &mut down.delay_after_delete_ms,
                "scaleDown.delayAfterDelete",
                &self.delay_after_delete,
            ),
            (
                &mut down.delay_after_failure_ms,
                "scaleDown.delayAfterFailure",
                &self.delay_after_failure,
            ),
            (
                &mut down.unneeded_time_ms,
                "scaleDown.unneededTime",
                &self.unneeded_time,
            ),
        ] {
            set(target, duration(field, text.as_deref())?);
        }
        if let Some(text) = &self.utilization_threshold {
            let wrong = || {
                format!(
                    "spec.scaleDown.utilizationThreshold: \"{}\" is not a number between 0 and 1",
                    brief(text, 40)
                )
            };
            down.utilization_threshold = text
                .parse()
                .ok()
                .filter(|x| 0.0 < *x && *x < 1.0)
                .ok_or_else(wrong)?;
        }
        let cordon = self
            .cordon_node_before_terminating
            .map(|x| x == Switch::Enabled);
        set(&mut policy.drain.get_or_insert_default().cordon, cordon);
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineAutoscalerSpec {
    min_replicas: Option<i32>,
    max_replicas: Option<i32>,
}

#[derive(PartialEq)]
pub(crate) struct MachineAutoscaler {
    pub created_ms: i64,
    /// The id of its group. `None` if the reference is to no kind of group.
    pub target: Option<String>,
    /// The API group of the target. Empty if it is not given.
    pub target_api: String,
    pub bounds: Result<Bounds, String>,
}

pub(crate) fn machine_autoscaler(raw: Raw) -> MachineAutoscaler {
    let whole = raw.value();
    let metadata = Meta::salvaged(&whole);
    let target = |field: &str| salvage::<String>(&whole, &format!("/spec/scaleTargetRef/{field}"));
    let bounds = |object: Object<MachineAutoscalerSpec>| {
        let min = count("minReplicas", object.spec.min_replicas)?
            .ok_or("spec.minReplicas: is missing")?;
        match object
            .spec
            .max_replicas
            .ok_or("spec.maxReplicas: is missing")?
        {
            max if max < min => Err(format!(
                "spec.minReplicas: the minimum of {min} is above the maximum of {max}"
            )),
            0 => Err("spec.maxReplicas: must be at least 1".into()),
            max => Ok(Bounds { min, max }),
        }
    };
    MachineAutoscaler {
        created_ms: metadata.created_ms(),
        target: GroupKind::named(&target("kind"))
            .map(|kind| kind.id(&key(&metadata.namespace, &target("name")))),
        target_api: api_group(&target("apiVersion")).into(),
        bounds: raw.decode().and_then(bounds),
    }
}
