//! A Job runs its pods until enough have succeeded, or too many have failed.
//!
//! Each pod keeps a finalizer until its end is in the Job's status, so that no end is missed,
//! however soon the pod goes.

use serde_json::{Value, json};

use super::pods::{self, MAX_PODS};
use crate::{
    Kind, Object,
    defaults::BACKOFF_LIMIT,
    manifest::JOB_TRACKING,
    object::{items, text},
    selector::selects,
    store::Store,
};

pub fn sync(store: &mut Store, job: &Object, pods: &[&Object]) {
    let is_stopping = |pod: &Object| {
        let runs = pod.node_name().is_some() && !pod.is_finished();
        runs && pod.is_deleting() && awaits_terminating_pods(job)
    };
    let is_ended =
        |pod: &&Object| pod.has_finalizer(JOB_TRACKING) && !pod.is_active() && !is_stopping(pod);
    let ended = Vec::from_iter(pods.iter().copied().filter(is_ended));
    let job = &count(store, job, &ended, pods);
    ended.iter().for_each(|pod| _ = release(store, pod));

    let mut active = Vec::from_iter(pods.iter().copied().filter(|pod| pod.is_active()));
    if job.holds("FailureTarget") || job.holds("Failed") {
        for pod in active {
            store.delete(&Kind::POD, pod, None);
        }
        return;
    }
    let wanted = wanted(job);
    for _ in active.len() + pods.iter().filter(|pod| is_stopping(pod)).count()..wanted {
        pods::create(
            store,
            job,
            &json!({"metadata": {"finalizers": [JOB_TRACKING]}}),
        );
    }
    active.sort_by_key(|pod| (pod.node_name().is_none(), !pod.is_ready(), pod.created()));
    for (place, pod) in active.into_iter().enumerate() {
        if place < wanted {
            adopt(store, job, pod);
        } else {
            // A pod that the Job itself has no use for is no failure.
            let pod = release(store, pod);
            store.delete(&Kind::POD, &pod, None);
        }
    }
}

/// Takes the finalizer off, so that the pod can go.
pub fn release(store: &mut Store, pod: &Object) -> Object {
    let all = items(&pod["metadata"]["finalizers"]).iter();
    let others = Vec::from_iter(all.filter(|x| *x != JOB_TRACKING));
    let others = Some(others).filter(|x| !x.is_empty());
    store.patch(
        &Kind::POD,
        pod,
        &json!({"metadata": {"finalizers": others}}),
    )
}

/// A pod from a manifest may lack what the controller would have given it.
fn adopt(store: &mut Store, job: &Object, pod: &Object) {
    let selector = &job["spec"]["selector"];
    let mut metadata = json!({});
    if !pod.has_finalizer(JOB_TRACKING) {
        let finalizers = items(&pod["metadata"]["finalizers"]);
        metadata["finalizers"] = [finalizers, &[JOB_TRACKING.into()]].concat().into();
    }
    if selector["matchLabels"].is_object() && !selects(selector, pod.labels()) {
        metadata["labels"] = selector["matchLabels"].clone();
    }
    if metadata != json!({}) {
        store.patch(&Kind::POD, pod, &json!({"metadata": metadata}));
    }
}

fn wanted(job: &Object) -> usize {
    if job["spec"]["suspend"] == true || job.holds("Complete") {
        return 0;
    }
    let parallelism = job["spec"]["parallelism"].as_u64().unwrap_or(1);
    let completions = job["spec"]["completions"].as_u64().unwrap_or(parallelism);
    let left = completions.saturating_sub(job["status"]["succeeded"].as_u64().unwrap_or(0));
    parallelism.min(left).min(MAX_PODS as u64) as usize
}

/// Adds the pods that have ended to the Job's status, and fails the Job if they call for that.
fn count(store: &mut Store, job: &Object, ended: &[&Object], pods: &[&Object]) -> Object {
    let (successes, failures): (Vec<&Object>, Vec<_>) =
        ended.iter().partition(|pod| pod.phase() == "Succeeded");
    let actions = Vec::from_iter(failures.iter().map(|pod| action_on(job, pod)));
    let total = |field: &str, more: usize| {
        let so_far = job["status"][field].as_u64().unwrap_or(0);
        Some(so_far.saturating_add(more as u64)).filter(|count| *count > 0)
    };
    let failed = total("failed", actions.iter().filter(|x| **x != "Ignore").count());
    let mut status = json!({"succeeded": total("succeeded", successes.len()), "failed": failed});

    let limit = job["spec"]["backoffLimit"].as_u64();
    let next = match job.condition("FailureTarget") {
        _ if job.holds("Failed") || job.holds("Complete") => None,
        // It is Failed only once its last pod has stopped.
        Some(target) => {
            (pods.iter().all(|pod| pod.is_finished())).then(|| ("Failed", text(&target["reason"])))
        }
        None if actions.contains(&"FailJob") => Some(("FailureTarget", "PodFailurePolicy")),
        None => (failed > limit.or(Some(BACKOFF_LIMIT)))
            .then_some(("FailureTarget", "BackoffLimitExceeded")),
    };
    if let Some((name, reason)) = next {
        status["conditions"] = job.conditions_with(json!({"type": name, "status": "True",
            "reason": reason, "lastTransitionTime": store.clock.stamp()}));
    } else if ended.is_empty() {
        return job.clone();
    }
    store.patch(&Kind::JOB, job, &json!({"status": status}))
}

/// What the first matching rule of the `podFailurePolicy` says. No container has an exit code here.
pub fn action_on<'a>(job: &'a Object, pod: &Object) -> &'a str {
    let is_met = |pattern: &Value| {
        let wanted = pattern["status"].as_str().unwrap_or("True");
        (pod.condition(text(&pattern["type"]))).is_some_and(|x| x["status"] == wanted)
    };
    let mut rules = items(&job["spec"]["podFailurePolicy"]["rules"]).iter();
    let rule = rules.find(|rule| items(&rule["onPodConditions"]).iter().any(is_met));
    rule.map_or("Count", |rule| text(&rule["action"]))
}

/// Whether a deleted pod is counted and replaced only once it has stopped.
fn awaits_terminating_pods(job: &Object) -> bool {
    job["spec"]["podFailurePolicy"].is_object() || job["spec"]["podReplacementPolicy"] == "Failed"
}
