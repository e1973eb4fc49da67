//! The controllers of pods: how many pods each wants, how large, and how many failures a Job survives.

use plimsoll_proto::v1::Retries;
use serde::Deserialize;
use serde_json::Value;

use super::pod_spec::{Container, PodSpec, PodStatus, Requirements};
use super::requests;
use super::selectors::LabelSelector;
use crate::decode::{Object, Raw, Unread};
use crate::kinds::spec::ControllerKind;

const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
const DEFAULT_BACKOFF_LIMIT: i32 = 6;
/// What a container that an eviction stops may exit with: an error of its own, SIGKILL or SIGTERM.
const EXIT_CODES_AT_EVICTION: [i32; 3] = [1, 137, 143];

#[derive(PartialEq)]
pub(crate) struct ControllerRecord {
    /// The id of the workload that it is, or is a part of.
    pub workload: String,
    /// Zero for a Job.
    pub replicas: i32,
    /// The replicas of its Deployment, which during a rollout are fewer than those of its ReplicaSets.
    pub desired_replicas: Option<i32>,
    /// The requirements of its selector, each in query syntax. Empty if it wants no pods.
    pub selector: Vec<String>,
    pub retries: Option<Retries>,
    /// What a pod of its template requests. Empty if it wants no pods.
    pub requests: Vec<(String, i64)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    replicas: Option<i32>,
    selector: Value,
    backoff_limit: Option<i32>,
    backoff_limit_per_index: Option<i32>,
    pod_failure_policy: FailurePolicy,
    template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: Sizes,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Sizes {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
}

impl Sizes {
    fn requests(self) -> Vec<(String, i64)> {
        let spec = PodSpec {
            containers: self.containers,
            init_containers: self.init_containers,
            resources: self.resources,
            ..PodSpec::default()
        };
        Vec::from_iter(requests::effective(&spec, &PodStatus::default()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FailurePolicy {
    rules: Vec<FailureRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureRule {
    action: String,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Vec<ConditionPattern>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExitCodes {
    operator: String,
    values: Vec<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConditionPattern {
    #[serde(rename = "type")]
    kind: String,
    status: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    failed: i32,
    uncounted_terminated_pods: Uncounted,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Uncounted {
    failed: Vec<Unread>,
}

/// What an eviction does to a Job, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Ignored,
    Counted,
    Fatal,
}

impl FailurePolicy {
    /// The first rule that matches decides. The exit code is not known beforehand, so of the rules
    /// that may match, the worst counts.
    fn effect_of_eviction(&self) -> Effect {
        let mut worst = Effect::Ignored;
        for rule in &self.rules {
            let effect = match rule.action.as_str() {
                "Ignore" => Effect::Ignored,
                "Count" => Effect::Counted,
                _ => Effect::Fatal,
            };
            if rule.on_pod_conditions.iter().any(|x| x.matches_eviction()) {
                return worst.max(effect);
            }
            if rule.on_exit_codes.iter().any(|x| x.may_match_eviction()) {
                worst = worst.max(effect);
            }
        }
        worst.max(Effect::Counted)
    }
}

impl ConditionPattern {
    fn matches_eviction(&self) -> bool {
        self.kind == "DisruptionTarget" && self.status.as_ref().is_none_or(|x| x == "True")
    }
}

impl ExitCodes {
    fn may_match_eviction(&self) -> bool {
        let matches = |code| self.values.contains(code) == (self.operator == "In");
        EXIT_CODES_AT_EVICTION.iter().any(matches)
    }
}

fn retries(spec: &Spec, status: &Status) -> Option<Retries> {
    let default_limit = (spec.backoff_limit_per_index).map_or(DEFAULT_BACKOFF_LIMIT, |_| i32::MAX);
    let uncounted = status.uncounted_terminated_pods.failed.len() as i32;
    Some(Retries {
        backoff_limit: match spec.pod_failure_policy.effect_of_eviction() {
            Effect::Ignored => return None,
            Effect::Counted => spec.backoff_limit.unwrap_or(default_limit),
            Effect::Fatal => 0,
        },
        failures: status.failed.saturating_add(uncounted),
        backoff_limit_per_index: spec.backoff_limit_per_index,
    })
}

pub(crate) fn controller(
    kind: ControllerKind,
    Object {
        metadata,
        spec,
        status,
    }: Object<Spec, Status>,
) -> Result<ControllerRecord, String> {
    let is_job = kind == ControllerKind::Job;
    let replicas = if is_job {
        0
    } else {
        spec.replicas.unwrap_or(1).max(0)
    };
    let selector = Raw::Value(&spec.selector);
    let selector = match kind {
        _ if spec.selector.is_null() || (replicas == 0 && !is_job) => Ok(LabelSelector::default()),
        ControllerKind::ReplicationController => selector.decode().map(LabelSelector::of),
        _ => selector.decode(),
    };
    let is_a_part = matches!(
        kind,
        ControllerKind::ReplicaSet | ControllerKind::ReplicationController
    );
    Ok(ControllerRecord {
        workload: match metadata.controller().filter(|_| is_a_part) {
            Some(owner) => owner.id(&metadata.namespace),
            None => format!("{kind:?}/{}", metadata.key()),
        },
        replicas,
        desired_replicas: (metadata.annotation(DESIRED_REPLICAS)).and_then(|x| x.parse().ok()),
        selector: (selector.map_err(|why| format!("spec.selector: {why}"))?).requirements(),
        retries: retries(&spec, &status).filter(|_| is_job),
        requests: match is_job || replicas > 0 {
            true => spec.template.spec.requests(),
            false => Vec::new(),
        },
    })
}
