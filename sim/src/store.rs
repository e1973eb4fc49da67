//! The objects, their versions, and the log that watches read.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    Clock, Kind, Object, Objects,
    coverage::Coverage,
    defaults::complete,
    labels::LabelIndex,
    object::{merged, text},
    signal::Signal,
};

/// How many changes of one kind a watch can resume from.
const LOG_LENGTH: usize = 20_000;
const SHORT_LOG: usize = 2000;
/// Older writes than these are packed, since only a watch that is far behind reads them.
const UNPACKED: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The one on trial.
    Autoscaler,
    /// A user, or an accident.
    Person,
    /// Part of the cluster.
    Controller,
}

#[derive(Clone, Debug)]
pub struct Author {
    pub name: Arc<str>,
    pub role: Role,
    /// When it sent the request, or when the faults began that were troubling it then.
    /// It may be unaware of what others have done since.
    pub informed_at: Duration,
    /// When it sent the request, which may have been long on its way.
    pub sent_at: Duration,
}

impl Author {
    pub(crate) fn new(name: &str, role: Role) -> Self {
        Self {
            name: name.into(),
            role,
            informed_at: Duration::ZERO,
            sent_at: Duration::ZERO,
        }
    }
}

/// One change to one object.
#[derive(Clone, Debug)]
pub struct Write {
    pub at: Duration,
    pub version: u64,
    pub author: Author,
    pub kind: Kind,
    /// `None` if the write created the object.
    pub before: Option<Object>,
    /// The object as it was left, or as it was when it went.
    pub object: Object,
    pub is_gone: bool,
    pub is_eviction: bool,
}

impl Write {
    /// Whether this is the write that asked for the object's deletion.
    pub fn starts_deletion(&self) -> bool {
        (self.is_gone || self.object.is_deleting())
            && self
                .before
                .as_ref()
                .is_some_and(|before| !before.is_deleting())
    }
}

#[derive(Default)]
pub struct Log {
    pub writes: VecDeque<Write>,
    /// The version of the last write that was forgotten.
    pub floor: u64,
    pub signal: Signal,
}

type Observer = Box<dyn FnMut(&Write, &Objects) + Send>;
/// Tests a CEL expression on a driver's device. `None` is an error.
pub type Selects = Box<dyn FnMut(&str, &str, &Value) -> Option<bool> + Send>;

pub struct Store {
    pub clock: Clock,
    pub objects: Objects,
    pub coverage: Coverage,
    pub pods_by_label: LabelIndex,
    pub version: u64,
    /// One for each kind that is served.
    pub logs: BTreeMap<Kind, Log>,
    /// The served kinds by API version and plural.
    pub routes: BTreeMap<(String, String), Kind>,
    /// What each paged list is reading, with its version, until its last page.
    pub open_lists: BTreeMap<u64, (u64, Objects)>,
    pub lists_opened: u64,
    pub observers: Vec<Observer>,
    /// Discovery's answers so far, by path.
    pub discovered: BTreeMap<String, String>,
    /// The writes that the scheduler or a workload controller may care about, until they have seen them.
    pub news: Vec<Write>,
    /// Signals each of those.
    pub activity: watch::Sender<()>,
    /// When, by the clock, those controllers must look again though nothing has changed.
    pub alarm: Option<Duration>,
    /// Who makes the writes that follow.
    pub author: Author,
    pub is_evicting: bool,
    pub selects: Selects,
}

