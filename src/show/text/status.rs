//! The actuator's status.

use plimsoll_proto::v1::{
    Ending, GetStatusResponse, GroupStatus, LimitStatus, Operation, Outcome, Problem,
    ReplacementStatus,
};
use plimsoll_proto::words::{amount, duration, short_name};

use super::{Page, Tone, count, label, names, pause_in_words, sentence};

const MOST_OUTCOMES: usize = 5;

impl Page {
    /// All of it: who decides, then groups, limits, operations and problems.
    pub fn status(&mut self, status: &GetStatusResponse) {
        self.leadership(status);
        if status.snapshot_age_ms.is_some() || !status.groups.is_empty() {
            self.line(&format!(
                "{}, {} in flight, {}.",
                count(status.unschedulable_pods, "unschedulable pod"),
                count(status.operations.len(), "operation"),
                count(status.problems.len(), "problem"),
            ));
            if status.leftovers > 0 {
                let leftovers = count(status.leftovers, "leftover");
                let text =
                    format!("{leftovers} (taints, cordons, delete marks or surges) to be swept.");
                self.say(Tone::Warning, &text);
            }
            for (nodes, what) in [
                (&status.draining_nodes, "To be drained"),
                (&status.reclaimed_nodes, "Being taken back by the cloud"),
            ] {
                if !nodes.is_empty() {
                    self.say(
                        Tone::Warning,
                        &format!("{what}: {}.", names(nodes.iter().map(String::as_str))),
                    );
                }
            }
            self.groups(&status.groups);
            self.bill(status);
            self.limits(&status.limits);
            self.wishes(status);
        }
        self.operations(&status.operations, status.now_unix_ms);
        self.replacements(&status.replacements, status.now_unix_ms);
        self.outcomes(&status.outcomes, status.now_unix_ms);
        self.problems(&status.problems);
    }

    fn leadership(&mut self, status: &GetStatusResponse) {
        let role = match status.lease_holder.as_str() {
            _ if status.dry_run => "is in a dry run, and writes nothing".into(),
            _ if status.leading => "is leading".into(),
            "" => "is standing by, and nobody holds the Lease".into(),
            holder => format!("is standing by: {holder} holds the Lease"),
        };
        let tone = if status.leading {
            Tone::Good
        } else {
            Tone::Warning
        };
        self.say(tone, &format!("Actuator {} {role}.", status.identity));
        if status.paused {
            self.say(
                Tone::Warning,
                &pause_in_words(&status.pause.clone().unwrap_or_default()),
            );
        }
        self.waiting_for(&status.waiting_for);
    }

    pub fn waiting_for(&mut self, what: &str) {
        if !what.is_empty() {
            self.say(
                Tone::Warning,
                &sentence(&format!("No new work starts: {what}")),
            );
        }
    }

    pub fn groups(&mut self, groups: &[GroupStatus]) {
        if groups.is_empty() {
            self.gap();
            self.line("No MachineSet, MachineDeployment or MachinePool was found.");
        }
        let name = |group: &GroupStatus| {
            let short = short_name(&group.id);
            let shared = groups.iter().filter(|x| short_name(&x.id) == short).count() > 1;
            if shared { &group.id } else { short }.to_owned()
        };
        let header = [
            "GROUP",
            "MIN",
            "MAX",
            "REPLICAS",
            "READY",
            "ARRIVING",
            "LEAVING",
            "UNHEALTHY",
        ];
        let rows = groups.iter().map(|group| {
            [
                name(group),
                or_dash(group.bounds.map(|bounds| bounds.min)),
                or_dash(group.bounds.map(|bounds| bounds.max)),
                group.replicas.to_string(),
                group.ready.to_string(),
                group.arriving.to_string(),
                group.leaving.to_string(),
                group.unhealthy.to_string(),
            ]
        });
        self.table(header, rows);
        for group in groups.iter().filter(|group| group.outdated > 0) {
            self.item(
                Tone::Plain,
                "  - ",
                &format!(
                    "{}: {}",
                    name(group),
                    count(group.outdated, "outdated Machine")
                ),
            );
        }
        for group in groups.iter().filter(|group| !group.note.is_empty()) {
            self.item(
                Tone::Warning,
                "  ! ",
                &format!("{}: {}", name(group), group.note),
            );
        }
    }

    fn replacements(&mut self, replacements: &[ReplacementStatus], now: i64) {
        let rows = replacements.iter().rev().take(MOST_OUTCOMES).map(|x| {
            let why = if x.message.is_empty() {
                &x.why
            } else {
                &x.message
            };
            let age = duration(now.saturating_sub(x.started_unix_ms));
            [
                names(x.machines.iter().map(|id| short_name(id))),
                label(x.stage()),
                age,
                why.clone(),
            ]
        });
        self.table(["REPLACING", "STAGE", "AGE", "WHY"], rows);
    }

