//! Writes the status of ScalingPolicies, CapacityQuotas, CapacityBuffers and ProvisioningRequests,
//! when it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Pace, RATE_PERIOD_MS, Shares, namespace_of, quota_amount};
use plimsoll_proto::v1::{Buffer, Origin, PolicyStatus, Quota, Reason, ScalingPolicy};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::requests;
use crate::api::live::Live;
use crate::api::{Custom, Fault};
use crate::state::{InFlight, Term};

const SPACING: Duration = Duration::from_secs(2);
/// The statuses that are written in one round, which the namespaces share.
const MOST_WRITES: u64 = 100;
const AFTER_FAILURE: Duration = Duration::from_secs(30);
/// The last leader sends a status and dies. This one finds the object as it wants it, and writes nothing.
/// Then the old write lands. It can be this long on its way, so each status is then looked at once more.
const SECOND_LOOK: Duration = Duration::from_secs(90);
const LONGEST_SLEEP_MS: i64 = 600_000;

struct Wanted {
    origin: Origin,
    /// Null takes a field away. The conditions have no times yet.
    status: Value,
    /// What must change for the status to be written again.
    gist: Value,
}

/// By kind and id.
type Statuses = BTreeMap<(Custom, String), Wanted>;

#[derive(Default)]
struct Scribe {
    written: Statuses,
    /// The namespaces in which the last write failed, and when each is tried again.
    resting: BTreeMap<String, Instant>,
}

pub(crate) async fn keep_statuses(term: &Term) -> Infallible {
    let (mut news, mut scribe) = (term.process.view.news(), Scribe::default());
    let mut second_look = Some(Instant::now() + SECOND_LOOK);
    loop {
        if second_look.take_if(|at| *at <= Instant::now()).is_some() {
            scribe.written.clear();
        }
        news.mark_unchanged();
        let now = term.process.now();
        let mut notices = term.process.observer.notices.subscribe();
        let (wanted, next) = term.with_state(|in_flight, cluster| {
            describe(
                in_flight,
                cluster,
                &term.process.latest.lock().scale_up.reasons,
                now,
            )
        });
        let awaits_answers = wanted.keys().any(|(kind, _)| *kind == Custom::Request);
        let is_done = scribe.write_changes(term, wanted).await;
        sleep(SPACING).await;
        let wait = next.map_or(LONGEST_SLEEP_MS, |at| at.saturating_sub(term.process.now()));
        if is_done {
            tokio::select! {
                biased;
                _ = news.changed() => {}
                _ = notices.recv(), if awaits_answers => {}
                () = sleep_until(second_look.unwrap_or_else(Instant::now)), if second_look.is_some() => {}
                () = sleep(Duration::from_millis(wait.clamp(0, LONGEST_SLEEP_MS) as u64)) => {}
            }
        }
    }
}

impl Scribe {
    /// Tells whether none is left for the next round.
    async fn write_changes(&mut self, term: &Term, mut wanted: Statuses) -> bool {
        self.written.retain(|key, _| wanted.contains_key(key));
        wanted.retain(|key, new| {
            (self.written.get(key)).is_none_or(|x| (&x.origin, &x.gist) != (&new.origin, &new.gist))
        });
        let due = BTreeSet::from_iter(wanted.keys().map(|(_, id)| namespace_of(id)));
        self.resting
            .retain(|namespace, _| due.contains(namespace.as_str()));
        let (mut turns, mut is_done) = (Shares::new(MOST_WRITES), true);
        let round_began = Instant::now();
        for (key, wanted) in wanted {
            if term.process.view.staleness().is_some() {
                return true;
            }
            let namespace = namespace_of(&key.1).to_owned();
            let rests = (self.resting.get(&namespace)).is_some_and(|until| round_began < *until);
            if rests || !turns.take(&namespace, 1) {
                is_done = false;
                continue;
            }
            match write(term, &key, &wanted).await {
                Ok(()) => _ = self.written.insert(key, wanted),
                Err(fault) => {
                    is_done = false;
                    let until = Instant::now() + AFTER_FAILURE;
                    if self.resting.insert(namespace, until).is_none() {
                        tracing::warn!("a status is not written, and scaling goes on: {fault}");
                    }
                }
            }
        }
        is_done
    }
}