impl Store {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            objects: Objects::default(),
            coverage: Coverage::default(),
            pods_by_label: LabelIndex::default(),
            news: Vec::new(),
            discovered: BTreeMap::new(),
            version: 1,
            logs: BTreeMap::new(),
            routes: BTreeMap::new(),
            open_lists: BTreeMap::new(),
            lists_opened: 0,
            observers: Vec::new(),
            activity: watch::Sender::default(),
            alarm: None,
            author: Author::new("", Role::Person),
            is_evicting: false,
            selects: Box::new(|_, _, _| None),
        }
    }

    pub fn serve(&mut self, kind: Kind) {
        if !self.logs.contains_key(&kind) {
            self.discovered.clear();
            self.routes
                .insert((kind.api_version.to_string(), kind.plural()), kind.clone());
            self.logs.insert(kind, Log::default());
        }
    }

    pub fn set_alarm(&mut self, time: Duration) {
        self.alarm = Some(self.alarm.map_or(time, |alarm| alarm.min(time)));
    }

    pub fn load(&mut self, manifest: Value) {
        let kind = Kind::new(text(&manifest["apiVersion"]), text(&manifest["kind"]));
        self.serve(kind.clone());
        self.author = Author::new("manifest", Role::Person);
        self.insert(&kind, &manifest);
    }

    /// Stores a new object, filling in what the manifest leaves to the server.
    pub fn insert(&mut self, kind: &Kind, manifest: &Value) -> Object {
        let mut defaults = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {
            "uid": format!("uid-{}", self.version + 1), "creationTimestamp": self.clock.stamp()}});
        if kind.is_namespaced() {
            defaults["metadata"]["namespace"] = "default".into();
        }
        if has_generation(kind) {
            defaults["metadata"]["generation"] = 1.into();
        }
        if *kind == Kind::POD {
            defaults = merged(defaults, &self.pod_defaults(&manifest["spec"]));
        } else if is_scalable(kind) {
            defaults["spec"] = json!({"replicas": 1});
        }
        if *kind == Kind::DEPLOYMENT {
            defaults["metadata"]["managedFields"] = replicas_set_by(&self.author.name);
        }
        // Merging drops nulls too, which is how `creationTimestamp: null` asks for a default.
        let mut value = complete(kind, merged(defaults, &merged(json!({}), manifest)));
        if !kind.is_namespaced() {
            value = merged(value, &json!({"metadata": {"namespace": null}}));
        }
        self.commit(kind, None, value, false)
    }

    fn pod_defaults(&self, spec: &Value) -> Value {
        let class = self
            .objects
            .get(&Kind::PRIORITY_CLASS, "", text(&spec["priorityClassName"]));
        let priority = class.and_then(|class| class["value"].as_i64()).unwrap_or(0);
        json!({"status": {"phase": "Pending"}, "spec": {
            "restartPolicy": "Always", "schedulerName": "default-scheduler",
            "terminationGracePeriodSeconds": 30, "priority": priority}})
    }

    /// Replaces an object. A write that changes nothing keeps its version and wakes no watch.
    pub fn update(&mut self, kind: &Kind, old: &Object, mut new: Value) -> Object {
        if new == **old {
            return old.clone();
        }
        if has_generation(kind) && new["spec"] != old["spec"] {
            let generation = old["metadata"]["generation"]
                .as_u64()
                .unwrap_or(0)
                .saturating_add(1);
            new = merged(new, &json!({"metadata": {"generation": generation}}));
        }
        let metadata = &new["metadata"];
        let is_held = metadata["finalizers"][0].is_string()
            || metadata["deletionGracePeriodSeconds"].as_u64() > Some(0);
        let is_gone = metadata["deletionTimestamp"].is_string() && !is_held;
        self.commit(kind, Some(old.clone()), new, is_gone)
    }

    /// Merges a patch into an object, with no check. For the server's own controllers.
    pub fn patch(&mut self, kind: &Kind, old: &Object, patch: &Value) -> Object {
        self.update(kind, old, merged(old.to_value(), patch))
    }

    /// Starts an object's deletion. It goes once it has no finalizer and no grace left.
    pub fn delete(&mut self, kind: &Kind, old: &Object, grace: Option<u64>) -> Object {
        match self.deletion(kind, old, grace) {
            Some(patch) => self.patch(kind, old, &patch),
            None => old.clone(),
        }
    }

    /// Deletes a pod, with the condition that tells a Job that the pod was not at fault.
    pub fn disrupt(&mut self, pod: &Object, reason: &str, grace: Option<u64>) {
        if let Some(mut patch) = self.deletion(&Kind::POD, pod, grace) {
            let conditions = pod.conditions_as_disrupted(reason, &self.clock.stamp());
            patch["status"] = json!({"conditions": conditions});
            self.patch(&Kind::POD, pod, &patch);
        }
    }

    /// A second deletion can only shorten the grace, which still counts from the first.
    fn deletion(&self, kind: &Kind, old: &Object, grace: Option<u64>) -> Option<Value> {
        let runs = *kind == Kind::POD && old.node_name().is_some() && !old.is_finished();
        let grace = grace
            .or(old["spec"]["terminationGracePeriodSeconds"].as_u64())
            .filter(|_| runs)
            .unwrap_or(0);
        let metadata = &old["metadata"];
        let given = metadata["deletionGracePeriodSeconds"].as_u64().unwrap_or(0);
        if old.is_deleting() && given <= grace {
            return None;
        }
        let shortened = || {
            let end = text(&metadata["deletionTimestamp"])
                .parse::<Timestamp>()
                .ok()?;
            let cut = SignedDuration::from_secs(given.checked_sub(grace)?.try_into().ok()?);
            Some(format!("{:.0}", end.checked_sub(cut).ok()?))
        };
        let stamp = shortened().unwrap_or_else(|| self.clock.stamp_in(Duration::from_secs(grace)));
        Some(json!({"metadata": {"deletionTimestamp": stamp, "deletionGracePeriodSeconds": grace}}))
    }

    fn commit(
        &mut self,
        kind: &Kind,
        before: Option<Object>,
        mut value: Value,
        is_gone: bool,
    ) -> Object {
        self.version += 1;
        match value.get_mut("metadata").and_then(Value::as_object_mut) {
            Some(metadata) => {
                _ = metadata.insert("resourceVersion".into(), self.version.to_string().into())
            }
            None => {
                value = merged(
                    value,
                    &json!({"metadata": {"resourceVersion": self.version.to_string()}}),
                )
            }
        }
        let object = Object::from(value);
        let after = Some(&object).filter(|_| !is_gone);
        self.coverage.note(kind, before.as_ref(), after);
        if *kind == Kind::POD {
            self.pods_by_label.note(before.as_ref(), after);
        }
        if is_gone {
            self.objects.remove(kind, &object);
        } else {
            self.objects.insert(kind, object.clone());
        }
        let write = Write {
            at: self.clock.elapsed(),
            version: self.version,
            author: self.author.clone(),
            kind: kind.clone(),
            before,
            object: object.clone(),
            is_gone,
            is_eviction: self.is_evicting,
        };
        for observer in &mut self.observers {
            observer(&write, &self.objects);
        }
        if !matches!(&*kind.name, "Lease" | "ConfigMap" | "Event")
            && !kind.name.starts_with("Machine")
        {
            self.news.push(write.clone());
            self.activity.send_replace(());
        }
        let log = self.logs.entry(kind.clone()).or_default();
        log.writes.push_back(write);
        if let Some(old) = log.writes.iter_mut().nth_back(UNPACKED) {
            old.before = old.before.as_ref().map(Object::packed);
            old.object = old.object.packed();
        }
        // Nobody follows the autoscaler's own records, and each version of them is large.
        let length = if matches!(&*kind.name, "Lease" | "ConfigMap" | "Event") {
            SHORT_LOG
        } else {
            LOG_LENGTH
        };
        if log.writes.len() > length {
            log.floor = log.writes.pop_front().map_or(0, |oldest| oldest.version);
        }
        log.signal.raise();
        if is_gone && (is_scalable(kind) || [Kind::DAEMON_SET, Kind::JOB].contains(kind)) {
            self.delete_dependents(&object);
        }
        object
    }

    fn delete_dependents(&mut self, owner: &Object) {
        for kind in Vec::from_iter(self.objects.kinds().cloned()) {
            for dependent in Vec::from_iter(self.objects.owned_by(&kind, owner).cloned()) {
                self.delete(&kind, &dependent, None);
            }
        }
    }
}

pub fn is_scalable(kind: &Kind) -> bool {
    matches!(
        &*kind.name,
        "Deployment"
            | "ReplicaSet"
            | "StatefulSet"
            | "MachineSet"
            | "MachineDeployment"
            | "MachinePool"
    )
}

/// Of a Deployment's managed fields, only the writer of its replicas is tracked.
pub fn replicas_set_by(manager: &str) -> Value {
    json!([{"manager": manager, "operation": "Update", "fieldsType": "FieldsV1",
            "fieldsV1": {"f:spec": {"f:replicas": {}}}}])
}

fn has_generation(kind: &Kind) -> bool {
    kind.api_version != "v1" && !matches!(&*kind.name, "Lease" | "Event")
}