    pub fn limits(&mut self, limits: &[LimitStatus]) {
        self.limit_table(
            "LIMIT",
            limits.iter().map(|limit| (limit.resource.clone(), limit)),
        );
    }

    pub(super) fn limit_table<'a>(
        &mut self,
        heading: &'static str,
        limits: impl Iterator<Item = (String, &'a LimitStatus)>,
    ) {
        let rows = limits.map(|(name, limit)| {
            let shown = |value| amount(&limit.resource, value);
            [
                name,
                shown(limit.promised),
                or_dash((limit.min > 0).then(|| shown(limit.min))),
                or_dash(limit.max.map(shown)),
                room(limit).unwrap_or("-".into()),
            ]
        });
        self.table([heading, "PROMISED", "MIN", "MAX", "ROOM"], rows);
    }

    fn operations(&mut self, operations: &[Operation], now: i64) {
        let rows = operations.iter().map(|operation| {
            let age = duration(now.saturating_sub(operation.started_unix_ms));
            [
                step(operation),
                label(operation.phase()),
                age,
                operation.why.clone(),
            ]
        });
        self.table(["IN FLIGHT", "PHASE", "AGE", "WHY"], rows);
    }

    fn outcomes(&mut self, outcomes: &[Outcome], now: i64) {
        let rows = outcomes.iter().rev().take(MOST_OUTCOMES).map(|outcome| {
            let operation = outcome.operation.clone().unwrap_or_default();
            let why = match outcome.ending() {
                Ending::Done => &operation.why,
                _ => &outcome.message,
            };
            let ago = duration(now.saturating_sub(outcome.ended_unix_ms));
            [step(&operation), label(outcome.ending()), ago, why.clone()]
        });
        self.table(["RECENT", "RESULT", "AGO", "WHY"], rows);
    }

    pub fn problems(&mut self, problems: &[Problem]) {
        if !problems.is_empty() {
            self.heading("PROBLEMS");
        }
        for problem in problems {
            self.item(
                Tone::Bad,
                "  ! ",
                &format!("{}: {}", problem.id, problem.message),
            );
        }
    }
}

/// What is left under a limit's maximum, if it has one.
pub fn room(limit: &LimitStatus) -> Option<String> {
    Some(match limit.max?.saturating_sub(limit.promised) {
        0 => "none".into(),
        over @ ..0 => format!("{} over", amount(&limit.resource, over.saturating_neg())),
        room => amount(&limit.resource, room),
    })
}

/// What an operation does.
pub fn step(operation: &Operation) -> String {
    if operation.is_removal() {
        return format!("remove {}", short_name(&operation.machine));
    }
    let (from, to) = (or_dash(operation.from), or_dash(operation.to));
    format!(
        "resize {} from {from} to {to}",
        short_name(&operation.group)
    )
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::{Bounds, Phase};

    use super::*;

    #[test]
    fn a_status_shows_who_leads_then_groups_limits_operations_and_problems() {
        let status = GetStatusResponse {
            now_unix_ms: 5000,
            identity: "a-0".into(),
            leading: true,
            paused: true,
            snapshot_age_ms: Some(0),
            unschedulable_pods: 2,
            groups: vec![GroupStatus {
                id: "MachineSet/ns/worker-a".into(),
                bounds: Some(Bounds { min: 1, max: 3 }),
                replicas: 3,
                ready: 2,
                arriving: 1,
                note: "rolling out".into(),
                ..GroupStatus::default()
            }],
            limits: vec![LimitStatus {
                resource: "memory".into(),
                promised: 24 << 30,
                min: 0,
                max: Some(16 << 30),
            }],
            operations: vec![Operation {
                group: "MachineSet/ns/worker-a".into(),
                phase: Phase::Resizing.into(),
                from: Some(2),
                to: Some(3),
                why: "2 pods wait".into(),
                ..Operation::default()
            }],
            problems: vec![Problem {
                id: "Node/n".into(),
                message: "bad".into(),
                ..Problem::default()
            }],
            ..GetStatusResponse::default()
        };
        let mut page = Page::default();
        page.status(&status);
        assert_eq!(
            page.into_text(),
            "Actuator a-0 is leading.
Paused: no new work starts until `plimsoll resume`.
2 unschedulable pods, 1 operation in flight, 1 problem.

GROUP     MIN  MAX  REPLICAS  READY  ARRIVING  LEAVING  UNHEALTHY
worker-a  1    3    3         2      1         0        0
  ! worker-a: rolling out

LIMIT   PROMISED  MIN  MAX   ROOM
memory  24Gi      -    16Gi  8Gi over

IN FLIGHT                    PHASE     AGE  WHY
resize worker-a from 2 to 3  resizing  5s   2 pods wait

PROBLEMS
  ! Node/n: bad
"
        );
    }
}
