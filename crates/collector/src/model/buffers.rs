//! Works out each CapacityBuffer's pod and count, a namespace at a time, since its quotas are shared.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::v1::{Buffer, Shape};
use plimsoll_proto::words::{brief, short_name};

use super::index::{replace, within};
use super::rule_room::{CopiedRules, OVER_SHARE};
use super::{daemons::Daemons, pods::Pods, store::Store};
use crate::convert::buffer::{BufferRecord, Wish};
use crate::convert::pod::seal;
use crate::convert::quota::Allowance;
use crate::convert::workload::Workload;
use crate::decode::key;

/// Of one buffer.
const MOST_PODS: i64 = 10_000;
pub(crate) const POD_TEMPLATE: &str = "PodTemplate";
/// The kinds that a buffer can follow, each with its API group.
const FOLLOWED: [(&str, &str); 5] = [
    ("apps", "Deployment"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("batch", "Job"),
    ("", "ReplicationController"),
];

#[derive(Default)]
pub(crate) struct Buffers {
    pub records: BTreeMap<String, BufferRecord>,
    /// By kind, PodTemplates included.
    pub workloads: BTreeMap<String, BTreeMap<String, Workload>>,
    pub quotas: BTreeMap<String, Allowance>,
    dirty_namespaces: BTreeSet<String>,
    rules: CopiedRules,
}

/// What is left of each of a namespace's ResourceQuotas.
type Allowances<'a> = Vec<(&'a String, Allowance)>;

impl Buffers {
    pub(crate) fn note(&mut self, key: &str, has_changed: bool) {
        let namespace = key.split_once('/').filter(|_| has_changed);
        self.dirty_namespaces
            .extend(namespace.map(|(x, _)| x.to_owned()));
    }

    pub(crate) fn set(&mut self, key: &str, record: Option<BufferRecord>) {
        let has_changed = replace(&mut self.records, key, record).is_some();
        self.note(key, has_changed);
    }

    pub(crate) fn set_workload(&mut self, kind: &str, key: &str, workload: Option<Workload>) {
        let has_changed = replace(
            self.workloads.entry(kind.into()).or_default(),
            key,
            workload,
        )
        .is_some();
        self.note(key, has_changed);
    }

    pub(crate) fn set_quota(&mut self, key: &str, quota: Option<Allowance>) {
        let has_changed = replace(&mut self.quotas, key, quota).is_some();
        self.note(key, has_changed);
    }

    pub(crate) fn note_all(&mut self) {
        for key in Vec::from_iter(self.records.keys().cloned()) {
            self.note(&key, true);
        }
    }

    pub(crate) fn settle(&mut self, pods: &mut Pods, daemons: &Daemons, store: &mut Store) {
        self.dirty_namespaces.append(&mut pods.reshaped);
        while let Some(namespace) = self.next_dirty() {
            let known = within(store.cluster().buffers(), &namespace).map(|(id, _)| id.clone());
            for id in Vec::from_iter(known.filter(|id| !self.records.contains_key(id))) {
                self.rules.set(&id, std::iter::empty());
                put(store, &id, None);
            }
            let mut records = Vec::from_iter(within(&self.records, &namespace));
            records.sort_by_key(|(_, record)| record.created_ms);
            let mut left =
                Vec::from_iter(within(&self.quotas, &namespace).map(|(id, x)| (id, x.clone())));
            for (id, record) in records {
                let join = |wish: &Wish| {
                    let workload = self.find(&namespace, wish)?;
                    let pod = pod_of(workload, pods, daemons, store);
                    fill(wish, workload, pod, &mut left)
                };
                let mut buffer = record.wish.as_ref().map_err(Clone::clone).and_then(join);
                if !self.rules.set(id, buffer.iter().flat_map(|x| &x.pod)) {
                    buffer = Err(format!("spec: its pod has {OVER_SHARE}"));
                }
                let buffer = Buffer {
                    id: id.clone(),
                    origin: Some(record.origin.clone()),
                    ..buffer.unwrap_or_else(|invalid| Buffer {
                        invalid,
                        ..Buffer::default()
                    })
                };
                put(store, id, Some(buffer));
            }
        }
    }

    fn next_dirty(&mut self) -> Option<String> {
        if self.dirty_namespaces.is_empty() {
            self.rules.admit().iter().for_each(|id| self.note(id, true));
        }
        self.dirty_namespaces.pop_first()
    }

