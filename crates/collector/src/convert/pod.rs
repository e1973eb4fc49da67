//! Pods, and the pods that DaemonSets would run.

use plimsoll_proto::keys::{self, DAEMON_SET_POD, LINGER_MS, MIRROR_POD, SAFE_TO_EVICT};
use plimsoll_proto::v1::{DaemonSet, DrainFacts, Owner, Pod, PodState, Shape};
use prost::Message;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::device_claim::{ClaimUse, claim_uses};
use super::newer_rules::{features, unknown_rule};
use super::placement::{AffinityTerm, Toleration, add_daemon_tolerations, unpinned};
use super::pod_spec::{PodSpec, PodStatus, Volume};
use super::requests;
use super::size::{self, Declined};
use crate::decode::duration::parse_millis;
use crate::decode::{Meta, Object, api_group, key};
use crate::kinds::spec::ControllerKind;

const EXEMPT_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
const EVICT_DAEMON: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
/// A VerticalPodAutoscaler notes under one of these that it has set a pod's requests.
const SIZED_BY_A_VPA: [&str; 2] = ["vpaUpdates", "vpaInPlaceUpdated"];
const CONSUMES: [&str; 2] = [
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
];

/// The reasons of a pod that has been tried in vain. Volcano holds a gang back until all of it fits, and
/// gives the last two to the members that would fit or were not reached. Those need their room too.
const FOUND_NO_NODE: [&str; 3] = ["Unschedulable", "Schedulable", "Undetermined"];

/// A controller's kind and `<namespace>/<name>`.
pub(crate) type Controller = (ControllerKind, String);

/// Something that a pod needs and the engine cannot check.
#[derive(Clone)]
pub(crate) enum Unmodelled {
    /// With the request's key.
    Request(String),
    /// With the volume's name.
    InlineDisk(String),
    /// With the claim's key.
    HandMadeVolume(String),
    /// In words.
    Rule(String),
}

impl Unmodelled {
    fn of(spec: &PodSpec) -> Option<Self> {
        let disk = spec.volumes.iter().find(|x| x.inline_disk.is_some());
        (disk.map(|x| Self::InlineDisk(x.name.clone())))
            .or_else(|| unknown_rule(spec).map(Self::Rule))
    }

    /// As `Shape.unmodelled` has it.
    pub(crate) fn describe(need: Option<&Self>) -> String {
        match need {
            None => String::new(),
            Some(Self::Rule(words)) => words.clone(),
            Some(Self::Request(key)) => format!("the room of ProvisioningRequest {key}"),
            Some(Self::InlineDisk(name)) => format!("the inline disk {name}"),
            Some(Self::HandMadeVolume(key)) => format!("a pre-provisioned volume for claim {key}"),
        }
    }
}

/// A pod before it is joined with its controller and its volumes.
pub(crate) struct Draft {
    pub pod: Pod,
    pub shape: Shape,
    pub controller: Option<Controller>,
    /// The `<namespace>/<name>` of each of its claims.
    pub claims: Vec<String>,
    pub device_claims: Vec<ClaimUse>,
    /// The key of the ProvisioningRequest that it consumes.
    pub request: Option<String>,
    /// From its own spec. The shape gets it once the claims are known.
    pub unmodelled: Option<Unmodelled>,
    pub declined: Option<Declined>,
    /// Whether admission sets its successor's requests, whatever the template says.
    pub is_sized_at_admission: bool,
}

