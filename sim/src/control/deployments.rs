//! A Deployment sizes its ReplicaSets, and moves from one to the next when its template changes.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Kind, Object,
    manifest::DESIRED_REPLICAS,
    object::{merged, text},
    store::Store,
};

/// On a ReplicaSet: its Deployment's replicas and surge together, when the set was last sized.
const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
const HASH: &str = "pod-template-hash";

/// Takes one step, and tells whether a rollout goes on.
pub fn sync(store: &mut Store, deployment: &Object) -> bool {
    let sets = store.objects.owned_by(&Kind::REPLICA_SET, deployment);
    let mut sets = Vec::from_iter(sets.cloned());
    sets.sort_by(|a, b| a.created().cmp(b.created()));
    let current = sets.iter().position(|set| is_current(set, deployment));
    let is_paused = deployment["spec"]["paused"] == true;
    let is_resized = |set: &Object| {
        let known = set.annotation(DESIRED_REPLICAS);
        set.replicas() > 0 && known.is_some_and(|x| x.parse() != Ok(deployment.replicas()))
    };
    let mut sizes = Vec::from_iter(sets.iter().map(Object::replicas));
    if is_paused || sets.iter().any(is_resized) {
        share_out(deployment, &sets, current, &mut sizes);
    } else if let Some(current) = current {
        match is_recreated(deployment) {
            true => recreate(store, deployment, &sets, current, &mut sizes),
            false => roll(store, deployment, &sets, current, &mut sizes),
        }
    } else {
        let is_first = sets.is_empty();
        create_set(
            store,
            deployment,
            if is_first { deployment.replicas() } else { 0 },
        );
        return !is_first;
    }
    // One that came from a dump has a status, which must not say for ever that it is rolling out.
    if !deployment["status"].is_null() {
        let status = json!({"observedGeneration": deployment["metadata"]["generation"],
            "replicas": sizes.iter().sum::<usize>(), "updatedReplicas": current.map(|x| sizes[x])});
        store.patch(&Kind::DEPLOYMENT, deployment, &json!({"status": status}));
    }
    let mut goes_on = false;
    for (place, (set, size)) in sets.iter().zip(sizes).enumerate() {
        let is_current = Some(place) == current;
        if is_current || size > 0 || set.replicas() > 0 {
            let mut patch = sized(deployment, size);
            if is_current {
                patch["spec"]["minReadySeconds"] = deployment["spec"]["minReadySeconds"].clone();
            }
            store.patch(&Kind::REPLICA_SET, set, &patch);
        }
        goes_on |= size != if is_current { deployment.replicas() } else { 0 };
    }
    goes_on && !is_paused
}

fn is_current(set: &Object, deployment: &Object) -> bool {
    let [ours, theirs] = [set, deployment].map(|x| &x["spec"]["template"]);
    let labels =
        |template: &Value| merged(template["metadata"]["labels"].clone(), &json!({HASH: null}));
    ours["spec"] == theirs["spec"]
        && ours["metadata"]["annotations"] == theirs["metadata"]["annotations"]
        && labels(ours) == labels(theirs)
}

fn is_recreated(deployment: &Object) -> bool {
    deployment["spec"]["strategy"]["type"] == "Recreate"
}

fn sized(deployment: &Object, size: usize) -> Value {
    let most = deployment.replicas().saturating_add(leeway(deployment).0);
    let annotations = json!({DESIRED_REPLICAS: deployment.replicas().to_string(), MAX_REPLICAS: most.to_string()});
    json!({"metadata": {"annotations": annotations}, "spec": {"replicas": size}})
}

fn create_set(store: &mut Store, deployment: &Object, size: usize) {
    let (spec, hash) = (&deployment["spec"], store.version.to_string());
    let template = merged(
        spec["template"].clone(),
        &json!({"metadata": {"labels": {HASH: hash}}}),
    );
    let selector = merged(
        spec["selector"].clone(),
        &json!({"matchLabels": {HASH: hash}}),
    );
    let set = json!({
        "metadata": {"name": format!("{}-{hash}", deployment.name()), "namespace": deployment.namespace(),
                     "labels": template["metadata"]["labels"], "ownerReferences": deployment.as_owner()},
        "spec": {"selector": selector, "template": template, "minReadySeconds": spec["minReadySeconds"]},
    });
    store.insert(&Kind::REPLICA_SET, &merged(set, &sized(deployment, size)));
}

