//! The status of disruption budgets.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{Kind, Object, Objects, Write, object::text, selector::selects, store::Store};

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

/// The budgets that select a pod.
pub fn covering<'a>(store: &'a Store, pod: &'a Object) -> impl Iterator<Item = &'a Object> {
    let near = store.coverage.budgets_near(pod).into_iter();
    near.filter_map(|key| store.objects.by_key(&Kind::BUDGET, key))
        .filter(|budget| selects(&budget["spec"]["selector"], pod.labels()))
}

pub fn health(store: &Store, budget: &Object) -> Health {
    let (spec, objects) = (&budget["spec"], &store.objects);
    let near = store.coverage.pods_near(budget).into_iter();
    let pods: Vec<_> = near
        .filter_map(|key| objects.by_key(&Kind::POD, key))
        .filter(|pod| selects(&spec["selector"], pod.labels()))
        .collect();
    let current = pods
        .iter()
        .filter(|pod| pod.is_ready() && !pod.is_deleting())
        .count();
    let families =
        pods.chunk_by(|a, b| (a.owner_kind(), a.owner_name()) == (b.owner_kind(), b.owner_name()));
    let scales: BTreeMap<_, _> = families
        .map(|family| family[0])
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

/// The keys of the budgets whose status may be out of date.
#[derive(Default)]
pub struct Budgets(BTreeSet<Arc<str>>);

impl Budgets {
    pub fn hear(&mut self, store: &Store, write: &Write) {
        let mut pods = Vec::new();
        if write.kind == Kind::BUDGET {
            self.0.insert(Arc::clone(write.object.key()));
        } else if write.kind == Kind::POD {
            pods.extend(write.before.iter().chain([&write.object]));
        } else if store.objects.count(&Kind::BUDGET) > 0 {
            // A Deployment's size reaches its ReplicaSet in the same pass.
            pods.extend(store.objects.owned_by(&Kind::POD, &write.object));
        }
        pods.dedup_by_key(|pod| pod.labels());
        self.0.extend(
            pods.into_iter()
                .flat_map(|pod| store.coverage.budgets_near(pod))
                .cloned(),
        );
    }

    pub fn sync(&mut self, store: &mut Store) {
        for key in std::mem::take(&mut self.0) {
            let Some(budget) = store.objects.by_key(&Kind::BUDGET, &key).cloned() else {
                continue;
            };
            let health = health(store, &budget);
            let status = json!({"expectedPods": health.expected, "currentHealthy": health.current,
            "desiredHealthy": health.desired, "disruptionsAllowed": health.allowed(),
            "observedGeneration": budget["metadata"]["generation"]});
            if budget["status"] != status {
                store.patch(&Kind::BUDGET, &budget, &json!({"status": status}));
            }
        }
    }
}