/// `None` for a pod that has finished, or that will be gone without ever running.
pub(crate) fn pod(
    Object {
        metadata,
        spec,
        status,
    }: Object<PodSpec, PodStatus>,
) -> Option<Draft> {
    let is_bound = !spec.node_name.is_empty();
    if matches!(status.phase.as_str(), "Succeeded" | "Failed")
        || (metadata.is_deleting() && !is_bound)
    {
        return None;
    }
    let (state, node) = match status.phase.as_str() {
        "" | "Pending" if is_bound => (PodState::Starting, spec.node_name.as_str()),
        _ if is_bound => (PodState::Running, spec.node_name.as_str()),
        _ if !spec.scheduling_gates.is_empty() => (PodState::Gated, ""),
        _ if !status.nominated_node_name.is_empty() => {
            (PodState::Nominated, status.nominated_node_name.as_str())
        }
        _ if status.conditions.is("PodScheduled", "False")
            && (FOUND_NO_NODE.iter()).any(|x| status.conditions.has_reason("PodScheduled", x)) =>
        {
            (PodState::Unschedulable, "")
        }
        _ => (PodState::Queued, ""),
    };
    let pod = Pod {
        id: metadata.key(),
        uid: metadata.uid.clone(),
        shape: 0,
        state: state.into(),
        node: node.into(),
        created_unix_ms: metadata.created_ms(),
        ready: status.conditions.is("Ready", "True"),
        // The time of deletion is the end of the grace period, and not its start.
        gone_by_unix_ms: metadata
            .deletion_timestamp
            .map(|at| at.as_millisecond().saturating_add(LINGER_MS)),
        attachments: Vec::new(),
        deletion_cost: keys::deletion_cost(metadata.annotation(keys::DELETION_COST)).into(),
    };
    let claim = |volume: &Volume| match (&volume.persistent_volume_claim, volume.ephemeral) {
        (Some(source), _) => Some(key(&metadata.namespace, &source.claim_name)),
        (None, Some(_)) => Some(format!("{}-{}", pod.id, volume.name)),
        (None, None) => None,
    };
    let claims = spec.volumes.iter().filter_map(claim).collect();
    let (owner, controller) = owner(&metadata);
    let is_pinned = is_bound
        && metadata
            .controller()
            .is_some_and(|owner| owner.kind == "DaemonSet");
    let unmodelled = Unmodelled::of(&spec);
    let device_claims = claim_uses(&metadata.namespace, &spec, &status);
    let request = CONSUMES.iter().find_map(|x| metadata.annotation(x));
    let request = request.map(|name| key(&metadata.namespace, name));
    let is_sized_at_admission = (SIZED_BY_A_VPA.iter()).any(|x| metadata.annotation(x).is_some());
    let (mut shape, declined) = shape_within_limits(metadata, spec, &status, owner);
    if is_pinned {
        shape.node_affinity = shape.node_affinity.and_then(unpinned);
    }
    Some(Draft {
        pod,
        shape,
        controller,
        claims,
        device_claims,
        request,
        unmodelled,
        declined,
        is_sized_at_admission,
    })
}

/// The owner if its controller exists, and the controller to look for.
fn owner(metadata: &Meta) -> (Owner, Option<Controller>) {
    if metadata.annotations.contains_key(MIRROR_POD) {
        return (Owner::Mirror, None);
    }
    let reference = metadata.controller();
    let (owner, kind) = match reference.map(|x| (api_group(&x.api_version), x.kind.as_str())) {
        None => (Owner::Unspecified, None),
        Some(("apps", "DaemonSet")) => (Owner::DaemonSet, Some(ControllerKind::DaemonSet)),
        Some(("apps", "ReplicaSet")) => (Owner::Replicated, Some(ControllerKind::ReplicaSet)),
        Some(("apps", "StatefulSet")) => (Owner::Replicated, Some(ControllerKind::StatefulSet)),
        Some(("batch", "Job")) => (Owner::Replicated, Some(ControllerKind::Job)),
        Some(("", "ReplicationController")) => (
            Owner::Replicated,
            Some(ControllerKind::ReplicationController),
        ),
        Some((_, "DaemonSet")) => (Owner::DaemonSet, None),
        Some((_, "StatefulSet")) => (Owner::Replicated, None),
        Some(_) => (Owner::Custom, None),
    };
    let controller = kind
        .zip(reference)
        .map(|(kind, x)| (kind, key(&metadata.namespace, &x.name)));
    let counts_as_daemon = metadata.annotation(DAEMON_SET_POD) == Some("true");
    (
        if counts_as_daemon {
            Owner::DaemonSet
        } else {
            owner
        },
        controller,
    )
}

fn grace_seconds(spec: &PodSpec) -> i64 {
    spec.termination_grace_period_seconds.unwrap_or(30).max(0)
}

fn shape_within_limits(
    metadata: Meta,
    spec: PodSpec,
    status: &PodStatus,
    owner: Owner,
) -> (Shape, Option<Declined>) {
    let overlong = size::overlong_list(&spec);
    let mut shape = shape(metadata, spec, status, owner);
    let excess = overlong.or_else(|| size::too_many_bytes(&shape));
    let declined = excess.map(|excess| Declined::new(excess, &size::take_rules(&mut shape)));
    (shape, declined)
}

