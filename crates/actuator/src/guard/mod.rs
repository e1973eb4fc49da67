//! Checks a plan, from any engine or from an operator, against the promises.

mod annotations;
mod orders;
mod progress;
mod replacement;
mod steering;

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::rules::{self, Commitments, Ledger, MachineState, Pace, Veto, When};
use plimsoll_proto::v1::{
    DeleteMark, Disruption, Group, Machine, Node, Operation, Plan, ReasonCode, Refusal, Removal,
    ReplacementStatus, Resize, Verdict,
};
use plimsoll_proto::words::brief;
use plimsoll_proto::{Cluster, PodRow, Step};

pub use orders::{check_order, closable};
pub use progress::{Advice, Next, next, note_removal};
pub use steering::steerable;

/// Most operations in flight, and most steps of a plan that are looked at. It keeps the journal
/// under the 1 MiB that a ConfigMap holds.
pub const MAX_OPERATIONS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The time, in Unix milliseconds.
    pub now: i64,
    /// Whether the plan came through `Apply`, which alone may change annotations.
    pub from_operator: bool,
    /// By group: since when it has had replicas without a Machine, in Unix milliseconds.
    pub short_since: BTreeMap<String, i64>,
    /// The replacements in flight.
    pub replacements: Vec<ReplacementStatus>,
    /// What counts toward the rates of ScalingPolicies.
    pub disruptions: Vec<Disruption>,
    /// Why groups may grow, and nothing may be removed.
    pub removals_held: Option<String>,
    /// Why no group may grow: there is a limit, and the snapshot may lack Machines.
    pub growth_held: Option<String>,
}

impl Context {
    /// `own` is a replacement whose turn is being judged, and so is not kept for it.
    fn pace<'a>(
        &self,
        cluster: &'a Cluster,
        operations: &[Operation],
        own: Option<&str>,
    ) -> Pace<'a> {
        let others = self
            .replacements
            .iter()
            .filter(|x| Some(x.id.as_str()) != own);
        Pace::new(cluster, &self.disruptions, self.now).with_work(
            operations,
            &self.disruptions,
            others,
        )
    }
}

type Refused = (Refusal, String);

/// One verdict for each step, in the order of [`Plan::steps`]. A step is judged as if the accepted
/// ones before it were in flight.
pub fn review(
    cluster: &Cluster,
    operations: &[Operation],
    plan: &Plan,
    context: &Context,
) -> Vec<Verdict> {
    let mut guard = Guard::new(cluster, operations, context);
    let (mut resizes, mut removals, mut replacements) = (0, 0, 0);
    let count = |seen: &mut usize| {
        *seen += 1;
        require(*seen <= MAX_OPERATIONS, Refusal::Busy, || {
            format!("a plan has at most {MAX_OPERATIONS} steps of a kind")
        })
    };
    let judge = |step: Step| {
        let checked = match step {
            Step::Resize(step) => count(&mut resizes).and_then(|()| guard.resize(step, false)),
            Step::Removal(step) => count(&mut removals).and_then(|()| guard.removal(step, plan)),
            Step::Annotation(step) => annotations::check(&guard, step),
            Step::Replacement(step) => {
                count(&mut replacements).and_then(|()| guard.replacement(step))
            }
        };
        let mut verdict = step.accepted();
        if let Err((refusal, message)) = checked {
            verdict.set_refusal(refusal);
            verdict.message = brief(&message, 400);
        }
        verdict
    };
    plan.steps().map(judge).collect()
}

/// Whether a removal whose node an earlier leader closed would be accepted now.
pub(crate) fn may_go_on(cluster: &Cluster, others: &[Operation], step: &Removal, now: i64) -> bool {
    let context = Context {
        now,
        ..Context::default()
    };
    let mut guard = Guard {
        when: When::Resumed,
        ..Guard::new(cluster, others, &context)
    };
    guard.removal(step, &Plan::default()).is_ok()
}

#[derive(Clone)]
struct Guard<'a> {
    cluster: &'a Cluster,
    context: &'a Context,
    commitments: Commitments<'a>,
    in_flight: usize,
    /// Of the plan's removals.
    when: When,
    /// Whether the removals undo a purchase. That is no scale-down, so it is done while that is off too.
    gives_back: bool,
    /// Whether the removals give back a purchase whose room under a limit is needed.
    frees_a_limit: bool,
    /// The ids of the machines that replacements are to remove.
    replaced: BTreeSet<&'a str>,
    /// The ids of the groups that this plan or an operation changes.
    changing: BTreeSet<&'a str>,
}

