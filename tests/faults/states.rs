//! The rare states in which faults have hidden. A run of many seeds must reach each of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use plimsoll_sim::manifest::DELETION_COST;
use plimsoll_sim::{Flavor, Kind, Object, Role, View, Write};
use serde_json::Value;

use crate::{care::Care, greed, upkeep, world::World};

pub const CLOSED: &str = "ToBeDeletedByClusterAutoscaler";
const LATELY: Duration = Duration::from_secs(10);

macro_rules! states {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum State { $($name,)* }

        pub const ALL: &[State] = &[$(State::$name,)*];
    };
}

states! {
    GrowthBesideUncountedGpus,
    GrowthOfAnEmptyGroupOfUndeclaredSize,
    GrowthJustAfterADecrement,
    LastNodeGoesWhileAMachineBoots,
    DecrementUnderAMinimumJustAfterAnEdit,
    DecrementUndoneByAnother,
    MachineReplacedBeforeItJoined,
    NewLeaderFindsAMark,
    RemovalGoesOnUnderANewLeader,
    JournalDamaged,
    JournalDamagedInMidRemoval,
    PauseInMidRemoval,
    AppliedRemoval,
    ReplacementDrainsAfterAPurchase,
    ReplacementOfSeveralNodes,
    ReplacementGivenUp,
    NewLeaderFindsAReplacement,
    MemoryDamaged,
    DrainUnderAPolicy,
    NewLeaderFindsARate,
    Surge,
    SurgeEndedByANewLeader,
    SurgeOverruled,
    ClaimServedByANewNode,
    DevicePodEvicted,
    RequestProvisionedAfterGrowth,
    RequestFailedInPart,
    BookingConsumed,
    PoolShrunk,
    LegacyGroupShrunk,
    BothApisShrunk,
    GrowthInMidRollout,
    RolloutBeginsInMidRemoval,
    Preemption,
    GrowthBesideANominatedPod,
    EngineUpgradedInMidRemoval,
    DrainWaitedForASuccessorToBeReady,
    DrainWaitedOutALongGrace,
    EvictionInMidRollout,
    HpaUndidASurge,
    JobAtItsLastTryKeptItsNode,
    NodeKeptForAVolume,
    TerminatingPodKeptAnUnreachableNode,
    ClusterAutoscalerDeleted,
    JournalDamagedInAPause,
    GrowthBesideAGreedyTenant,
    ServiceWasJudged,
    CureWasTried,
    ReplacementBesideEveryFeature,
    ReplacementWaitedForASlowNode,
    DeletionCostSet,
    DeletionCostLifted,
    DrainedNodeGone,
    ForcedEviction,
    AbortInMidRemoval,
    OutdatedMachineReplaced,
    PinnedNodeClosed,
    GrowthBesideANotice,
    GrowthBesideADeadZone,
}

pub fn awaits_gpus(node: &Object) -> bool {
    node.labels()["cluster-api/accelerator"].is_string()
        && node["status"]["capacity"]["nvidia.com/gpu"].is_null()
}

/// Watches the writes of one run.
#[derive(Default)]
pub struct Lookout {
    pub reached: BTreeSet<State>,
    /// The groups of the nodes that a person has tainted.
    pub tainted: BTreeSet<String>,
    care: Care,
    has_minimum: bool,
    undeclared: Vec<String>,
    last_edit: Option<Duration>,
    last_decrement: BTreeMap<String, Duration>,
    /// Who closed each node.
    closers: BTreeMap<String, Arc<str>>,
    /// Who has raised each Deployment.
    raisers: BTreeMap<String, Arc<str>>,
}

impl Lookout {
    pub fn new(world: &World) -> Self {
        let undeclared = world.groups.iter().filter(|group| !group.declares_capacity);
        Self {
            has_minimum: world.has_minimum,
            undeclared: undeclared.map(|group| group.name.clone()).collect(),
            ..Self::default()
        }
    }

    pub fn note(&mut self, state: State, holds: bool) {
        self.reached.extend(holds.then_some(state));
    }

