//! Workloads and PodTemplates, as far as buffers and surges need them.

use plimsoll_proto::keys::{self, SURGE_ANNOTATION};
use plimsoll_proto::v1::{self, Origin, Owner, Shape, SingleReplica};
use plimsoll_proto::words::brief;
use serde::Deserialize;
use serde_json::Value;

use super::count::Count;
use super::device_claim::{ClaimUse, claim_uses};
use super::pod::future_pod;
use super::pod_spec::PodSpec;
use super::quota;
use super::selectors::LabelSelector;
use super::storage::{self, Claim};
use crate::decode::{Meta, Object, Raw, key, salvage};

/// The pods that a workload or a PodTemplate would make.
#[derive(PartialEq)]
pub(crate) struct Workload {
    pub pod: Shape,
    pub priority_class: String,
    pub device_claims: Vec<ClaimUse>,
    /// The keys of the claims that a PodTemplate names.
    pub claims: Vec<String>,
    /// Those that each of its pods would get.
    pub ephemeral_claims: Vec<Claim>,
    /// What Kueue asks of a PodTemplate's pods, in a ProvisioningRequest.
    pub topology: Topology,
    /// Finds those that exist. A PodTemplate has none.
    pub selector: Option<v1::LabelSelector>,
    pub replicas: i32,
    pub generation: i64,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Topology {
    /// The node label of which all the pods must have one value. Empty if there is none.
    pub key: String,
    /// Sets with the same name share that value. Empty if the set is by itself.
    pub group: String,
    /// Whether parts of the set must each have a domain.
    pub has_slices: bool,
}

impl Topology {
    fn of(metadata: &Meta) -> Self {
        let read = |name: &str| metadata.annotation(&format!("kueue.x-k8s.io/podset-{name}"));
        Self {
            key: read("required-topology").unwrap_or_default().into(),
            group: read("group-name").unwrap_or_default().into(),
            has_slices: read("slice-required-topology")
                .or(read("slice-required-topology-constraints"))
                .is_some(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    metadata: Meta,
    spec: Spec,
    status: Status,
    /// A PodTemplate's.
    template: Option<Object<PodSpec>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i32>,
    parallelism: Option<i32>,
    /// A ReplicationController's is a plain map.
    selector: Value,
    template: Object<PodSpec>,
    strategy: Strategy,
    paused: bool,
    min_ready_seconds: i32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    #[serde(rename = "type")]
    kind: String,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<Count>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    replicas: i32,
    updated_replicas: i32,
}

impl Spec {
    /// Without one, the template's labels stand in, as they do for a Job.
    fn selector(&self) -> LabelSelector {
        let read = Raw::Value(&self.selector).decode().ok();
        let read = read.filter(|selector| *selector != LabelSelector::default());
        read.unwrap_or_else(|| LabelSelector::of(self.template.metadata.labels.clone()))
    }
}

pub(crate) fn workload(raw: Raw) -> Result<Workload, String> {
    let Manifest {
        metadata,
        spec,
        template,
        ..
    } = raw.decode()?;
    let selector = template.is_none().then(|| spec.selector());
    let volumes = template.iter().flat_map(|x| &x.spec.volumes);
    let named = volumes
        .clone()
        .filter_map(|x| x.persistent_volume_claim.as_ref());
    let claims = named
        .map(|x| key(&metadata.namespace, &x.claim_name))
        .collect();
    let ephemeral = volumes.enumerate().filter(|(_, x)| x.ephemeral.is_some());
    let ephemeral_claims = ephemeral.map(|(index, _)| {
        let volume = &raw.value()["template"]["spec"]["volumes"][index];
        storage::claim(salvage(volume, "/ephemeral/volumeClaimTemplate"))
    });
    let ephemeral_claims = ephemeral_claims.collect();
    let template = template.unwrap_or(spec.template);
    let topology = Topology::of(&template.metadata);
    let device_claims = claim_uses(&metadata.namespace, &template.spec, &Default::default());
    let (pod, priority_class) = future_pod(template, &metadata.namespace, Owner::Replicated);
    Ok(Workload {
        pod,
        priority_class,
        device_claims,
        claims,
        ephemeral_claims,
        topology,
        selector: selector
            .filter(|x| *x != LabelSelector::default())
            .map(Into::into),
        replicas: spec.replicas.or(spec.parallelism).unwrap_or(1),
        generation: metadata.generation,
    })
}

/// A Deployment of one replica, before it is joined with its claims, quotas and HPAs.
#[derive(PartialEq)]
pub(crate) struct SingleRecord {
    pub single: SingleReplica,
    /// The `<namespace>/<name>` of each claim that its pods share.
    pub claims: Vec<String>,
    /// What a second pod takes of a ResourceQuota.
    pub charges: Vec<(String, i64)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Managed {
    metadata: Writers,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Writers {
    managed_fields: Vec<Value>,
}

pub(crate) fn single_replica(raw: Raw) -> Result<Option<SingleRecord>, String> {
    let Manifest {
        metadata,
        spec,
        status,
        ..
    } = raw.decode()?;
    let replicas = spec.replicas.unwrap_or(1);
    if !(1..=2).contains(&replicas) {
        return Ok(None);
    }
    let writers = raw.decode::<Managed>()?.metadata.managed_fields;
    let surged = keys::is_surged(replicas, &writers);
    if replicas != 1 && !surged {
        return Ok(None);
    }
    let says = |word: &str| {
        let values = [&metadata, &spec.template.metadata].map(|x| x.annotation(SURGE_ANNOTATION));
        (values.into_iter().flatten()).any(|x| x.trim().eq_ignore_ascii_case(word))
    };
    let never = match () {
        () if says("false") => "it is annotated so",
        () if spec.strategy.kind == "Recreate" => "its strategy is Recreate",
        () if spec
            .strategy
            .rolling_update
            .max_surge
            .is_some_and(|x| x.number == 0) =>
        {
            "its maxSurge is 0"
        }
        () if metadata.is_deleting() => "it is being deleted",
        () => "",
    };
    let is_unobserved = status
        .observed_generation
        .is_some_and(|x| x < metadata.generation);
    // Whoever changes a field takes it from its owner for good, and `/scale` cannot hand it back.
    let not_now = match keys::applier_of_replicas(&writers).filter(|_| !says("true")) {
        _ if spec.paused => "its Deployment is paused".into(),
        Some(applier) => format!(
            "{} applies its Deployment's count on the server side, and would then meet a conflict ({SURGE_ANNOTATION}=true accepts that)",
            brief(applier, 80)
        ),
        _ if !surged && (is_unobserved || status.replicas > status.updated_replicas.min(1)) => {
            "its Deployment is rolling out".into()
        }
        _ => String::new(),
    };
    let volumes = spec.template.spec.volumes.iter();
    let claims = volumes.filter_map(|x| x.persistent_volume_claim.as_ref());
    Ok(Some(SingleRecord {
        charges: quota::charges(&spec.template.spec),
        claims: claims
            .map(|x| key(&metadata.namespace, &x.claim_name))
            .collect(),
        single: SingleReplica {
            id: metadata.key(),
            origin: Some(Origin {
                version: "v1".into(),
                uid: metadata.uid,
                generation: metadata.generation,
            }),
            surged,
            never: never.into(),
            not_now,
            full_quota: String::new(),
            pod_selector: spec.selector().query(),
            min_ready_seconds: spec.min_ready_seconds,
        },
    }))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodAutoscalerSpec {
    scale_target_ref: Target,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    kind: String,
    name: String,
}

/// The key of the Deployment that a HorizontalPodAutoscaler scales, if it scales one.
pub(crate) fn scaled_deployment(object: Object<PodAutoscalerSpec>) -> Option<String> {
    let target = object.spec.scale_target_ref;
    (target.kind == "Deployment").then(|| key(&object.metadata.namespace, &target.name))
}
