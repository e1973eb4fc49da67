//! Joins pods with their controllers and volumes. The pods themselves are only in the snapshot:
//! when something that they depend on changes, they are taken from there and resolved again.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::v1::{Owner, Pod, Policy, Problem, Shape};
use plimsoll_proto::words::short_name;
use prost::Message;
use rustc_hash::FxHashMap;

use super::devices::{Devices, News};
use super::rule_room::PodRules;
use super::{store::Store, volumes::Volumes};
use crate::convert::controller::ControllerRecord;
use crate::convert::pod::{Controller, Draft, Unmodelled, seal};
use crate::convert::size::Declined;
use crate::kinds::spec::{ControllerKind, surges};

#[derive(Default)]
pub(crate) struct Pods {
    pub volumes: Volumes,
    pub devices: Devices,
    /// Whether the annotations of a ProvisioningRequest's consumers count.
    pub serves_requests: bool,
    /// The keys of the requests that have not ended, whoever serves them.
    pub open_requests: BTreeSet<String>,
    changed_requests: BTreeSet<String>,
    /// The controllers that exist.
    pub controllers: BTreeMap<Controller, ControllerState>,
    /// The namespaces in which a shape has come or gone.
    pub reshaped: BTreeSet<String>,
    /// Kinds that were not listed, so that absence means nothing.
    pub unlisted: BTreeSet<ControllerKind>,
    shapes: FxHashMap<u64, ShapeUse>,
    shapes_by_controller: BTreeSet<(Controller, u64)>,
    dirty_shapes: BTreeSet<u64>,
    rules: PodRules,
    /// The pods that have a problem for being declined.
    declined: BTreeSet<String>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct ControllerState {
    /// Its replicas, if those are too few.
    pub too_few: Option<i32>,
    /// The key of a ReplicaSet's Deployment, if single replicas are surged.
    pub deployment: String,
    /// The id of its workload. Empty for a DaemonSet.
    pub workload: String,
    /// What a pod of its template requests.
    pub requests: Vec<(String, i64)>,
}

impl ControllerState {
    pub(crate) fn new(
        kind: ControllerKind,
        record: &mut ControllerRecord,
        policy: &Policy,
    ) -> Self {
        let least = match kind {
            ControllerKind::ReplicaSet | ControllerKind::ReplicationController => {
                policy.drain.map_or(0, |drain| drain.min_replica_count)
            }
            _ => 0,
        };
        let deployment = record.workload.strip_prefix("Deployment/");
        Self {
            too_few: Some(record.replicas).filter(|replicas| *replicas < least),
            deployment: deployment.filter(|_| surges(policy)).unwrap_or("").into(),
            workload: record.workload.clone(),
            requests: take(&mut record.requests),
        }
    }

    /// As `Shape.successor_requests`. The pod has what admission adds, and the template has what a
    /// resize in place took away, or an edit has added since.
    fn successor_requests(&self, own: &BTreeMap<String, i64>) -> BTreeMap<String, i64> {
        let is_more = |(name, amount): &&(String, i64)| own.get(name) < Some(amount);
        let mut more = BTreeMap::from_iter(self.requests.iter().filter(is_more).cloned());
        if !more.is_empty() {
            for (name, amount) in own {
                more.entry(name.clone()).or_insert(*amount);
            }
        }
        more
    }
}

struct ShapeUse {
    pods: usize,
    /// When the newest of them was made.
    newest_ms: i64,
    lineage: Lineage,
}

/// A shape's id depends on this too, so that the shape leads back to its controller.
#[derive(Clone)]
struct Lineage {
    controller: Option<Controller>,
    /// The owner while the controller exists.
    owner: Owner,
    /// From the pod's own spec. It is told in place of what a claim needs.
    unmodelled: Option<Unmodelled>,
    /// The key of the ProvisioningRequest that it names.
    request: Option<String>,
    /// Why the shape lacks its rules. That is told before all else.
    excess: Option<String>,
    is_sized_at_admission: bool,
}

impl Pods {
    pub(crate) fn set(&mut self, id: &str, mut draft: Option<Draft>, store: &mut Store) {
        let uses = draft.as_mut().map(|draft| take(&mut draft.device_claims));
        self.devices.set_user(id, uses.unwrap_or_default());
        self.volumes
            .set_user(id, draft.as_ref().map_or(&[], |draft| &draft.claims));
        match draft {
            Some(Draft {
                pod,
                mut shape,
                controller,
                unmodelled,
                request,
                declined,
                is_sized_at_admission,
                ..
            }) => {
                let name = controller.as_ref().map_or("", |x| &x.1);
                let declined = declined.or(self.rules.set(id, &mut shape, name));
                let owner = shape
                    .drain
                    .as_ref()
                    .map_or(Owner::Unspecified, |facts| facts.owner());
                self.report(
                    id,
                    declined.as_ref().map(|x| problem(&pod, owner, x)),
                    store,
                );
                let lineage = Lineage {
                    controller,
                    owner,
                    unmodelled,
                    request: request.filter(|_| self.serves_requests),
                    excess: declined.map(|x| x.excess),
                    is_sized_at_admission,
                };
                self.resolve(pod, shape, lineage, store);
            }
            None => {
                self.rules.remove(id);
                self.report(id, None, store);
                self.replace(id, None, store);
            }
        }
    }

