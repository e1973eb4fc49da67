//! ProvisioningRequests, before they are joined with their PodTemplates.

use plimsoll_proto::v1::CapacityRequest;
use plimsoll_proto::words::brief;
use plimsoll_proto::{BOOKING_MS, Labels};
use serde::Deserialize;
use serde_json::Value;

use super::origin;
use crate::decode::{Conditions, Meta, Object, Raw, key, salvage};

const CHECK: &str = "check-capacity.autoscaling.x-k8s.io";
const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
const MOST_PODS: i64 = 50_000;
/// The CRD's own limit.
const MOST_SETS: usize = 32;
const LIFETIME_MS: i64 = 7 * 24 * 3_600_000;

#[derive(PartialEq)]
pub(crate) struct RequestRecord {
    /// Without its pod sets.
    pub request: CapacityRequest,
    /// The key of each set's template, and its count.
    pub sets: Vec<(String, i32)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    pod_sets: Vec<Set>,
    parameters: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Set {
    pod_template_ref: Reference,
    count: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    name: String,
}

/// Whether it holds no room and seeks none, whoever serves it.
pub(crate) fn has_ended(object: &Value) -> bool {
    let conditions: Conditions = salvage(object, "/status/conditions");
    (["Failed", "BookingExpired"].iter()).any(|x| conditions.is(x, "True"))
        || Meta::salvaged(object).is_deleting()
}

/// `None` if it has ended, or is for someone else. `processor` is `--check-capacity-processor-instance`.
pub(crate) fn request(
    id: &str,
    raw: Raw,
    processor: &str,
) -> Result<Option<RequestRecord>, String> {
    let object = raw.value();
    let (metadata, class) = (
        Meta::salvaged(&object),
        salvage::<String>(&object, "/spec/provisioningClassName"),
    );
    let is_ours = match class.as_str() {
        CHECK => salvage::<String>(&object, "/spec/parameters/processorInstance") == processor,
        ATOMIC => processor.is_empty(),
        _ => false,
    };
    let conditions: Conditions = salvage(&object, "/status/conditions");
    if has_ended(&object) {
        return Ok(None);
    }
    let is_answered = ["Accepted", "Provisioned"]
        .iter()
        .any(|x| conditions.get(x).is_some());
    if seems_misspelt(&class) && !is_answered {
        return Err(format!(
            "spec.provisioningClassName: the class \"{}\" is unknown, so the request is passed over; write {CHECK} or {ATOMIC}",
            brief(&class, 100)
        ));
    } else if !is_ours {
        return Ok(None);
    }
    let provisioned = conditions.get("Provisioned").filter(|x| x.status == "True");
    let mut request = CapacityRequest {
        id: id.into(),
        origin: Some(origin(&object)),
        may_grow: class == ATOMIC,
        created_unix_ms: metadata.created_ms(),
        booked_until_unix_ms: provisioned
            .map(|x| x.last_transition_time.map_or(0, |at| at.as_millisecond()) + BOOKING_MS),
        ..CapacityRequest::default()
    };
    let sets = (raw.decode::<Object<Spec>>())
        .and_then(|x| read(x.spec, &metadata.namespace, &mut request));
    let sets = sets.unwrap_or_else(|why| {
        request.invalid = why;
        Vec::new()
    });
    Ok(Some(RequestRecord { request, sets }))
}

/// Another controller's class has a name and a domain of its own, as `queued-provisioning.gke.io` has.
fn seems_misspelt(class: &str) -> bool {
    let Some((name, domain)) = class.split_once('.') else {
        return true;
    };
    let mut ours = [CHECK, ATOMIC]
        .into_iter()
        .filter_map(|x| x.split_once('.'));
    ![CHECK, ATOMIC].contains(&class) && ours.any(|own| own.0 == name || own.1 == domain)
}

/// A request that is in error gets no time to live.
fn read(
    spec: Spec,
    namespace: &str,
    request: &mut CapacityRequest,
) -> Result<Vec<(String, i32)>, String> {
    let pods = spec
        .pod_sets
        .iter()
        .map(|x| x.count)
        .fold(0, i64::saturating_add);
    if !(1..=MOST_SETS).contains(&spec.pod_sets.len()) || spec.pod_sets.iter().any(|x| x.count < 1)
    {
        return Err(format!(
            "spec.podSets: needs 1 to {MOST_SETS} sets, each with a count of at least 1"
        ));
    } else if pods > MOST_PODS {
        return Err(format!(
            "spec.podSets: asks for {pods} pods, and the most is {MOST_PODS}"
        ));
    }
    let seconds = spec
        .parameters
        .get("ValidUntilSeconds")
        .map(|x| x.parse::<u32>())
        .transpose();
    let seconds = seconds
        .map_err(|_| "spec.parameters.ValidUntilSeconds: is not a whole number of seconds")?;
    let lifetime = seconds.map_or(LIFETIME_MS, |x| i64::from(x) * 1000);
    request.expires_unix_ms = match request.created_unix_ms {
        // A manifest that has not been applied yet has no age.
        0 => i64::MAX,
        created => created.saturating_add(lifetime),
    };
    request.fails_at_once =
        !request.may_grow && spec.parameters.get("noRetry").is_some_and(|x| x == "true");
    let set = |x: &Set| (key(namespace, &x.pod_template_ref.name), x.count as i32);
    Ok(spec.pod_sets.iter().map(set).collect())
}