impl<'a> Guard<'a> {
    fn new(cluster: &'a Cluster, operations: &'a [Operation], context: &'a Context) -> Self {
        let pursued = context.replacements.iter().filter(|x| x.is_pursued());
        let journalled = context
            .replacements
            .iter()
            .map(|x| x.machines.len() + x.purchases.len());
        let ledger = Ledger::new(cluster, operations, context.now);
        let pace = context.pace(cluster, operations, None);
        Self {
            cluster,
            context,
            replaced: pursued
                .flat_map(|x| &x.machines)
                .map(String::as_str)
                .collect(),
            changing: operations.iter().map(|x| x.group.as_str()).collect(),
            commitments: Commitments::new(ledger, pace, operations, context.now),
            in_flight: operations.len() + journalled.sum::<usize>(),
            when: When::Now,
            gives_back: false,
            frees_a_limit: false,
        }
    }

    fn may_start(&self) -> Result<(), Refused> {
        let halted = &self.cluster.policy().halted;
        require(halted.is_empty(), Refusal::Frozen, || {
            format!("scaling is halted: {halted}")
        })?;
        require(self.in_flight < MAX_OPERATIONS, Refusal::Busy, || {
            format!("{MAX_OPERATIONS} operations are in flight")
        })
    }

    fn may_remove(&self) -> Result<(), Refused> {
        self.may_start()?;
        (self.context.removals_held.clone()).map_or(Ok(()), |why| Err((Refusal::Frozen, why)))
    }

    fn machine(&self, id: &str) -> Result<&'a Machine, Refused> {
        let machine = self
            .cluster
            .machines()
            .get(id)
            .filter(|machine| !machine.uid.is_empty());
        let machine =
            machine.ok_or_else(|| (Refusal::Invalid, format!("there is no Machine {id}")))?;
        let busy = machine.deleting
            || self.commitments.ledger.is_leaving(machine)
            || self.replaced.contains(id);
        require(!busy, Refusal::Busy, || {
            "it is already being removed".into()
        })?;
        Ok(machine)
    }

    fn resize(&mut self, step: &Resize, is_a_purchase: bool) -> Result<(), Refused> {
        self.may_start()?;
        let group = self.cluster.groups().get(&step.group);
        let group = group.ok_or_else(|| {
            (
                Refusal::Invalid,
                format!("there is no group {}", step.group),
            )
        })?;
        require(
            step.to >= 0 && step.to != step.from,
            Refusal::Invalid,
            || "`to` is negative, or equals `from`".into(),
        )?;
        let size = self
            .commitments
            .ledger
            .open_account(group)
            .map_err(refuse)?
            .1
            .size;
        require(step.from == size, Refusal::Stale, || {
            format!("{} has {size} replicas", group.name)
        })?;
        let change = step.to.saturating_sub(step.from);
        if change > 0 {
            let ledger = &self.commitments.ledger;
            match is_a_purchase {
                true => ledger
                    .clone()
                    .without_spot_shares()
                    .check_increase(group, change),
                false => ledger.check_increase(group, change),
            }
            .map_err(refuse)?;
            if let Some(why) = &self.context.growth_held {
                return Err((Refusal::Ceiling, why.clone()));
            }
            self.commitments.ledger.grow(group, change);
        } else {
            self.may_remove()?;
            self.check_decrease(group, step)?;
            self.commitments.ledger.lower(group, -change);
        }
        self.changing.insert(&group.id);
        self.in_flight += 1;
        Ok(())
    }

    /// A decrease that names no machine must take none. Replicas that have only just been asked for
    /// could get their Machines at any moment, and the controller would then choose the victims.
    fn check_decrease(&self, group: &Group, step: &Resize) -> Result<(), Refused> {
        let (bounds, account) = self
            .commitments
            .ledger
            .open_account(group)
            .map_err(refuse)?;
        require(group.cannot_shrink.is_empty(), Refusal::Frozen, || {
            group.cannot_shrink.clone()
        })?;
        require(step.to >= bounds.min, Refusal::Bounds, || {
            format!("{} has a minimum of {}", group.name, bounds.min)
        })?;
        require(step.to >= account.alive, Refusal::WrongMachine, || {
            format!(
                "{} has {} machines; name those that are to go",
                group.name, account.alive
            )
        })?;
        let at_rest = account.least == group.replicas && account.most == group.replicas;
        require(at_rest, Refusal::Busy, || {
            format!("{} has an operation in flight", group.name)
        })?;
        let waited = self
            .context
            .short_since
            .get(&group.id)
            .map(|since| self.context.now.saturating_sub(*since));
        let given_up = waited
            .is_some_and(|waited| waited >= rules::provision_time_ms(self.cluster, Some(group)));
        require(given_up, Refusal::WrongMachine, || {
            "the missing Machines may still be made".into()
        })
    }

    fn removal(&mut self, step: &Removal, plan: &Plan) -> Result<(), Refused> {
        self.may_remove()?;
        let (cluster, machine) = (self.cluster, self.machine(&step.machine)?);
        self.commitments
            .check_capacity(machine, self.when)
            .map_err(refuse)?;
        let group = cluster
            .group_of(machine)
            .ok_or((Refusal::Invalid, "it has no group".to_owned()))?;
        let pods = self.check_machine(group, machine)?;

        // A rival in the same plan is no rival here. If it is refused, the look before the mark stops this one.
        // Nor are two that a person has marked, if both could go: they are drained in turn.
        let is_marked = |machine: &Machine| machine.mark() == DeleteMark::Person;
        let could_be_emptied = |other: &Machine| {
            self.check_machine(group, other).is_ok_and(|pods| {
                (self
                    .commitments
                    .check_drain(&[other], &pods, When::Eventually))
                .is_ok()
            })
        };
        let goes_too = |other: &Machine| {
            self.commitments.ledger.is_leaving(other)
                || (is_marked(machine) && is_marked(other) && could_be_emptied(other))
                || plan
                    .removals
                    .iter()
                    .take(MAX_OPERATIONS)
                    .any(|step| step.machine == other.id)
        };
        let api = group.api.clone().unwrap_or_default();
        let rivals = cluster
            .members(&group.id)
            .filter(|other| rules::rival_veto(&api, machine, [*other]).is_err());
        rules::rival_veto(&api, machine, rivals.filter(|other| !goes_too(other)))
            .map_err(refuse)?;

        (self.commitments.check_drain(&[machine], &pods, self.when)).map_err(refuse)?;
        self.commitments.add_removal(machine, &pods, self.when);
        self.in_flight += 1;
        Ok(())
    }

    /// Checks that the machine may be emptied, and gives the pods that would be evicted.
    fn check_machine(&self, group: &Group, machine: &Machine) -> Result<Vec<&'a PodRow>, Refused> {
        let (cluster, now) = (self.cluster, self.context.now);
        let node = cluster.node_of(machine);
        rules::machine_veto(cluster, machine, node, now).map_err(refuse)?;
        if let Some(node) = node {
            // The sweep leaves a node alone in mid-update.
            let is_swept = node.is_closed() && !node.updating && self.when != When::Resumed;
            require(!is_swept, Refusal::Busy, || {
                "its node has a leftover taint, which is swept first".into()
            })?;
        }
        match rules::machine_state(cluster, machine, now) {
            MachineState::Failed | MachineState::NeverJoined => return Ok(Vec::new()),
            MachineState::Booting => {
                // It may join, and get pods, just after the last look.
                let (bounds, account) = self
                    .commitments
                    .ledger
                    .open_account(group)
                    .map_err(refuse)?;
                let is_surplus =
                    account.least > bounds.max || self.frees_a_limit && machine.node.is_empty();
                require(is_surplus, Refusal::WrongMachine, || {
                    "it is still booting".into()
                })?;
            }
            MachineState::Lost => {}
            _ if self.gives_back || node.is_some_and(Node::is_to_be_drained) => {}
            _ => require(cluster.scale_down_policy().enabled, Refusal::Frozen, || {
                "scale-down is turned off".into()
            })?,
        }
        rules::pods_to_evict(cluster, &machine.node, now).map_err(refuse)
    }
}

