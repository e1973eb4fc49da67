//! Cluster Autoscaler's status ConfigMap. Its times are those of the last change.

use jiff::Timestamp;
use plimsoll_proto::words::brief;
use serde_json::{Value, json};

use super::census::{Census, GroupCensus, Part};
use crate::api::live::Live;
use crate::api::{Api, Cause, Fault, config_map};
use crate::observe::trace::TRACE_ID_ANNOTATION;

const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";

/// More might not fit in a ConfigMap.
const MOST_GROUPS: usize = 500;
const TOPICS: [&str; 3] = ["health", "scaleUp", "scaleDown"];

/// The status without its times. `hindrance` is why no new work starts.
pub(super) fn describe(census: &Census, hindrance: &str) -> Value {
    let groups: Vec<Value> = census.groups.iter().take(MOST_GROUPS).map(group).collect();
    let mut notes = Vec::new();
    if !hindrance.is_empty() {
        notes.push(format!("No new work starts: {}.", brief(hindrance, 500)));
    }
    if census.groups.len() > MOST_GROUPS {
        notes.push(format!("Only the first {MOST_GROUPS} groups are listed."));
    }
    let mut status = json!({
        "autoscalerStatus": "Running",
        "clusterWide": part(&census.whole),
        "nodeGroups": groups,
    });
    if !notes.is_empty() {
        status["message"] = json!(notes.join(" "));
    }
    status
}

fn part(part: &Part) -> Value {
    json!({
        "health": {
            "status": if part.unhealthy { "Unhealthy" } else { "Healthy" },
            "nodeCounts": {
                "registered": {
                    "total": part.registered(),
                    "ready": part.ready,
                    "notStarted": part.not_started,
                    "suspended": 0,
                    "beingDeleted": part.being_deleted,
                    "unready": {"total": part.unready, "resourceUnready": part.resource_unready},
                },
                "unregistered": part.unregistered,
                "longUnregistered": part.long_unregistered,
            },
        },
        "scaleUp": {"status": if part.growing { "InProgress" } else { "NoActivity" }},
        "scaleDown": {
            "status": if part.candidates > 0 { "CandidatesPresent" } else { "NoCandidates" },
            "candidates": part.candidates,
        },
    })
}

fn group((id, group): (&String, &GroupCensus)) -> Value {
    let mut status = part(&group.part);
    status["name"] = json!(id);
    status["health"]["cloudProviderTarget"] = json!(group.target);
    status["health"]["minSize"] = json!(group.min);
    status["health"]["maxSize"] = json!(group.max);
    if group.part.unhealthy {
        status["scaleUp"]["status"] = json!("Unhealthy");
    } else if let Some(why) = &group.backoff {
        let info = json!({"errorCode": "GroupBackedOff", "errorMessage": brief(why, 200)});
        status["scaleUp"] = json!({"status": "Backoff", "backoffInfo": info});
    }
    status
}

/// Adds the times. A topic whose status is as it was keeps its time of transition.
fn stamped(mut status: Value, earlier: &Value, now: Timestamp) -> Value {
    let time = json!(now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string());
    let stamp = |part: &mut Value, earlier: &Value| {
        for topic in TOPICS {
            let (part, earlier) = (&mut part[topic], &earlier[topic]);
            let same = earlier["status"] == part["status"];
            let since = earlier.get("lastTransitionTime").filter(|_| same);
            part["lastTransitionTime"] = since.unwrap_or(&time).clone();
            part["lastProbeTime"] = time.clone();
        }
    };
    stamp(&mut status["clusterWide"], &earlier["clusterWide"]);
    for group in status["nodeGroups"].as_array_mut().into_iter().flatten() {
        let mut known = earlier["nodeGroups"].as_array().into_iter().flatten();
        let known = known.find(|known| known["name"] == group["name"]);
        stamp(group, known.unwrap_or(&Value::Null));
    }
    status["time"] = json!(now.strftime("%Y-%m-%d %H:%M:%S%.f +0000 UTC").to_string());
    status
}

fn without_times(status: &Value) -> Value {
    let is_time = |key: &str| matches!(key, "time" | "lastProbeTime" | "lastTransitionTime");
    match status {
        Value::Array(items) => items.iter().map(without_times).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, _)| !is_time(key));
            kept.map(|(key, value)| (key.clone(), without_times(value)))
                .collect()
        }
        other => other.clone(),
    }
}

/// Writes the status unless the ConfigMap already has it. Gives the ConfigMap's UID.
pub(super) async fn store(
    api: &Api,
    name: &str,
    status: &Value,
    trace_id: &str,
) -> Result<String, Fault> {
    let maps = api.config_maps();
    let mut map = maps.get(name).await?.unwrap_or_else(|| config_map(name));
    let earlier: Value = serde_saphyr::from_str(map.text("/data/status")).unwrap_or_default();
    if without_times(&earlier) == *status {
        return Ok(map.uid().into());
    }
    let now = Timestamp::from_millisecond(api.observer.now()).unwrap_or_default();
    let status = stamped(status.clone(), &earlier, now);
    let text = serde_saphyr::to_string(&status)
        .map_err(|error| Fault::new(Cause::Refused, error.to_string()))?;
    map.data = json!({"data": {"status": text}});
    let annotations = map.metadata.annotations.get_or_insert_default();
    annotations.insert(
        LAST_UPDATED.into(),
        status["time"].as_str().unwrap_or_default().into(),
    );
    match trace_id {
        "" => annotations.remove(TRACE_ID_ANNOTATION),
        id => annotations.insert(TRACE_ID_ANNOTATION.into(), id.into()),
    };
    Ok(maps.put(&map).await?.uid().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_changed_topic_gets_a_new_transition_time() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut census = Census::default();
        census
            .groups
            .insert("MachineSet/ns/a".into(), GroupCensus::default());
        let first = stamped(describe(&census, ""), &json!("not ours"), at(0));
        assert_eq!(first["time"], "1970-01-01 00:00:00 +0000 UTC");
        let text = serde_saphyr::to_string(&first).unwrap();
        let first: Value = serde_saphyr::from_str(&text).unwrap();
        assert_eq!(without_times(&first), describe(&census, ""));

        census
            .groups
            .values_mut()
            .for_each(|x| x.backoff = Some("no quota".into()));
        let second = stamped(describe(&census, ""), &first, at(60));
        let group = &second["nodeGroups"][0];
        assert_eq!(group["scaleUp"]["status"], "Backoff");
        assert_eq!(
            group["scaleUp"]["lastTransitionTime"],
            "1970-01-01T00:01:00Z"
        );
        assert_eq!(
            group["health"]["lastTransitionTime"],
            "1970-01-01T00:00:00Z"
        );
    }
}
