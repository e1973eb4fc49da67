//! Binds each pending pod to the first of the best nodes that take it, or preempts for it.

use std::{collections::BTreeSet, mem::take, sync::Arc};

use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::devices::{Devices, claims_of};
use super::filters::{Host, Need, family, feasible};
use super::preemption;
use super::queue::{Queue, Waiting, is_nominated, is_refused};
use super::scores::best;
use crate::manifest::{REGION, ZONE};
use crate::{Kind, Object, Objects, View, Write, store::Store};

/// A pass ends after this many writes, so that the watches keep up and old versions can be freed.
const MOST_WRITES: u64 = 2000;

#[derive(Default)]
pub struct Scheduler {
    queue: Queue,
    /// In the order of their names.
    hosts: Vec<Host>,
    /// The nodes whose hosts are out of date.
    stale: BTreeSet<String>,
    /// The keys of the pods that have not been tried since they changed, and of the nominated ones.
    untried: BTreeSet<Arc<str>>,
    /// Whether something has happened that may let any waiting pod in.
    has_hope: bool,
    /// Whether a pod has been bound, which may let some in.
    has_bound: bool,
}

enum Verdict {
    Bound,
    /// It waits for room on this host.
    Nominated(usize),
    Stuck,
}

impl Scheduler {
    pub fn hear(&mut self, write: &Write) {
        let (object, before) = (&write.object, write.before.as_ref());
        if write.kind == Kind::POD {
            self.queue.hear(write);
            let state = |x: &Object| (x.node_name().is_some(), x.is_finished(), x.is_deleting());
            let is_same = |x: &Object| state(x) == state(object) && x.labels() == object.labels();
            match object.node_name() {
                None => _ = self.untried.insert(Arc::clone(object.key())),
                Some(node) if write.is_gone || !before.is_some_and(is_same) => {
                    self.stale.insert(node.into());
                    self.has_bound = true;
                    self.has_hope |=
                        write.is_gone || before.is_some_and(|x| x.node_name().is_some());
                }
                Some(node) => {
                    if let Ok(place) = self.place_of(node) {
                        self.hosts[place].update(object);
                    }
                }
            }
            self.has_hope |= before.is_some_and(is_nominated) && !is_nominated(object)
                || write.is_gone && is_nominated(object);
        } else if [Kind::NODE, Kind::NAMESPACE, Kind::CLAIM, Kind::VOLUME].contains(&write.kind)
            || Kind::DRA.contains(&write.kind)
        {
            self.stale
                .extend((write.kind == Kind::NODE).then(|| object.name().into()));
            self.has_hope = true;
        }
    }

    pub fn sync(&mut self, store: &mut Store) {
        let (untried, has_hope, has_bound) = (
            take(&mut self.untried),
            take(&mut self.has_hope),
            take(&mut self.has_bound),
        );
        if untried.is_empty() && !has_hope && !has_bound {
            return;
        }
        let is_due = |x: &&Waiting| {
            has_hope || has_bound && x.depends_on_others || untried.contains(x.pod.key())
        };
        let queue = take(&mut self.queue);
        let due = Vec::from_iter(queue.iter().filter(is_due));
        if !due.is_empty() {
            self.try_all(store, &due);
        }
        self.queue = queue;
    }

    fn try_all(&mut self, store: &mut Store, due: &[&Waiting]) {
        self.refresh(&store.objects);
        let inventory = store.objects.only(&Kind::DRA);
        let mut devices = Devices::new(&inventory);
        // What stops one replica stops the next, unless the next pod that is bound helps it.
        let (mut stuck, mut stuck_for_now) = (BTreeSet::new(), BTreeSet::new());
        // Room only shrinks in a pass, so the pods of other apps that ask the same are stuck too.
        let mut roomless = FxHashSet::default();
        let last_version = store.version + MOST_WRITES;
        for waiting @ Waiting { pod, demand, .. } in due {
            if store.version >= last_version {
                self.has_hope = true;
                return;
            }
            if roomless.contains(demand) {
                if !waiting.is_refused {
                    refuse(store, pod, None);
                }
                continue;
            }
            let stopped = if waiting.depends_on_others {
                &mut stuck_for_now
            } else {
                &mut stuck
            };
            let is_hopeless =
                matches!(pod.owner_kind(), "ReplicaSet" | "Job") && stopped.contains(&family(pod));
            let claims =
                claims_of(&store.objects, pod).filter(|_| !is_hopeless || is_nominated(pod));
            match claims.map(|claims| self.schedule(store, &mut devices, pod, &claims)) {
                Some(Verdict::Bound) => stuck_for_now.clear(),
                Some(Verdict::Nominated(host)) => {
                    // Its room is held against the pods that come later in the queue.
                    let host = &mut self.hosts[host];
                    host.free.add(pod.requests(), -1);
                    self.stale.insert(host.node.name().into());
                    self.untried.insert(Arc::clone(pod.key()));
                    refuse(store, pod, Some(host.node.name()));
                }
                Some(Verdict::Stuck) => {
                    stopped.insert(family(pod));
                    let need = Need::of(pod);
                    let may_preempt = |host: &Host| host.lowest_priority < pod.priority();
                    if !self.hosts.iter().any(|x| may_preempt(x) || x.takes(&need)) {
                        roomless.insert(*demand);
                    }
                    refuse(store, pod, None);
                }
                None => refuse(store, pod, None),
            }
        }
    }

