//! A machine that is to go, and the steps that close its node, look at it and evict from it.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use plimsoll_proto::Cluster;
use plimsoll_proto::keys::{
    self, DAEMON_SET_POD, LINGER_MS, MIRROR_POD, REMOVAL_ANNOTATION, REMOVAL_TAINT, SAFE_TO_EVICT,
};
use plimsoll_proto::rules::{self, Fate, MachineState, Pace};
use plimsoll_proto::v1::{
    DeleteMark, DrainFacts, DrainPolicy, Group, Machine, Node, Obstacle, SafeToEvict, SingleReplica,
};
use serde_json::Value;
use tokio::time::sleep;

use super::taints;
use crate::api::live::Live;
use crate::api::{Cause, Fault, Object};
use crate::observe::{Notice, trace};
use crate::state::{Stop, Term};

const DELAY_DELETION_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";

/// As the guard saw it.
pub(crate) struct Victim {
    pub operation: String,
    /// What it writes on its node and in its delete mark. Each leader uses another.
    pub stamp: String,
    pub group: Group,
    pub machine: Machine,
    /// Empty if the snapshot has no node for the machine.
    node_uid: String,
    /// Whether its pods cannot be waited for.
    pub(super) dead: bool,
    /// Whether it was past its provision time, and had never had a node.
    never_joined: bool,
    /// Whether an operator had overridden what protects its pods.
    forced: bool,
    /// When its node's readiness last changed, in Unix milliseconds.
    ready_changed: i64,
    /// When an earlier leader closed its node, in Unix milliseconds.
    closed_at: Option<i64>,
    pub(super) policy: DrainPolicy,
    /// By UID: the pods that the guard allowed to be evicted, and the DaemonSets' pods.
    pods: BTreeMap<String, (Fate, DrainFacts)>,
    /// By id: the workloads of the pods that are evicted, each with its number of bound pods.
    workloads: BTreeMap<String, i32>,
    /// By the UID of its only pod: each Deployment that must be raised first.
    pub(super) surges: BTreeMap<String, SingleReplica>,
}

/// A node's live pods, by what has to happen to them.
#[derive(Default)]
pub(super) struct Occupants {
    pub to_evict: Vec<Object>,
    daemons: Vec<Object>,
    /// The id of a pod that is shutting down and must be waited for.
    leaving: Option<String>,
}

impl Victim {
    pub(crate) fn new(
        cluster: &Cluster,
        machine: &Machine,
        operation: String,
        stamp: String,
        now: i64,
    ) -> Option<Self> {
        let pods = cluster.pods_on(&machine.node).filter_map(|pod| {
            let facts = cluster.shape(pod.shape)?.drain.clone()?;
            Some((pod.uid(), (rules::fate(cluster, pod, now).ok()?, facts)))
        });
        let surges = (cluster.pods_on(&machine.node))
            .filter_map(|pod| Some((pod.uid(), rules::surge_for(cluster, pod)?.clone())));
        let (node, pods) = (cluster.node_of(machine), BTreeMap::from_iter(pods));
        let mut workloads = BTreeMap::new();
        for (_, facts) in pods.values().filter(|(fate, _)| *fate == Fate::Evicted) {
            workloads.entry(facts.workload.clone()).or_insert_with(|| {
                let shapes = cluster.shapes_of(&facts.workload).iter();
                let homes = shapes.flat_map(|shape| cluster.homes_of(*shape));
                homes.map(|(_, count)| count.live).sum()
            });
        }
        Some(Self {
            workloads,
            surges: surges.collect(),
            operation,
            stamp,
            group: cluster.group_of(machine)?.clone(),
            machine: machine.clone(),
            node_uid: node.map(|node| node.uid.clone()).unwrap_or_default(),
            dead: rules::is_dead(cluster, machine, now),
            never_joined: rules::machine_state(cluster, machine, now) == MachineState::NeverJoined,
            forced: node.is_some_and(Node::is_forced),
            ready_changed: node.map_or(0, |node| node.ready_changed_unix_ms),
            closed_at: node.and_then(taints::closed_at),
            policy: *cluster.drain_policy(),
            pods,
        })
    }

    pub(super) fn is_marked_by_a_person(&self) -> bool {
        self.machine.mark() == DeleteMark::Person
    }

    pub(super) fn eviction_time(&self) -> Duration {
        millis(self.policy.max_eviction_time_ms)
    }

    pub(super) fn has_running_pods(&self) -> bool {
        !(self.machine.node.is_empty() || self.machine.failed)
    }

    pub(super) fn workloads(&self) -> impl Iterator<Item = &str> {
        self.workloads.keys().map(String::as_str)
    }