fn require(holds: bool, refusal: Refusal, why: impl FnOnce() -> String) -> Result<(), Refused> {
    if holds { Ok(()) } else { Err((refusal, why())) }
}

fn refuse(veto: impl Into<Veto>) -> Refused {
    let veto = veto.into();
    let refusal = match veto.code() {
        ReasonCode::NodeLimit
        | ReasonCode::ResourceLimit
        | ReasonCode::Quota
        | ReasonCode::SpotShare
        | ReasonCode::NoTemplate => Refusal::Ceiling,
        ReasonCode::GroupAtMax | ReasonCode::GroupAtMin | ReasonCode::ResourceMinimum => {
            Refusal::Bounds
        }
        ReasonCode::GroupFrozen | ReasonCode::NotAutoscaled | ReasonCode::GroupCannotShrink => {
            Refusal::Frozen
        }
        ReasonCode::OutsideWindow | ReasonCode::Pace => Refusal::Pace,
        ReasonCode::Parallelism => Refusal::Busy,
        ReasonCode::RivalMachine => Refusal::WrongMachine,
        _ => Refusal::Protected,
    };
    (refusal, veto.message)
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::{Node, Snapshot};

    use super::*;

    #[test]
    fn an_inherited_removal_goes_on_only_if_it_is_still_right() {
        for (min, goes_on) in [(0, true), (1, false)] {
            let mut snapshot = Snapshot::with_default_policy();
            snapshot.add_group("a", 1, min..=1);
            snapshot.add_machine("a", "m", 0).node = "n".into();
            snapshot.add_node("n", Node::of_size(1, 1), 0).claimed = true;
            let step = Removal {
                machine: "m".into(),
                ..Removal::default()
            };
            assert_eq!(may_go_on(&snapshot.into(), &[], &step, 0), goes_on);
        }
    }
}