    fn report(&mut self, id: &str, problem: Option<Problem>, store: &mut Store) {
        match problem {
            Some(problem) => {
                self.declined.insert(id.into());
                store.add_problem(problem);
            }
            None if self.declined.remove(id) => store.set_problem(&format!("Pod/{id}"), None),
            None => {}
        }
    }

    /// A pod as the snapshot has it, to be resolved again.
    fn known(&self, id: &str, store: &Store) -> Option<(Pod, Shape, Lineage)> {
        let pod = store.cluster().pod(id)?;
        let (shape, known) = (
            store.cluster().shape(pod.shape)?,
            self.shapes.get(&pod.shape)?,
        );
        Some((pod.into(), shape.clone(), known.lineage.clone()))
    }

    pub(crate) fn set_request(&mut self, key: &str, is_open: bool) {
        let has_changed = match is_open {
            true => self.open_requests.insert(key.into()),
            false => self.open_requests.remove(key),
        };
        self.changed_requests
            .extend(has_changed.then(|| key.into()));
    }

    pub(crate) fn set_controller(
        &mut self,
        controller: Controller,
        state: Option<ControllerState>,
    ) {
        if self.controllers.get(&controller) == state.as_ref() {
            return;
        }
        let shapes = self
            .shapes_by_controller
            .range((controller.clone(), 0)..=(controller.clone(), u64::MAX));
        self.dirty_shapes.extend(shapes.map(|(_, shape)| *shape));
        match state {
            Some(state) => self.controllers.insert(controller, state),
            None => self.controllers.remove(&controller),
        };
    }

    /// The priority of one of a controller's pods, if it has any.
    pub(crate) fn priority_under(&self, controller: Controller, store: &Store) -> Option<i32> {
        let range = (controller.clone(), 0)..=(controller, u64::MAX);
        let (_, shape) = self.shapes_by_controller.range(range).next()?;
        Some(store.cluster().shape(*shape)?.priority)
    }