    /// It stands in for the replicas of a controller whose kind is not known.
    pub(super) fn pods_at_start(&self, workload: &str) -> i32 {
        self.workloads.get(workload).copied().unwrap_or(0)
    }

    /// Checks that the snapshot has brought nothing since the plan that protects the machine.
    pub(super) fn check_plan(&self, term: &Term) -> Result<(), Stop> {
        let (cluster, now) = (term.process.view.cluster(), term.process.now());
        let Some(machine) = cluster.machines().get(&self.machine.id) else {
            return Ok(());
        };
        // Its pods would be waited for in vain, and the rules for a dead node are others.
        if !self.dead && !machine.failed && rules::is_dead(&cluster, machine, now) {
            let why = format!("node {} has died in mid-drain", machine.node);
            return Err(Stop::Abandoned(why));
        }
        if self.dead
            && cluster.node_of(machine).is_some()
            && !rules::is_dead(&cluster, machine, now)
        {
            return Err(Stop::Failed(format!(
                "node {} has shown signs of life",
                machine.node
            )));
        }
        if self.forced && cluster.node_of(machine).is_some_and(|x| !x.is_forced()) {
            return Err(Stop::aborted());
        }
        let is_silent = self.dead || cluster.node_of(machine).is_some_and(|x| !x.ready);
        // A budget that falls short may need the pods that still run on a node that is cut off.
        let mut cut_off = (cluster.pods_on(&machine.node))
            .filter(|pod| is_silent && !machine.failed && pod.gone_by_unix_ms().is_some());
        rules::machine_veto(&cluster, machine, cluster.node_of(machine), now)
            .and_then(|()| cut_off.try_for_each(|x| rules::fate(&cluster, x, now).map(drop)))
            .map_err(|veto| Stop::Failed(format!("node {} stays: {}", machine.node, veto.message)))
    }

    /// Asked before each eviction: the plan still holds, and no pause and no forbidden window has
    /// begun. Those may last for days, so the drain ends and its nodes are reopened.
    pub(super) fn may_evict(&self, term: &Term) -> Result<(), Stop> {
        self.check_plan(term)?;
        let held = |why: String| Stop::Hindered(Obstacle::EvictionsHeld, why);
        if term.holds_evictions() {
            return Err(held("an operator has paused it".into()));
        }
        let cluster = term.process.view.cluster();
        let windows = Pace::new(&cluster, &[], term.process.now()).check_windows(&self.group.id);
        match windows {
            Err(veto) if !self.dead => Err(held(veto.message)),
            _ => Ok(()),
        }
    }

    pub(super) async fn close(&self, term: &Term) -> Result<(), Stop> {
        let (api, node) = (&term.api, &self.machine.node);
        let close = |live: &Object| {
            let patch = taints::close(live, &self.stamp, self.policy.cordon, term.process.now());
            patch.filter(|_| live.uid() == self.node_uid && !self.is_held_by_update(live))
        };
        self.check_node(api.edit(&api.nodes(), node, close).await?.as_ref())
    }

    /// A scheduler that has not seen the taint yet may still bind a pod here.
    pub(super) async fn wait_for_the_scheduler(&self, term: &Term) {
        let waited = (self.closed_at).map_or(0, |at| term.process.now().saturating_sub(at).max(0));
        let delay = sleep(millis(
            self.policy.delay_after_taint_ms.saturating_sub(waited),
        ));
        trace::step("wait for the taint to be seen", delay).await;
    }

    /// What follows the evictions.
    pub(super) async fn wind_down(&self, term: &Term) -> Result<(), Stop> {
        if !self.has_running_pods() {
            return Ok(());
        }
        let shutdowns = self.await_shutdowns(term, Duration::MAX);
        let occupants = trace::step("wait for the pods to shut down", shutdowns).await?;
        if !term.holds_evictions() {
            self.evict_daemons(term, &occupants.daemons).await;
        }
        self.wait_for_holds(term).await
    }

    /// Waits until each pod that is being deleted has gone or has had its grace period, or for `most`.
    pub(super) async fn await_shutdowns(
        &self,
        term: &Term,
        most: Duration,
    ) -> Result<Occupants, Stop> {
        let mut backoff = term.api.backoff();
        loop {
            let occupants = self.occupants(term).await?;
            if occupants.leaving.is_none() || backoff.elapsed() >= most {
                return Ok(occupants);
            }
            self.check_plan(term)?;
            backoff.pause().await;
        }
    }

    /// The last look before the decrement: the node is still closed, unprotected and empty.
    pub(super) async fn check_empty(&self, term: &Term) -> Result<(), Stop> {
        if term.aborted.borrow().contains(&self.operation) {
            return Err(Stop::aborted());
        }
        if self.machine.node.is_empty() {
            return self.check_still_overdue(term);
        }
        self.check_live_node(term).await?;
        self.check_plan(term)?;
        if self.machine.failed {
            return Ok(());
        }
        let occupants = self.occupants(term).await?;
        match occupants
            .to_evict
            .first()
            .map(Live::id)
            .or(occupants.leaving)
        {
            Some(pod) => Err(Stop::Failed(format!("pod {pod} is still on the node"))),
            None => Ok(()),
        }
    }

