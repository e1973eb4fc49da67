//! The status of disruption budgets.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Kind, Object, Objects, object::text, selector::selects, store::Store};

/// Counts of pods.
pub struct Health {
    pub expected: usize,
    pub current: usize,
    pub desired: usize,
}

impl Health {
    pub fn allowed(&self) -> usize {
        if self.expected == 0 {
            0
        } else {
            self.current.saturating_sub(self.desired)
        }
    }
}

pub fn health(objects: &Objects, budget: &Object) -> Health {
    let spec = &budget["spec"];
    let in_namespace = objects
        .all(&Kind::POD)
        .filter(|pod| pod.namespace() == budget.namespace());
    let pods: Vec<_> = in_namespace
        .filter(|pod| selects(&spec["selector"], pod.labels()))
        .collect();
    let current = pods
        .iter()
        .filter(|pod| pod.is_ready() && !pod.is_deleting())
        .count();
    let scales: BTreeMap<_, _> = pods
        .iter()
        .filter_map(|pod| scaler(objects, pod))
        .map(|owner| (owner.uid(), owner.replicas()))
        .collect();
    let expected = if spec["minAvailable"].is_number() {
        pods.len()
    } else {
        scales.values().sum()
    };
    let desired = match count(&spec["maxUnavailable"], expected) {
        Some(unavailable) => expected.saturating_sub(unavailable),
        None => count(&spec["minAvailable"], expected).unwrap_or(0),
    };
    Health {
        expected,
        current,
        desired,
    }
}

/// The object whose `replicas` says how many such pods there should be.
fn scaler<'a>(objects: &'a Objects, pod: &Object) -> Option<&'a Object> {
    let owner_of = |object: &Object| {
        objects.get(
            &Kind::new("apps/v1", object.owner_kind()),
            pod.namespace(),
            object.owner_name(),
        )
    };
    let owner = owner_of(pod).filter(|_| pod.owner_kind() != "DaemonSet")?;
    owner_of(owner).or(Some(owner))
}

/// A number, or a percentage of `total` rounded up.
fn count(value: &Value, total: usize) -> Option<usize> {
    match text(value).strip_suffix('%') {
        Some(percent) => Some(
            percent
                .parse::<usize>()
                .ok()?
                .saturating_mul(total)
                .div_ceil(100),
        ),
        None => usize::try_from(value.as_u64()?).ok(),
    }
}

pub fn sync(store: &mut Store) {
    let budgets: Vec<_> = store.objects.all(&Kind::BUDGET).cloned().collect();
    for budget in budgets {
        let health = health(&store.objects, &budget);
        let status = json!({"expectedPods": health.expected, "currentHealthy": health.current,
            "desiredHealthy": health.desired, "disruptionsAllowed": health.allowed(),
            "observedGeneration": budget["metadata"]["generation"]});
        if budget["status"] != status {
            store.patch(&Kind::BUDGET, &budget, &json!({"status": status}));
        }
    }
}