    pub fn see(&mut self, write: &Write, view: View<'_>) {
        let (object, role) = (&write.object, write.author.role);
        self.reached.extend(self.care.see(write, view));
        self.reached.extend(upkeep::shown_by(write, view));
        let Some(before) = &write.before else { return };
        let is_removing = || view.nodes().any(|node| node.has_taint(CLOSED));
        self.note(
            State::GrowthBesideAGreedyTenant,
            role == Role::Autoscaler
                && view.group(object.name()).is_some()
                && object.replicas() > before.replicas()
                && view.pods().any(|pod| pod.namespace() == greed::NAMESPACE),
        );
        self.note(
            State::Preemption,
            &*write.author.name == "scheduler" && write.starts_deletion(),
        );
        if role == Role::Autoscaler {
            let [had, has] = [before, object].map(|x| x.annotation(DELETION_COST).is_some());
            self.note(State::DeletionCostSet, has && !had);
            self.note(State::DeletionCostLifted, had && !has);
        }
        if write.kind == Kind::LEASE {
            let is_new = before["spec"]["holderIdentity"] != object["spec"]["holderIdentity"];
            let is_ours = |machine: &Object| {
                view.flavor.of(machine).marks().iter().any(|key| {
                    machine
                        .annotation(key)
                        .is_some_and(|x| x.starts_with("plimsoll"))
                })
            };
            self.note(
                State::NewLeaderFindsAMark,
                is_new && view.all_machines().any(is_ours),
            );
        } else if object.name() == "plimsoll-journal" {
            let is_paused = object["data"]["journal"]
                .as_str()
                .is_some_and(|x| x.contains(r#""paused":true"#));
            self.note(State::JournalDamaged, role == Role::Person);
            self.note(
                State::JournalDamagedInMidRemoval,
                role == Role::Person && is_removing(),
            );
            self.note(State::PauseInMidRemoval, is_paused && is_removing());
            self.see_journal(before, object);
        } else if write.kind == Kind::DEPLOYMENT && before.replicas() != object.replicas() {
            let (raiser, is_ours) = (self.raisers.remove(object.name()), role == Role::Autoscaler);
            self.note(State::Surge, is_ours);
            self.note(State::SurgeOverruled, raiser.is_some() && !is_ours);
            self.note(
                State::SurgeEndedByANewLeader,
                is_ours && raiser.is_some_and(|x| x != write.author.name),
            );
            let raise = (object.name().into(), write.author.name.clone());
            self.raisers
                .extend((is_ours && object.replicas() == 2).then_some(raise));
        } else if write.kind == Kind::REQUEST {
            let says = |kind, reason| {
                object
                    .condition(kind)
                    .is_some_and(|x| x["reason"] == reason)
            };
            self.note(
                State::RequestProvisionedAfterGrowth,
                says("Provisioned", "CapacityIsProvisioned"),
            );
            self.note(
                State::RequestFailedInPart,
                says("Failed", "CapacityIsNotFound"),
            );
            self.note(
                State::BookingConsumed,
                says("BookingExpired", "CapacityBookingConsumed"),
            );
        } else if write.kind == Kind::POD && object["spec"]["resourceClaims"].is_array() {
            let node = object.node_name().and_then(|name| view.objects.node(name));
            let is_newer = node.is_some_and(|node| node.created() > object.created());
            self.note(State::ClaimServedByANewNode, is_newer);
            self.note(State::DevicePodEvicted, write.is_eviction);
        } else if object.name() == "plimsoll-memory" {
            self.note(State::MemoryDamaged, role == Role::Person);
        } else if role == Role::Person && object.has_taint("example.com/maintenance") {
            self.tainted
                .extend(object.labels()["pool"].as_str().map(Into::into));
        } else if write.kind == Kind::NODE && object.has_taint(CLOSED) && !before.has_taint(CLOSED)
        {
            self.closers.remove(object.name());
            let closer = (object.name().into(), write.author.name.clone());
            self.closers
                .extend((role == Role::Autoscaler).then_some(closer));
        } else if view.flavor.is_machine(&write.kind) {
            self.see_machine(write, view);
        } else if before.replicas() != object.replicas()
            && view
                .group(object.name())
                .is_some_and(|x| x.uid() == object.uid())
        {
            self.see_resize(write, object.replicas() > before.replicas(), view);
        }
        if role == Role::Person && view.flavor.has(&write.kind) {
            let is_edited = before["spec"]["template"] != object["spec"]["template"];
            let is_closed =
                |x: &&Object| view.node_of(x).is_some_and(|node| node.has_taint(CLOSED));
            self.note(
                State::RolloutBeginsInMidRemoval,
                is_edited && view.members(object.name()).iter().any(is_closed),
            );
            self.last_edit = Some(write.at);
        }
    }

    fn see_journal(&mut self, before: &Object, journal: &Object) {
        let [before, journal] = [before, journal].map(|x| {
            let text = x["data"]["journal"].as_str().unwrap_or_default();
            serde_json::from_str::<Value>(text).unwrap_or_default()
        });
        let is_paced = journal["disruptions"].is_array();
        self.note(State::DrainUnderAPolicy, is_paced);
        self.note(
            State::NewLeaderFindsARate,
            is_paced && before["epoch"] != journal["epoch"],
        );
        for entry in journal["replacements"].as_array().into_iter().flatten() {
            let drains = entry["stage"] == "REPLACEMENT_STAGE_REMOVING";
            self.note(
                State::ReplacementDrainsAfterAPurchase,
                drains && entry["purchases"][0].is_array(),
            );
            self.note(
                State::ReplacementOfSeveralNodes,
                drains && entry["machines"][1].is_string(),
            );
            self.note(
                State::ReplacementGivenUp,
                entry["stage"] == "REPLACEMENT_STAGE_RETURNING",
            );
            self.note(
                State::NewLeaderFindsAReplacement,
                before["epoch"] != journal["epoch"],
            );
        }
    }

    fn see_machine(&mut self, write: &Write, view: View<'_>) {
        let (machine, author) = (&write.object, &write.author);
        if author.role == Role::Autoscaler && view.flavor.is_marked(machine) {
            let closer = machine.node_name().and_then(|node| self.closers.get(node));
            self.note(
                State::RemovalGoesOnUnderANewLeader,
                closer.is_some_and(|x| *x != author.name),
            );
        }
        let has_node = machine.node_name().is_some();
        self.note(
            State::MachineReplacedBeforeItJoined,
            author.role == Role::Person && write.starts_deletion() && !has_node,
        );
        if write.is_gone
            && has_node
            && let Some(group) = view.group_of(machine)
        {
            let others = view.members(group.name());
            self.note(
                State::LastNodeGoesWhileAMachineBoots,
                !others.is_empty() && others.iter().all(|x| x.node_name().is_none()),
            );
        }
    }

    fn see_resize(&mut self, write: &Write, grows: bool, view: View<'_>) {
        let name = write.object.name().to_owned();
        let is_recent = |at: Option<&Duration>| at.is_some_and(|at| write.at - *at < LATELY);
        let follows_decrement = is_recent(self.last_decrement.get(&name));
        match (write.author.role, grows) {
            (Role::Autoscaler, true) => {
                self.note(
                    State::GrowthBesideUncountedGpus,
                    view.nodes().any(awaits_gpus),
                );
                self.note(
                    State::GrowthOfAnEmptyGroupOfUndeclaredSize,
                    self.undeclared.contains(&name) && view.members(&name).is_empty(),
                );
                self.note(State::GrowthJustAfterADecrement, follows_decrement);
                let sets =
                    BTreeSet::from_iter(view.members(&name).into_iter().map(Object::owner_name));
                self.note(State::GrowthInMidRollout, sets.len() > 1);
                let is_nominated = |pod: &Object| pod["status"]["nominatedNodeName"].is_string();
                self.note(
                    State::GrowthBesideANominatedPod,
                    view.pending_pods().any(is_nominated),
                );
            }
            (Role::Autoscaler, false) => {
                self.note(
                    State::DecrementUnderAMinimumJustAfterAnEdit,
                    self.has_minimum && is_recent(self.last_edit.as_ref()),
                );
                self.note(State::PoolShrunk, write.kind.name == "MachinePool");
                self.note(State::LegacyGroupShrunk, view.flavor == Flavor::Legacy);
                self.last_decrement.insert(name, write.at);
                let shrunk = self
                    .last_decrement
                    .keys()
                    .filter_map(|name| view.group(name));
                let namespaces = BTreeSet::from_iter(shrunk.map(Object::namespace));
                self.note(State::BothApisShrunk, namespaces.len() > 1);
            }
            (_, true) => self.note(State::DecrementUndoneByAnother, follows_decrement),
            (_, false) => {}
        }
    }
}