    /// The snapshot now shows the group as it is, and may have learnt that the wait began later.
    fn check_still_overdue(&self, term: &Term) -> Result<(), Stop> {
        let (cluster, now) = (term.process.view.cluster(), term.process.now());
        let machine = cluster.machines().get(&self.machine.id);
        match machine.map(|machine| rules::machine_state(&cluster, machine, now)) {
            Some(MachineState::Booting) if self.never_joined => Err(Stop::Abandoned(
                "the machine is within its provision time after all".into(),
            )),
            _ => Ok(()),
        }
    }

    /// A dead node may be drained where a healthy one may not, and a late watch hides that it is back.
    pub(super) async fn check_still_dead(&self, term: &Term) -> Result<(), Stop> {
        match self.dead {
            true => self.check_live_node(term).await,
            false => Ok(()),
        }
    }

    async fn check_live_node(&self, term: &Term) -> Result<(), Stop> {
        let node = term.api.get(&term.api.nodes(), &self.machine.node).await?;
        self.check_node(node.as_ref())
    }

    fn is_held_by_update(&self, live: &Object) -> bool {
        taints::state(live).updating && !self.dead
    }

    fn check_node(&self, live: Option<&Object>) -> Result<(), Stop> {
        let Some(live) = live else { return Ok(()) };
        let node = taints::state(live);
        let change = if live.uid() != self.node_uid {
            "is not the one that was planned for"
        } else if self.forced && !node.is_forced() {
            return Err(Stop::aborted());
        } else if node.scale_down_disabled && !node.is_forced() {
            "has been protected by an annotation"
        } else if self.is_held_by_update(live) {
            "is being updated by the Machine Config Operator"
        } else if live.annotation(REMOVAL_ANNOTATION) != Some(&self.stamp)
            || !node.has_taint(REMOVAL_TAINT)
        {
            "has been reopened by someone else"
        } else if self.dead && self.shows_life(live) {
            "has shown signs of life"
        } else {
            return Ok(());
        };
        Err(Stop::Failed(format!("node {} {change}", self.machine.node)))
    }

    fn shows_life(&self, live: &Object) -> bool {
        match self.machine.failed {
            true => live.condition("Ready") == Some("True"),
            false => !is_unready_since(live, self.ready_changed),
        }
    }

    /// Lists the node's pods live. Only those that the guard saw, as it saw them, may be evicted.
    pub(super) async fn occupants(&self, term: &Term) -> Result<Occupants, Stop> {
        let mut occupants = Occupants::default();
        for pod in term.api.pods_on(&self.machine.node).await? {
            let finished = matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
            let is_daemon = pod
                .controller()
                .is_some_and(|(kind, _)| kind == "DaemonSet")
                || pod.annotation(DAEMON_SET_POD) == Some("true");
            let safe_to_evict = keys::safe_to_evict(pod.annotation(SAFE_TO_EVICT));
            let objects = keys::is_not_to_be_disrupted(|key| pod.annotation(key));
            let allowed = self.pods.get(pod.uid()).is_some_and(|(fate, facts)| {
                *fate == Fate::Evicted
                    && (self.forced || facts.safe_to_evict() == safe_to_evict && !objects)
            });
            if finished || pod.annotation(MIRROR_POD).is_some() {
                continue;
            } else if is_daemon {
                occupants.daemons.push(pod);
            } else if let Some(gone_by) = gone_by(&pod) {
                let is_protected =
                    objects || matches!(safe_to_evict, SafeToEvict::No | SafeToEvict::OnCompletion);
                let was_allowed = self.pods.get(pod.uid()).is_some_and(|(_, facts)| {
                    (facts.safe_to_evict(), facts.do_not_disrupt) == (safe_to_evict, objects)
                });
                if self.dead && !self.machine.failed && is_protected && !was_allowed {
                    let why = format!("pod {} is protected, and may still be running", pod.id());
                    return Err(Stop::Failed(why));
                }
                if !self.dead && !self.node_uid.is_empty() && term.process.now() < gone_by {
                    occupants.leaving = Some(pod.id());
                }
            } else if allowed {
                occupants.to_evict.push(pod);
            } else if !self.machine.failed {
                return Err(self.surprised_by(&pod));
            }
        }
        Ok(occupants)
    }

