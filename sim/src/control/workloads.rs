//! Pods follow their Deployments, ReplicaSets, StatefulSets, Jobs and DaemonSets.

use std::{collections::BTreeSet, mem::take, sync::Arc};

use serde_json::{Value, json};

use crate::{
    Kind, Object, Write,
    object::{items, key, merged},
    selector::{accepts, tolerates},
    store::Store,
};

/// No pod is created beyond this many, which is the most that Kubernetes supports.
const MAX_PODS: usize = 150_000;
/// On a Job's pod, until its success has been counted.
const UNCOUNTED: &str = "sim.plimsoll.io/uncounted";

type Sync = fn(&mut Store, &Object, &[&Object]);

/// The kinds that own pods. The first also follows the nodes.
const OWNERS: [(Kind, Sync); 4] = [
    (Kind::DAEMON_SET, sync_daemon_set),
    (Kind::REPLICA_SET, |store, set, pods| {
        keep(store, set, pods, set.replicas())
    }),
    (Kind::STATEFUL_SET, sync_stateful_set),
    (Kind::JOB, sync_job),
];

/// The keys of the objects that are due for a look.
#[derive(Default)]
pub struct Workloads {
    deployments: BTreeSet<Arc<str>>,
    /// In the order of [`OWNERS`].
    owners: [BTreeSet<Arc<str>>; 4],
    has_node_news: bool,
}

impl Workloads {
    pub fn hear(&mut self, write: &Write) {
        self.has_node_news |= write.kind == Kind::NODE;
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
        match OWNERS.iter().position(|(owner, _)| owner.name == kind) {
            Some(place) => Some(&mut self.owners[place]),
            None => (kind == "Deployment").then_some(&mut self.deployments),
        }
    }

    pub fn sync_deployments(&mut self, store: &mut Store) {
        for key in take(&mut self.deployments) {
            if let Some(deployment) = store.objects.by_key(&Kind::DEPLOYMENT, &key).cloned() {
                sync_deployment(store, &deployment);
            }
        }
    }

    pub fn sync_pods(&mut self, store: &mut Store) {
        if take(&mut self.has_node_news) {
            let sets = store.objects.all(&Kind::DAEMON_SET);
            self.owners[0].extend(sets.map(|set| Arc::clone(set.key())));
        }
        for ((kind, sync), due) in OWNERS.into_iter().zip(take(&mut self.owners)) {
            for key in due {
                if let Some(owner) = store.objects.by_key(&kind, &key).cloned() {
                    let pods = Vec::from_iter(store.objects.owned_by(&Kind::POD, &owner).cloned());
                    sync(store, &owner, &Vec::from_iter(&pods));
                }
            }
        }
    }
}

/// A changed template replaces all pods at once.
fn sync_deployment(store: &mut Store, deployment: &Object) {
    let (spec, mut has_current) = (&deployment["spec"], false);
    for set in &Vec::from_iter(
        store
            .objects
            .owned_by(&Kind::REPLICA_SET, deployment)
            .cloned(),
    ) {
        let is_current = !has_current
            && set["spec"]["template"]["spec"] == spec["template"]["spec"]
            && set["spec"]["template"]["metadata"]["annotations"]
                == spec["template"]["metadata"]["annotations"];
        has_current |= is_current;
        let wanted = if is_current { deployment.replicas() } else { 0 };
        if set.replicas() != wanted {
            store.patch(
                &Kind::REPLICA_SET,
                set,
                &json!({"spec": {"replicas": wanted}}),
            );
        }
    }
    if !has_current {
        let name = format!("{}-{}", deployment.name(), store.version);
        let metadata = json!({"name": name, "namespace": deployment.namespace(), "ownerReferences": deployment.as_owner()});
        let spec = json!({"replicas": deployment.replicas(), "selector": spec["selector"], "template": spec["template"]});
        store.insert(
            &Kind::REPLICA_SET,
            &json!({"metadata": metadata, "spec": spec}),
        );
    }
}

/// Creates or deletes pods until `wanted` are active. Pending pods go first, then the newest.
fn keep(store: &mut Store, owner: &Object, pods: &[&Object], wanted: usize) {
    let mut active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).collect();
    for _ in active.len()..wanted.min(MAX_PODS) {
        create_pod(store, owner, None, &json!({}));
    }
    if active.len() > wanted {
        active.sort_by_key(|pod| (pod.node_name().is_none(), !pod.is_ready(), pod.created()));
        for pod in active.into_iter().skip(wanted) {
            store.delete(&Kind::POD, pod, None);
        }
    }
}

fn sync_job(store: &mut Store, job: &Object, pods: &[&Object]) {
    let number = |field: &str| {
        job["spec"][field]
            .as_u64()
            .and_then(|number| usize::try_from(number).ok())
    };
    let parallelism = number("parallelism").unwrap_or(1);
    // The count is kept in the status, because a finished pod goes with its node.
    let mut succeeded =
        usize::try_from(job["status"]["succeeded"].as_u64().unwrap_or(0)).unwrap_or(usize::MAX);
    for pod in pods
        .iter()
        .filter(|pod| pod.phase() == "Succeeded" && pod.annotation(UNCOUNTED).is_some())
    {
        store.patch(
            &Kind::POD,
            pod,
            &json!({"metadata": {"annotations": {UNCOUNTED: null}}}),
        );
        succeeded = succeeded.saturating_add(1);
    }
    if job["status"]["succeeded"] != succeeded {
        store.patch(
            &Kind::JOB,
            job,
            &json!({"status": {"succeeded": succeeded}}),
        );
    }
    let left = number("completions")
        .unwrap_or(parallelism)
        .saturating_sub(succeeded);
    let is_idle = job["spec"]["suspend"] == true
        || job
            .condition("Complete")
            .or(job.condition("Failed"))
            .is_some();
    keep(
        store,
        job,
        pods,
        if is_idle { 0 } else { parallelism.min(left) },
    );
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
        create_pod(store, set, Some(name), &json!({}));
    }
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
            create_pod(store, set, None, &additions);
        }
    }
}

fn create_pod(store: &mut Store, owner: &Object, name: Option<String>, spec: &Value) {
    let name = name.unwrap_or_else(|| format!("{}-{}", owner.name(), store.version));
    if store.objects.count(&Kind::POD) < MAX_PODS
        && store
            .objects
            .get(&Kind::POD, owner.namespace(), &name)
            .is_none()
    {
        let mut metadata = json!({"name": name, "namespace": owner.namespace(), "ownerReferences": owner.as_owner()});
        if owner["kind"] == "Job" {
            metadata["annotations"] = json!({UNCOUNTED: "true"});
        }
        let pod = merged(
            owner["spec"]["template"].clone(),
            &json!({"metadata": metadata, "spec": spec}),
        );
        store.insert(&Kind::POD, &pod);
    }
}