    fn find(&self, namespace: &str, wish: &Wish) -> Result<&Workload, String> {
        let (group, kind) = (wish.source.api_group.as_str(), wish.source.kind.as_str());
        let is_it =
            |known: &(&str, &str)| known.1 == kind && (known.0 == group || group.is_empty());
        let (field, kind) = match wish.follows_workload {
            false => ("podTemplateRef", POD_TEMPLATE),
            true if FOLLOWED.iter().any(is_it) => ("scalableRef", kind),
            true => {
                let kinds = FOLLOWED.map(|(_, kind)| kind).join(", ");
                return Err(format!(
                    "spec.scalableRef.kind: is not one of {kinds}; use a PodTemplate"
                ));
            }
        };
        let id = key(namespace, &wish.source.name);
        let found = self.workloads.get(kind).and_then(|all| all.get(&id));
        found.ok_or_else(|| format!("spec.{field}: there is no {kind} {}", brief(&id, 200)))
    }
}

fn put(store: &mut Store, id: &str, buffer: Option<Buffer>) {
    let fault = buffer.as_ref().filter(|x| !x.invalid.is_empty());
    let fault = fault.map(|x| format!("{}, so no room is kept for it", x.invalid));
    store.set_problem(&format!("CapacityBuffer/{id}"), fault);
    store.set(id, buffer);
}

/// A live pod has what admission adds. Its volumes are its own, and not the next one's.
pub(super) fn pod_of(workload: &Workload, pods: &Pods, daemons: &Daemons, store: &Store) -> Shape {
    let live = workload.selector.as_ref().and_then(|selector| {
        pods.newest(store, |x| {
            x.namespace == workload.pod.namespace && selector.matches(&x.labels)
        })
    });
    let mut pod = Shape {
        volume_affinity: Vec::new(),
        storage: BTreeMap::new(),
        unplaceable: String::new(),
        successor_requests: BTreeMap::new(),
        drain: None,
        ..live.unwrap_or(&workload.pod).clone()
    };
    if live.is_none() && pod.priority == 0 {
        pod.priority = daemons.priority(&workload.priority_class).unwrap_or(0);
    }
    if live.is_none() {
        (pods.volumes).resolve_future(workload, &mut pod, store.cluster());
        (pods.devices).resolve_future(&workload.device_claims, &mut pod);
    }
    seal(&mut pod, "buffer");
    pod
}

/// How many such pods the amounts allow. `None` if they name nothing that the pod requests.
fn allowed(amounts: &BTreeMap<String, i64>, pod: &Shape) -> Option<i64> {
    let requests = pod.requests.iter().filter(|(_, request)| **request > 0);
    requests
        .filter_map(|(name, request)| Some(amounts.get(name)? / request))
        .min()
}

/// Counts as the text of upstream's CRD says, and takes the buffer's share of each quota.
fn fill(
    wish: &Wish,
    workload: &Workload,
    pod: Shape,
    left: &mut Allowances,
) -> Result<Buffer, String> {
    let share = wish
        .percentage
        .map(|x| (x * i64::from(workload.replicas.max(0)) + 99) / 100);
    let most = allowed(&wish.limits, &pod);
    if most.is_none() && !wish.limits.is_empty() {
        return Err("spec.limits: names nothing that the pod requests".into());
    }
    let count = wish.replicas.max(share).into_iter().chain(most).min();
    let mut count = count.ok_or("spec: needs replicas, a percentage or limits")?;
    let mut limited_by = String::new();
    for (id, allowance) in left.iter() {
        let amounts = allowance
            .as_ref()
            .map_err(|why| format!("ResourceQuota {id} is not understood: {why}"))?;
        if let Some(most) = allowed(amounts, &pod).filter(|most| *most < count) {
            (count, limited_by) = (most, short_name(id).into());
        }
    }
    if count > MOST_PODS {
        return Err(format!(
            "spec: asks for {count} pods, and the most is {MOST_PODS}"
        ));
    }
    for (name, amount) in left.iter_mut().flat_map(|(_, x)| x.iter_mut().flatten()) {
        *amount -= pod
            .requests
            .get(name)
            .map_or(0, |request| request.max(&0) * count);
    }
    let is_template = !wish.follows_workload;
    Ok(Buffer {
        pod: Some(pod),
        replicas: count as i32,
        limited_by,
        template: if is_template {
            wish.source.name.clone()
        } else {
            String::new()
        },
        template_generation: if is_template { workload.generation } else { 0 },
        ..Buffer::default()
    })
}