    /// The shape of the newest pod that passes the test.
    pub(crate) fn newest<'a>(
        &self,
        store: &'a Store,
        test: impl Fn(&Shape) -> bool,
    ) -> Option<&'a Shape> {
        let shapes = (self.shapes.iter())
            .filter_map(|(id, x)| Some((x.newest_ms, store.cluster().shape(*id)?)));
        let newest = shapes
            .filter(|(_, shape)| test(shape))
            .max_by_key(|(at, shape)| (*at, shape.id));
        newest.map(|(_, shape)| shape)
    }

    pub(crate) fn settle(&mut self, devices: &mut News, store: &mut Store) {
        for (id, rules) in self.rules.admit() {
            if let Some((pod, mut shape, mut lineage)) = self.known(&id, store)
                && shape.merge(rules.as_slice()).is_ok()
            {
                lineage.excess = None;
                self.report(&id, None, store);
                self.resolve(pod, shape, lineage, store);
            }
        }
        let requests = take(&mut self.changed_requests);
        for (id, shape) in self.shapes.iter().take_while(|_| !requests.is_empty()) {
            let names_one = shape.lineage.request.iter().any(|x| requests.contains(x));
            self.dirty_shapes.extend(names_one.then_some(*id));
        }
        let mut dirty = self.volumes.take_dirty();
        dirty.append(&mut devices.pods);
        if devices.extended_resources {
            let asks = |shape: &&Shape| shape.requests.keys().any(|name| name.contains('/'));
            self.dirty_shapes
                .extend(store.cluster().shapes().filter(asks).map(|x| x.id));
        }
        if !self.dirty_shapes.is_empty() {
            let shapes = take(&mut self.dirty_shapes);
            dirty.extend(store.cluster().pods_of(&shapes).map(|pod| pod.id.clone()));
        }
        for id in dirty {
            if let Some((pod, shape, lineage)) = self.known(&id, store) {
                self.resolve(pod, shape, lineage, store);
            }
        }
    }

    fn resolve(&mut self, mut pod: Pod, mut shape: Shape, lineage: Lineage, store: &mut Store) {
        let of_claims = self.volumes.resolve(&mut pod, &mut shape, store.cluster());
        // Once the request has ended, nobody else would buy for a pod that still waits, as after a node has failed.
        let counts_on = |key: &String| pod.is_bound() || self.open_requests.contains(key);
        let request = lineage.request.clone().filter(counts_on);
        shape.request = request.clone().unwrap_or_default();
        let request = request.map(Unmodelled::Request);
        let need = request
            .as_ref()
            .or(lineage.unmodelled.as_ref())
            .or(of_claims.as_ref());
        shape.unmodelled = (lineage.excess.clone()).unwrap_or_else(|| Unmodelled::describe(need));
        self.devices.resolve_pod(&pod, &mut shape, store.cluster());
        let mut salt = String::new();
        if let (Some(controller), Some(facts)) = (&lineage.controller, &mut shape.drain) {
            let state = self.controllers.get(controller);
            let exists = state.is_some() || self.unlisted.contains(&controller.0);
            facts.set_owner(if exists {
                lineage.owner
            } else {
                Owner::Missing
            });
            let unknown = ControllerState::default();
            let state = state.unwrap_or(&unknown);
            (facts.too_few_replicas, facts.deployment) = (state.too_few, state.deployment.clone());
            shape.successor_requests = match pod.is_bound() && !lineage.is_sized_at_admission {
                true => state.successor_requests(&shape.requests),
                false => BTreeMap::new(),
            };
            if lineage.owner != Owner::DaemonSet {
                facts.workload = match state.workload.as_str() {
                    "" => format!("{:?}/{}", controller.0, controller.1),
                    known => known.into(),
                };
            }
            shape.controller = format!("{:?}/{}", controller.0, short_name(&controller.1));
            salt = format!(
                "{} {} {}",
                controller.0 as u8, controller.1, lineage.owner as i32
            );
            if lineage.is_sized_at_admission {
                salt += " sized";
            }
        }
        salt.extend(
            lineage
                .request
                .as_deref()
                .filter(|_| shape.request.is_empty()),
        );
        seal(&mut shape, &salt);
        pod.shape = shape.id;
        let known = self.shapes.entry(shape.id).or_insert_with(|| {
            self.shapes_by_controller.extend(
                lineage
                    .controller
                    .clone()
                    .map(|controller| (controller, shape.id)),
            );
            self.reshaped.insert(shape.namespace.clone());
            store.add_shape(shape);
            ShapeUse {
                pods: 0,
                newest_ms: i64::MIN,
                lineage,
            }
        });
        known.newest_ms = known.newest_ms.max(pod.created_unix_ms);
        known.pods += 1;
        self.replace(&pod.id.clone(), Some(pod), store);
    }

    /// Lets go of the shape that the pod had.
    fn replace(&mut self, id: &str, pod: Option<Pod>, store: &mut Store) {
        let old = store.cluster().pod(id).map(|old| old.shape);
        store.set_pod(id, pod);
        let Some((old, known)) = old.and_then(|old| Some((old, self.shapes.get_mut(&old)?))) else {
            return;
        };
        known.pods = known.pods.saturating_sub(1);
        if known.pods == 0 {
            if let Some(controller) = self
                .shapes
                .remove(&old)
                .and_then(|known| known.lineage.controller)
            {
                self.shapes_by_controller.remove(&(controller, old));
            }
            self.reshaped
                .extend(store.cluster().shape(old).map(|x| x.namespace.clone()));
            store.remove_shape(old);
        }
    }
}

fn problem(pod: &Pod, owner: Owner, declined: &Declined) -> Problem {
    // A DaemonSet's pod comes with each new node. If none gave room, nodes would be bought without end.
    let freezes = declined.bears_on_its_node && pod.is_bound() && owner != Owner::DaemonSet;
    let effect = match (pod.is_bound(), freezes) {
        (false, _) => "no node is bought for it",
        (true, false) => "it is not moved",
        (true, true) => "its node is neither removed nor counted on for room",
    };
    Problem {
        id: format!("Pod/{}", pod.id),
        message: format!("it has {}, so {effect}", declined.excess),
        node: if freezes {
            pod.node.clone()
        } else {
            String::new()
        },
        ..Problem::default()
    }
}