    fn place_of(&self, node: &str) -> Result<usize, usize> {
        (self.hosts).binary_search_by(|host| host.node.name().cmp(node))
    }

    fn refresh(&mut self, objects: &Objects) {
        for name in take(&mut self.stale) {
            let place = self.place_of(&name);
            match (
                place,
                objects.node(&name).map(|node| Host::new(node, objects)),
            ) {
                (Ok(place), Some(host)) => self.hosts[place] = host,
                (Err(place), Some(host)) => self.hosts.insert(place, host),
                (Ok(place), None) => _ = self.hosts.remove(place),
                (Err(_), None) => {}
            }
        }
    }

    fn schedule(
        &mut self,
        store: &mut Store,
        devices: &mut Devices,
        pod: &Object,
        claims: &[Object],
    ) -> Verdict {
        let (hosts, need) = (&mut self.hosts, Need::of(pod));
        let mut options = feasible(&store.objects, hosts, pod, &need);
        options.retain(|x| {
            claims.is_empty() || devices.find(store, claims, &hosts[*x].node).is_some()
        });
        if let Some(host) = best(&store.objects, hosts, &options, pod, &need)
            .first()
            .map(|x| &mut hosts[*x])
        {
            let picks = devices.find(store, claims, &host.node).unwrap_or_default();
            devices.allocate(store, claims, (pod, &host.node), &picks);
            let patch = binding(store, &host.node);
            host.add(&store.patch(&Kind::POD, pod, &patch));
            return Verdict::Bound;
        }
        let mut options = preemption::options(&store.objects, hosts, pod).into_iter();
        let Some((host, victims)) =
            options.find(|(x, _)| devices.find(store, claims, &hosts[*x].node).is_some())
        else {
            return Verdict::Stuck;
        };
        for victim in victims {
            // This pass may have written it since the host last heard of it.
            if let Some(victim) = store.objects.by_key(&Kind::POD, victim.key()).cloned() {
                store.disrupt(&victim, "PreemptionByScheduler", None);
            }
        }
        Verdict::Nominated(host)
    }
}

pub(crate) fn hosts(objects: &Objects) -> Vec<Host> {
    objects
        .all(&Kind::NODE)
        .map(|node| Host::new(node, objects))
        .collect()
}

/// Since Kubernetes 1.35, a pod that is bound gets its node's zone and region.
fn binding(store: &Store, node: &Object) -> Value {
    let mut patch =
        json!({"spec": {"nodeName": node.name()}, "status": scheduled(store, "True", "", None)});
    for key in [ZONE, REGION] {
        if let Some(value) = node.labels()[key].as_str() {
            patch["metadata"]["labels"][key] = value.into();
        }
    }
    patch
}

fn scheduled(store: &Store, status: &str, reason: &str, nominee: Option<&str>) -> Value {
    let condition = json!({"type": "PodScheduled", "status": status, "reason": reason, "lastTransitionTime": store.clock.stamp()});
    json!({"conditions": [condition], "nominatedNodeName": nominee})
}

fn refuse(store: &mut Store, pod: &Object, nominee: Option<&str>) {
    if !is_refused(pod, nominee) {
        let patch = json!({"status": scheduled(store, "False", "Unschedulable", nominee)});
        store.patch(&Kind::POD, pod, &patch);
    }
}

impl View<'_> {
    /// The nodes among which the scheduler would choose for a pod.
    pub fn best_nodes(self, pod: &Object) -> Vec<String> {
        let (hosts, need) = (hosts(self.objects), Need::of(pod));
        let options = feasible(self.objects, &hosts, pod, &need);
        let best = best(self.objects, &hosts, &options, pod, &need).into_iter();
        best.map(|index| hosts[index].node.name().into()).collect()
    }
}