/// Also gives the time at which one changes by itself.
fn describe(
    in_flight: &InFlight,
    cluster: &Cluster,
    reasons: &[Reason],
    now: i64,
) -> (Statuses, Option<i64>) {
    let (disruptions, mut all) = (&in_flight.recent_drains.disruptions, Statuses::new());
    let mut put = |kind, id: &String, origin: &Option<Origin>, status, gist| {
        let wanted = origin.clone().map(|origin| Wanted {
            origin,
            status,
            gist,
        });
        all.extend(wanted.map(|wanted| ((kind, id.clone()), wanted)));
    };
    let mut want = |kind, id, origin, status: Value| put(kind, id, origin, status.clone(), status);
    let in_force = Pace::new(cluster, disruptions, now).statuses();
    for (policy, status) in cluster.scaling_policies().values().zip(&in_force) {
        want(
            Custom::ScalingPolicy,
            &policy.id,
            &policy.origin,
            of_policy(cluster, policy, status),
        );
    }
    for quota in cluster.quotas().values() {
        want(
            Custom::Quota,
            &quota.id,
            &quota.origin,
            of_quota(cluster, quota),
        );
    }
    for buffer in cluster.buffers().values() {
        want(
            Custom::Buffer,
            &buffer.id,
            &buffer.origin,
            of_buffer(cluster, buffer),
        );
    }
    for (request, conditions, codes) in requests::conditions(cluster, reasons, now) {
        // An answer's words have counts in them, which change with every pod of the cluster.
        let states = Vec::from_iter(conditions.iter().map(|x| (x.0, x.1, x.2)));
        let gist = json!([states, codes, request.invalid]);
        let conditions = conditions
            .iter()
            .map(|(kind, holds, reason, message)| condition(kind, *holds, reason, message));
        let status = json!({"conditions": Vec::from_iter(conditions)});
        put(Custom::Request, &request.id, &request.origin, status, gist);
    }
    let ends = cluster.requests().values().map(|x| x.ends_at());
    let lapses = disruptions
        .iter()
        .map(|x| x.started_unix_ms.saturating_add(RATE_PERIOD_MS));
    let changes = in_force.iter().filter_map(|x| x.next_change_unix_ms);
    (
        all,
        changes
            .chain(lapses)
            .chain(ends)
            .filter(|at| *at > now)
            .min(),
    )
}

fn condition(kind: &str, holds: bool, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": if holds { "True" } else { "False" }, "reason": reason, "message": message})
}

fn time(unix_ms: i64) -> Option<Timestamp> {
    Timestamp::from_second(unix_ms.div_euclid(1000)).ok()
}

fn of_policy(cluster: &Cluster, policy: &ScalingPolicy, status: &PolicyStatus) -> Value {
    let problem = cluster
        .problems()
        .get(&format!("ScalingPolicy/{}", policy.id));
    let valid = match problem {
        None => condition("Valid", true, "Understood", ""),
        Some(problem) if policy.invalid.is_empty() => {
            condition("Valid", false, "GroupNotFound", &problem.message)
        }
        Some(problem) => condition("Valid", false, "NotUnderstood", &problem.message),
    };
    let is_scheduled = !status.schedules.is_empty();
    json!({
        "observedGeneration": policy.origin.as_ref().map(|x| x.generation),
        "groups": status.groups,
        "drains": if status.forbidden.is_empty() { "Allowed" } else { "Forbidden" },
        "message": Some(&status.forbidden).filter(|why| !why.is_empty()),
        "drainsInLastHour": status.disruptions,
        "schedules": is_scheduled.then_some(&status.schedules),
        "minReplicas": is_scheduled.then_some(status.min_replicas),
        "nextChange": status.next_change_unix_ms.and_then(time),
        "conditions": [valid],
    })
}

/// As upstream defines it, `used` leaves out the machines on their way.
fn of_quota(cluster: &Cluster, quota: &Quota) -> Value {
    let nodes = cluster.nodes().values().filter(|node| {
        !node.is_virtual() && quota.selector.iter().all(|x| x.matches(&node.labels))
    });
    let used = |key: &String| {
        let amounts = nodes
            .clone()
            .map(|x| quota_amount(key, &x.capacity, &x.labels));
        let text = match amounts.fold(0, i64::saturating_add) {
            millis if key == "cpu" => plimsoll_proto::words::amount(key, millis),
            amount => amount.to_string(),
        };
        (key.clone(), text)
    };
    let is_valid = quota.invalid.is_empty();
    let outcome = |stem: &str| format!("{stem}{}", if is_valid { "Succeeded" } else { "Failed" });
    json!({
        "observedGeneration": quota.origin.as_ref().map(|x| x.generation),
        "used": is_valid.then(|| json!({"resources": Value::from_iter(quota.limits.keys().map(used))})),
        "conditions": [
            condition("cluster-autoscaler.kubernetes.io/valid", is_valid, &outcome("Validation"), &quota.invalid),
            condition("Reconciled", is_valid, &outcome("Reconciliation"), &quota.invalid),
        ],
    })
}