fn shape(metadata: Meta, spec: PodSpec, status: &PodStatus, owner: Owner) -> Shape {
    let exempt = metadata.annotation(EXEMPT_VOLUMES).unwrap_or_default();
    let is_lost = |volume: &&Volume| {
        let is_local = volume.host_path.is_some()
            || volume
                .empty_dir
                .as_ref()
                .is_some_and(|dir| dir.medium != "Memory");
        is_local && !exempt.split(',').any(|name| name == volume.name)
    };
    let is_replica = matches!(owner, Owner::Replicated | Owner::Custom);
    let workload = metadata.controller().filter(|_| is_replica);
    let index_failures = metadata.annotation(INDEX_FAILURES);
    let drain = DrainFacts {
        workload: (workload.map(|x| x.id(&metadata.namespace))).unwrap_or_default(),
        do_not_disrupt: keys::is_not_to_be_disrupted(|key| metadata.annotation(key)),
        index_failures: index_failures.and_then(|x| x.parse().ok()).unwrap_or(0),
        owner: owner.into(),
        too_few_replicas: None,
        runs_to_an_end: matches!(spec.restart_policy.as_str(), "Never" | "OnFailure"),
        deployment: String::new(),
        safe_to_evict: keys::safe_to_evict(metadata.annotation(SAFE_TO_EVICT)).into(),
        local_volume: spec
            .volumes
            .iter()
            .find(is_lost)
            .map(|volume| volume.name.clone())
            .unwrap_or_default(),
        grace_seconds: grace_seconds(&spec),
        evict_daemon_set_pod: metadata
            .annotation(EVICT_DAEMON)
            .map(|value| value == "true"),
    };
    let terms = |terms: Vec<AffinityTerm>| {
        terms
            .into_iter()
            .map(|term| term.convert(&metadata.namespace, &metadata.labels))
            .collect()
    };
    let (requests, host_ports) = (
        requests::effective(&spec, status),
        requests::host_ports(&spec),
    );
    let memory_limit_bytes = requests::limit(&spec, "memory");
    let features = features(&spec);
    let spread = spec.topology_spread_constraints.into_iter();
    let (soft, hard): (Vec<_>, Vec<_>) = spread.partition(|x| x.is_preference());
    let apart = spec.affinity.pod_anti_affinity.preferred.into_iter();
    let apart = (apart.map(|x| x.pod_affinity_term)).chain(soft.into_iter().map(|x| x.into_term()));
    let preferred_nodes = spec.affinity.node_affinity.preferred.into_iter();
    let near = spec.affinity.pod_affinity.preferred.into_iter();
    Shape {
        memory_limit_bytes,
        features,
        successor_requests: Default::default(),
        prefers_near: terms(near.map(|x| x.pod_affinity_term).collect()),
        controller: String::new(),
        id: 0,
        requests,
        host_ports,
        prefers_apart: terms(apart.collect()),
        preferred_nodes: preferred_nodes.map(|x| x.preference.into()).collect(),
        node_selector: spec.node_selector,
        node_affinity: spec.affinity.node_affinity.required.map(Into::into),
        volume_affinity: Vec::new(),
        storage: Default::default(),
        tolerations: spec
            .tolerations
            .into_iter()
            .filter_map(Toleration::convert)
            .collect(),
        affinity: terms(spec.affinity.pod_affinity.required),
        anti_affinity: terms(spec.affinity.pod_anti_affinity.required),
        spread: hard
            .into_iter()
            .map(|x| x.convert(&metadata.labels))
            .collect(),
        priority: spec.priority,
        never_preempts: spec.preemption_policy == "Never",
        scale_up_delay_ms: metadata
            .annotation(SCALE_UP_DELAY)
            .and_then(|text| parse_millis(text).ok())
            .unwrap_or(0),
        unmodelled: String::new(),
        unplaceable: String::new(),
        claims: Vec::new(),
        unmodelled_is_claims: false,
        request: String::new(),
        drain: Some(drain),
        namespace: metadata.namespace,
        labels: metadata.labels,
    }
}

/// Sets the id from the content, and from `salt`.
pub(crate) fn seal(shape: &mut Shape, salt: &str) {
    shape.id = 0;
    // The salt names it. Left out, it does not change the ids that the engine's memory holds.
    let controller = std::mem::take(&mut shape.controller);
    let mut bytes = shape.encode_to_vec();
    shape.controller = controller;
    bytes.extend(salt.bytes());
    shape.id = xxh3_64(&bytes);
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct DaemonSetSpec {
    template: Object<PodSpec>,
}

/// The pod that a template would give, and the name of its priority class.
pub(crate) fn future_pod(
    template: Object<PodSpec>,
    namespace: &str,
    owner: Owner,
) -> (Shape, String) {
    let Object {
        mut metadata, spec, ..
    } = template;
    metadata.namespace = namespace.into();
    let class = spec.priority_class_name.clone();
    let unmodelled = Unmodelled::describe(Unmodelled::of(&spec).as_ref());
    let (pod, declined) = shape_within_limits(metadata, spec, &PodStatus::default(), owner);
    let unmodelled = declined.map_or(unmodelled, |x| x.excess);
    (Shape { unmodelled, ..pod }, class)
}

/// The DaemonSet, and the name of its priority class.
pub(crate) fn daemon_set(object: Object<DaemonSetSpec>) -> (DaemonSet, String) {
    let (template, namespace) = (object.spec.template, &object.metadata.namespace);
    let host_network = template.spec.host_network;
    let (mut pod, class) = future_pod(template, namespace, Owner::DaemonSet);
    add_daemon_tolerations(&mut pod.tolerations, host_network);
    seal(&mut pod, "");
    let (id, pod) = (object.metadata.key(), Some(pod));
    (DaemonSet { id, pod }, class)
}