/// `maxSurge`, rounded up, and `maxUnavailable`, rounded down. They are never both zero.
fn leeway(deployment: &Object) -> (usize, usize) {
    if is_recreated(deployment) {
        return (0, 0);
    }
    let hundredths = |field: &str| {
        let value = &deployment["spec"]["strategy"]["rollingUpdate"][field];
        let percent = text(value).strip_suffix('%').and_then(|x| x.parse().ok());
        match value.as_u64() {
            Some(count) => count.min(i32::MAX as u64) as usize * 100,
            None => deployment.replicas().saturating_mul(percent.unwrap_or(25)),
        }
    };
    match (
        hundredths("maxSurge").div_ceil(100),
        hundredths("maxUnavailable") / 100,
    ) {
        (0, 0) => (0, 1),
        both => both,
    }
}

/// A new count goes to the sets that have pods, in proportion. The largest takes what is left over.
fn share_out(deployment: &Object, sets: &[Object], current: Option<usize>, sizes: &mut [usize]) {
    let active = Vec::from_iter((0..sets.len()).filter(|x| sizes[*x] > 0));
    let largest = active.iter().copied().max_by_key(|x| sizes[*x]);
    let Some(largest) = largest.or(current).or(sets.len().checked_sub(1)) else {
        return;
    };
    if active.len() <= 1 {
        sizes[largest] = deployment.replicas();
        return;
    }
    let allowed = match deployment.replicas() {
        0 => 0,
        replicas => replicas.saturating_add(leeway(deployment).0),
    };
    let total: usize = sizes.iter().sum();
    let mut left = allowed;
    for place in active.into_iter().filter(|x| *x != largest) {
        let before = sets[place].annotation(MAX_REPLICAS);
        let before = before.and_then(|x| x.parse().ok()).unwrap_or(total).max(1);
        let share = sizes[place] as f64 * allowed as f64 / before as f64;
        sizes[place] = (share.round() as usize).min(left);
        left -= sizes[place];
    }
    sizes[largest] = left;
}

/// No new pod is made until every old one has gone.
fn recreate(
    store: &Store,
    deployment: &Object,
    sets: &[Object],
    current: usize,
    sizes: &mut [usize],
) {
    let mut is_clear = true;
    for (place, set) in sets.iter().enumerate().filter(|(x, _)| *x != current) {
        sizes[place] = 0;
        is_clear &= (store.objects.owned_by(&Kind::POD, set)).all(Object::is_finished);
    }
    if is_clear {
        sizes[current] = deployment.replicas();
    }
}

/// The new set grows as far as the surge allows. The old ones shrink, the oldest first, as far as
/// enough pods stay available; pods that are not available cost nothing, and go before the others.
fn roll(
    store: &mut Store,
    deployment: &Object,
    sets: &[Object],
    current: usize,
    sizes: &mut [usize],
) {
    let (wanted, (surge, unavailable)) = (deployment.replicas(), leeway(deployment));
    let total: usize = sizes.iter().sum();
    let room = wanted.saturating_add(surge).saturating_sub(total);
    let grown = sizes[current].saturating_add(room).min(wanted);
    if grown != sizes[current] || total == grown {
        sizes[current] = grown;
        return;
    }
    let available = Vec::from_iter(sets.iter().map(|set| count_available(store, set)));
    let needed = wanted.saturating_sub(unavailable);
    let starting = sizes[current] - available[current];
    let mut allowance = total.saturating_sub(needed + starting);
    let mut spare = available.iter().sum::<usize>().saturating_sub(needed);
    for place in (0..sets.len()).filter(|x| *x != current) {
        let broken = (sizes[place] - available[place]).min(allowance);
        allowance -= broken;
        let sound = available[place].min(spare);
        spare -= sound;
        sizes[place] -= broken + sound;
    }
}

/// The pods that have been Ready for `minReadySeconds`. Asks for a pass when another will have been.
fn count_available(store: &mut Store, set: &Object) -> usize {
    let least = Duration::from_secs(set["spec"]["minReadySeconds"].as_u64().unwrap_or(0));
    let time_left = |pod: &Object| {
        let since = text(&pod.condition("Ready")?["lastTransitionTime"]).parse::<Timestamp>();
        let due = since.ok()?.checked_add(least).ok()?;
        let left = Duration::try_from(due.duration_since(store.clock.now())).ok();
        left.filter(|left| !left.is_zero())
    };
    let pods = store.objects.owned_by(&Kind::POD, set);
    let waits = Vec::from_iter(
        pods.filter(|x| x.is_active() && x.is_ready())
            .map(time_left),
    );
    if let Some(soonest) = waits.iter().flatten().min() {
        store.set_alarm(store.clock.elapsed() + *soonest);
    }
    let available = waits.iter().filter(|wait| wait.is_none()).count();
    available.min(set.replicas())
}