fn of_buffer(cluster: &Cluster, buffer: &Buffer) -> Value {
    let (policy, is_ready) = (cluster.policy(), buffer.invalid.is_empty());
    let (mut status, mut conditions) = (json!({}), Vec::new());
    if policy.controls_buffers {
        let has_template = !buffer.template.is_empty();
        status = json!({
            "replicas": is_ready.then_some(buffer.replicas),
            "podTemplateRef": has_template.then(|| json!({"name": buffer.template})),
            "podTemplateGeneration": has_template.then_some(buffer.template_generation),
            "provisioningStrategy": "buffer.x-k8s.io/active-capacity",
        });
        let reason = if is_ready {
            "AttributesSetSuccessfully"
        } else {
            "error"
        };
        let is_limited = !buffer.limited_by.is_empty();
        let limit =
            is_limited.then(|| format!("ResourceQuota {} allows no more", buffer.limited_by));
        conditions.extend([
            condition("ReadyForProvisioning", is_ready, reason, &buffer.invalid),
            condition(
                "LimitedByQuotas",
                is_limited,
                "ResourceQuotasAllocated",
                &limit.unwrap_or_default(),
            ),
        ]);
    }
    conditions.extend(
        policy
            .keeps_buffers
            .then(|| match (is_ready, buffer.replicas) {
                (false, _) => condition(
                    "Provisioning",
                    false,
                    "NotReadyForProvisioning",
                    &buffer.invalid,
                ),
                (true, 0) => condition("Provisioning", false, "BufferIsEmpty", ""),
                (true, _) => condition("Provisioning", true, "FakePodsInjected", ""),
            }),
    );
    status["conditions"] = conditions.into();
    status
}

async fn write(term: &Term, (kind, id): &(Custom, String), wanted: &Wanted) -> Result<(), Fault> {
    let (namespace, name) = id
        .split_once('/')
        .map_or((None, id.as_str()), |(x, y)| (Some(x), y));
    let objects = term.api.custom(*kind, &wanted.origin.version, namespace);
    let live = objects.get_status(name).await?;
    let Some(live) = live.filter(|live| live.uid() == wanted.origin.uid) else {
        return Ok(());
    };
    let (old, mut new) = (&live.data["status"], wanted.status.clone());
    let mut conditions = live.items("/status/conditions").to_vec();
    // Kueue acts on these at once, and the snapshot may not show them yet.
    let holds = |all: &[Value], kind: &str| {
        all.iter()
            .any(|x| x["type"] == kind && x["status"] == "True")
    };
    let speaks_of_provision = new["conditions"]
        .as_array()
        .is_some_and(|x| x.iter().any(|x| x["type"] == "Provisioned"));
    if *kind == Custom::Request
        && (holds(&conditions, "Failed")
            || holds(&conditions, "BookingExpired")
            || speaks_of_provision && holds(&conditions, "Provisioned"))
    {
        return Ok(());
    }
    for mut own in wanted.status["conditions"]
        .as_array()
        .cloned()
        .unwrap_or_default()
    {
        let place = conditions.iter().position(|x| x["type"] == own["type"]);
        own["lastTransitionTime"] = match place.map(|x| &conditions[x]) {
            Some(last) if last["status"] == own["status"] => last["lastTransitionTime"].clone(),
            _ => json!(time(term.process.now())),
        };
        match place {
            Some(place) => conditions[place] = own,
            None => conditions.push(own),
        }
    }
    new["conditions"] = conditions.into();
    if new
        .as_object()
        .into_iter()
        .flatten()
        .all(|(field, value)| old[field] == *value)
    {
        return Ok(());
    }
    if let Some(used) = new
        .pointer_mut("/used/resources")
        .and_then(Value::as_object_mut)
    {
        for key in old["used"]["resources"]
            .as_object()
            .into_iter()
            .flat_map(|x| x.keys())
        {
            used.entry(key).or_insert(Value::Null);
        }
    }
    objects.patch_status(&live, new).await
}