    fn surprised_by(&self, pod: &Object) -> Stop {
        let tolerates_removal = pod.items("/spec/tolerations").iter().any(|x| {
            matches!(x["key"].as_str(), None | Some("" | REMOVAL_TAINT))
                && matches!(x["effect"].as_str(), None | Some("" | "NoSchedule"))
        });
        let (id, is_new) = (pod.id(), !self.pods.contains_key(pod.uid()));
        match controller_id(pod).filter(|_| is_new && tolerates_removal) {
            Some(culprit) => Stop::Defeated {
                obstacle: Obstacle::PodReturned,
                culprit,
                why: format!("pod {id} tolerates the taint of the closed node, and was put on it"),
            },
            None => Stop::Failed(format!(
                "pod {id} is on the node, and the plan did not know it so"
            )),
        }
    }

    /// At best effort, so that they can shut down cleanly. They are not waited for.
    async fn evict_daemons(&self, term: &Term, daemons: &[Object]) {
        let occupied = self.pods.values().any(|(fate, _)| *fate == Fate::Evicted);
        let by_default = match occupied {
            true => self.policy.evict_daemon_sets_from_occupied,
            false => self.policy.evict_daemon_sets_from_empty,
        };
        let wanted = daemons.iter().filter(|pod| {
            let known = self.pods.get(pod.uid()).filter(|_| !pod.is_deleting());
            known.is_some_and(|(_, facts)| facts.evict_daemon_set_pod.unwrap_or(by_default))
        });
        join_all(wanted.map(|pod| self.evict(term, pod))).await;
    }

    pub(super) async fn evict(&self, term: &Term, pod: &Object) -> Result<(), Fault> {
        let own = self
            .pods
            .get(pod.uid())
            .map_or(0, |(_, facts)| facts.grace_seconds);
        let grace = own
            .min(self.policy.max_grace_seconds)
            .clamp(0, u32::MAX.into()) as u32;
        match term
            .api
            .pods(pod.metadata.namespace.as_deref())
            .evict(pod, grace)
            .await
        {
            Err(fault) if fault.cause == Cause::Missing => Ok(()),
            evicted => evicted.inspect(|()| self.tell(term, pod, true)),
        }
    }

    pub(super) fn tell(&self, term: &Term, pod: &Object, succeeded: bool) {
        if succeeded {
            term.history.evicted(&self.operation, pod.id());
        }
        let node = self.machine.node.clone();
        term.process.observer.tell(Notice::Evicted {
            pod: pod.id(),
            uid: pod.uid().into(),
            node,
            succeeded,
            trace_id: trace::current_id(),
        });
    }

    /// Waits while a delay-deletion annotation is on the node, up to the timeout.
    async fn wait_for_holds(&self, term: &Term) -> Result<(), Stop> {
        let mut backoff = term.api.backoff();
        while backoff.elapsed() < millis(self.policy.deletion_delay_timeout_ms) {
            let node = term.api.get(&term.api.nodes(), &self.machine.node).await?;
            let annotations = node
                .and_then(|node| node.metadata.annotations)
                .unwrap_or_default();
            if !annotations
                .keys()
                .any(|key| key.starts_with(DELAY_DELETION_PREFIX))
            {
                break;
            }
            backoff.pause().await;
        }
        Ok(())
    }
}

/// Whether the node has been unready since then without a break. One that came back, however
/// briefly, has pods that can be waited for.
fn is_unready_since(node: &Object, since: i64) -> bool {
    let is_bad = |condition: &&Value| match condition["type"].as_str() {
        Some("Ready") => condition["status"] != "True",
        Some("DiskPressure" | "NetworkUnavailable") => condition["status"] == "True",
        _ => false,
    };
    let is_as_old = |condition: &Value| {
        let began = condition["lastTransitionTime"].as_str();
        let began = began.and_then(|time| time.parse::<Timestamp>().ok());
        began.is_none_or(|time| time.as_millisecond() <= since)
    };
    let conditions = node.items("/status/conditions");
    node.condition("Ready").is_none() || conditions.iter().filter(is_bad).any(is_as_old)
}

/// When a pod that is being deleted counts as gone, even if it lingers. Its time of deletion is the
/// end of its grace period.
pub(super) fn gone_by(pod: &Object) -> Option<i64> {
    let deleted = pod.metadata.deletion_timestamp.as_ref()?.0.as_millisecond();
    Some(deleted.saturating_add(LINGER_MS))
}

/// As `<Kind>/<namespace>/<name>`.
pub(super) fn controller_id(pod: &Object) -> Option<String> {
    let mut owners = pod.metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    let namespace = pod.metadata.namespace.as_deref()?;
    Some(format!("{}/{namespace}/{}", owner.kind, owner.name))
}

pub(super) fn millis(ms: i64) -> Duration {
    Duration::from_millis(ms.max(0).unsigned_abs())
}
