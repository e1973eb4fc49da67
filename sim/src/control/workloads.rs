//! Pods follow their Deployments, ReplicaSets, StatefulSets, Jobs and DaemonSets.

use std::{collections::BTreeSet, mem::take, sync::Arc};

use serde_json::{Value, json};

use super::{
    deployments, jobs,
    pods::{self, MAX_PODS},
    replica_sets::ReplicaSets,
};
use crate::{
    Kind, Object, Write,
    manifest::JOB_TRACKING,
    object::{items, key, text},
    selector::{accepts, tolerates},
    store::Store,
};

/// The kinds that own pods. The first also follows the nodes.
const OWNERS: [Kind; 4] = [
    Kind::DAEMON_SET,
    Kind::REPLICA_SET,
    Kind::STATEFUL_SET,
    Kind::JOB,
];

/// The keys of the objects that are due for a look.
#[derive(Default)]
pub struct Workloads {
    deployments: BTreeSet<Arc<str>>,
    /// In the order of [`OWNERS`].
    owners: [BTreeSet<Arc<str>>; 4],
    /// The deleted pods that wait to be counted by a Job, which may be gone.
    uncounted: BTreeSet<Arc<str>>,
    has_node_news: bool,
    replica_sets: ReplicaSets,
}

impl Workloads {
    pub fn hear(&mut self, write: &Write) {
        self.has_node_news |= write.kind == Kind::NODE;
        self.replica_sets.hear(write);
        if write.object.is_deleting() && write.object.has_finalizer(JOB_TRACKING) {
            self.uncounted.insert(Arc::clone(write.object.key()));
        }
        if let Some(due) = self.due(&write.kind.name) {
            due.insert(Arc::clone(write.object.key()));
        }
        for object in write.before.iter().chain([&write.object]) {
            if let Some(due) = self.due(object.owner_kind()) {
                due.insert(key(object.namespace(), object.owner_name()).into());
            }
        }
    }

    fn due(&mut self, kind: &str) -> Option<&mut BTreeSet<Arc<str>>> {
        match OWNERS.iter().position(|owner| owner.name == kind) {
            Some(place) => Some(&mut self.owners[place]),
            None => (kind == "Deployment").then_some(&mut self.deployments),
        }
    }

    /// A Deployment stays due for as long as it rolls, since any of its pods may let it go on.
    pub fn sync_deployments(&mut self, store: &mut Store) {
        self.deployments.retain(|key| {
            let deployment = store.objects.by_key(&Kind::DEPLOYMENT, key).cloned();
            deployment.is_some_and(|deployment| deployments::sync(store, &deployment))
        });
    }

    pub fn sync_pods(&mut self, store: &mut Store) {
        if take(&mut self.has_node_news) {
            let sets = store.objects.all(&Kind::DAEMON_SET);
            self.owners[0].extend(sets.map(|set| Arc::clone(set.key())));
        }
        for (kind, due) in OWNERS.into_iter().zip(take(&mut self.owners)) {
            for key in due {
                if let Some(owner) = store.objects.by_key(&kind, &key).cloned() {
                    self.sync_owner(store, &owner);
                }
            }
        }
        for key in take(&mut self.uncounted) {
            let is_orphan = |pod: &&Object| {
                (store
                    .objects
                    .get(&Kind::JOB, pod.namespace(), pod.owner_name()))
                .is_none()
            };
            if let Some(pod) = store
                .objects
                .by_key(&Kind::POD, &key)
                .filter(is_orphan)
                .cloned()
            {
                jobs::release(store, &pod);
            }
        }
    }

    fn sync_owner(&self, store: &mut Store, owner: &Object) {
        let sync = match owner.kind_name() {
            "ReplicaSet" => return self.replica_sets.sync(store, owner),
            "DaemonSet" => sync_daemon_set,
            "StatefulSet" => sync_stateful_set,
            _ => jobs::sync,
        };
        let pods = Vec::from_iter(store.objects.owned_by(&Kind::POD, owner).cloned());
        sync(store, owner, &Vec::from_iter(&pods));
    }
}

/// All ordinals start at once. A pod is replaced, under the same name, only after it has gone.
fn sync_stateful_set(store: &mut Store, set: &Object, pods: &[&Object]) {
    let mut missing: BTreeSet<_> = (0..set.replicas().min(MAX_PODS))
        .map(|ordinal| format!("{}-{ordinal}", set.name()))
        .collect();
    for pod in pods {
        if !missing.remove(pod.name()) {
            store.delete(&Kind::POD, pod, None);
        }
    }
    for name in missing {
        let volumes = volumes_of(store, set, &name);
        let additions = json!({"metadata": {"name": name}, "spec": {"volumes": volumes}});
        pods::create(store, set, &additions);
    }
}

/// The template's volumes, and those of the pod's own claims that exist. No claim is made here.
fn volumes_of(store: &Store, set: &Object, pod: &str) -> Option<Vec<Value>> {
    let mut volumes = items(&set["spec"]["template"]["spec"]["volumes"]).to_vec();
    for template in items(&set["spec"]["volumeClaimTemplates"]) {
        let name = text(&template["metadata"]["name"]);
        let claim = format!("{name}-{pod}");
        if (store.objects.get(&Kind::CLAIM, set.namespace(), &claim)).is_some() {
            volumes.retain(|volume| volume["name"] != name);
            volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}));
        }
    }
    Some(volumes).filter(|all| !all.is_empty())
}

fn sync_daemon_set(store: &mut Store, set: &Object, pods: &[&Object]) {
    const TERMS: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    let pinned = format!("{TERMS}/0/matchFields/0/values/0");
    let mut served = BTreeSet::new();
    for pod in pods {
        let host = pod
            .node_name()
            .or_else(|| pod.pointer(&pinned)?.as_str())
            .unwrap_or_default();
        served.insert(host);
        if pod.node_name().is_none() && store.objects.node(host).is_none() {
            store.delete(&Kind::POD, pod, None);
        }
    }
    let unserved: Vec<_> = store
        .objects
        .all(&Kind::NODE)
        .filter(|node| !served.contains(node.name()))
        .cloned()
        .collect();
    let spec = &set["spec"]["template"]["spec"];
    for node in unserved.iter().filter(|node| accepts(spec, node)) {
        let mut tolerations = items(&spec["tolerations"]).to_vec();
        tolerations.push(json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}));
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name()]}]});
        let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
        let additions = json!({"tolerations": tolerations, "affinity": affinity});
        if node
            .taints()
            .iter()
            .all(|taint| tolerates(&additions, taint))
        {
            pods::create(store, set, &json!({"spec": additions}));
        }
    }
}
