//! A HorizontalPodAutoscaler holds its workload at the count that the load calls for.
//!
//! There are no metrics. A count that a person sets stands for the load, and one that the node
//! autoscaler sets does not, so that one is written back.

use std::{collections::BTreeMap, time::Duration};

use serde_json::json;

use crate::{
    Author, Kind, Object, Role, Write,
    object::text,
    store::{Store, replicas_set_by},
};

const PERIOD_SECONDS: u64 = 15;
const MANAGER: &str = "kube-controller-manager";
const TARGETS: [Kind; 3] = [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::REPLICA_SET];

#[derive(Default)]
pub struct PodAutoscalers {
    /// By UID: the count that a workload had before the node autoscaler changed it.
    loads: BTreeMap<String, usize>,
    next_look: Option<Duration>,
}

impl PodAutoscalers {
    pub fn hear(&mut self, store: &Store, write: &Write) {
        let (object, before) = (&write.object, write.before.as_ref());
        let is_resize = TARGETS.contains(&write.kind)
            && before.map(Object::replicas) != Some(object.replicas());
        if store.objects.count(&Kind::POD_AUTOSCALER) == 0
            || !is_resize && write.kind != Kind::POD_AUTOSCALER
        {
            return;
        }
        match before.filter(|_| write.author.role == Role::Autoscaler) {
            Some(before) => {
                _ = (self.loads.entry(object.uid().into())).or_insert(before.replicas())
            }
            None => _ = self.loads.remove(object.uid()),
        }
        let periods = write.at.as_secs() / PERIOD_SECONDS + 1;
        self.next_look
            .get_or_insert(Duration::from_secs(periods * PERIOD_SECONDS));
    }

    pub fn sync(&mut self, store: &mut Store) {
        if let Some(time) = self.next_look.filter(|x| *x > store.clock.elapsed()) {
            return store.set_alarm(time);
        }
        if self.next_look.take().is_none() {
            return;
        }
        store.author = Author::new(MANAGER, Role::Controller);
        for scaler in Vec::from_iter(store.objects.all(&Kind::POD_AUTOSCALER).cloned()) {
            self.correct(store, &scaler);
        }
        self.loads.clear();
    }

    fn correct(&self, store: &mut Store, scaler: &Object) {
        let (spec, target) = (&scaler["spec"], &scaler["spec"]["scaleTargetRef"]);
        let Some(kind) = TARGETS.into_iter().find(|x| target["kind"] == *x.name) else {
            return;
        };
        let workload = (store.objects).get(&kind, scaler.namespace(), text(&target["name"]));
        // A count of zero turns it off.
        let Some(workload) = workload.filter(|x| x.replicas() > 0).cloned() else {
            return;
        };
        let load = self.loads.get(workload.uid()).copied();
        let count = (load.unwrap_or(workload.replicas()) as u64)
            .max(spec["minReplicas"].as_u64().unwrap_or(1))
            .min(spec["maxReplicas"].as_u64().unwrap_or(u64::MAX));
        if count != workload.replicas() as u64 {
            let patch = json!({"metadata": {"managedFields": replicas_set_by(MANAGER)}, "spec": {"replicas": count}});
            store.patch(&kind, &workload, &patch);
        }
    }
}
