//! A plan's steps, in the order of their verdicts.

use std::collections::BTreeMap;
use std::fmt;

use super::v1::{
    AnnotationChange, Machine, Operation, Phase, Plan, Refusal, Removal, Replacement, Resize,
    Verdict,
};
use super::words::{MOST_WORDS, brief, short_name};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'a> {
    Resize(&'a Resize),
    Removal(&'a Removal),
    Annotation(&'a AnnotationChange),
    Replacement(&'a Replacement),
}

impl Plan {
    /// Older clients match verdicts to steps by this order, so a new kind of step goes last.
    pub fn steps(&self) -> impl Iterator<Item = Step<'_>> {
        let Self {
            resizes,
            removals,
            annotations,
            replacements,
        } = self;
        (resizes.iter().map(Step::Resize))
            .chain(removals.iter().map(Step::Removal))
            .chain(annotations.iter().map(Step::Annotation))
            .chain(replacements.iter().map(Step::Replacement))
    }

    /// Each step with its verdict, or with a reference to it.
    pub fn judged<V>(
        &self,
        verdicts: impl IntoIterator<Item = V>,
    ) -> impl Iterator<Item = (Step<'_>, V)> {
        self.steps().zip(verdicts)
    }

    /// What goes into `Decision.proposed`.
    pub fn moved(&self) -> impl Iterator<Item = &String> {
        let grown = self.resizes.iter().filter(|x| x.to > x.from);
        (grown.map(|x| &x.group))
            .chain(self.removals.iter().map(|x| &x.machine))
            .chain(self.replacements.iter().flat_map(|x| &x.machines))
    }
}

impl<'a> Step<'a> {
    /// The id of the group or machine that it names, or of the first one.
    pub fn subject(self) -> &'a str {
        match self {
            Self::Resize(step) => &step.group,
            Self::Removal(step) => &step.machine,
            Self::Annotation(step) => &step.machine,
            Self::Replacement(step) => step.machines.first().map_or("", String::as_str),
        }
    }

    pub fn why(self) -> &'a str {
        match self {
            Self::Resize(step) => &step.why,
            Self::Removal(step) => &step.why,
            Self::Annotation(_) => "",
            Self::Replacement(step) => &step.why,
        }
    }

    /// Ids of some of the pods that it is for.
    pub fn pods(self) -> &'a [String] {
        match self {
            Self::Resize(step) => &step.pods,
            _ => &[],
        }
    }

    /// Whether it asks for more machines.
    pub fn grows(self) -> bool {
        match self {
            Self::Resize(step) => step.to > step.from,
            Self::Replacement(step) => !step.purchases.is_empty(),
            Self::Removal(_) | Self::Annotation(_) => false,
        }
    }

    /// The verdict that accepts it.
    pub fn accepted(self) -> Verdict {
        Verdict {
            subject: brief(self.subject(), MOST_WORDS),
            step: brief(&self.to_string(), MOST_WORDS),
            ..Verdict::default()
        }
    }

    /// The operation that carries it out, as it starts. An annotation needs none, the removal of an
    /// unknown machine has none, and a replacement is carried out by further steps.
    pub fn operation(
        self,
        id: String,
        machines: &BTreeMap<String, Machine>,
        now: i64,
    ) -> Option<Operation> {
        let started = Operation {
            id,
            started_unix_ms: now,
            why: brief(self.why(), MOST_WORDS),
            ..Operation::default()
        };
        match self {
            Self::Resize(step) => Some(Operation {
                group: step.group.clone(),
                phase: Phase::Resizing.into(),
                from: Some(step.from),
                to: Some(step.to),
                ..started
            }),
            Self::Removal(step) => machines.get(&step.machine).map(|machine| Operation {
                group: machine.group.clone(),
                machine: machine.id.clone(),
                node: machine.node.clone(),
                phase: Phase::Draining.into(),
                cause: step.cause().into(),
                ..started
            }),
            Self::Annotation(_) | Self::Replacement(_) => None,
        }
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = short_name(self.subject());
        match self {
            Self::Resize(step) => write!(f, "resize {name} from {} to {}", step.from, step.to),
            Self::Removal(_) => write!(f, "remove {name}"),
            Self::Annotation(step) => {
                let verb = if step.value.is_some() { "set" } else { "unset" };
                write!(f, "{verb} {} on {name}", step.key)
            }
            Self::Replacement(step) => {
                let old = step
                    .machines
                    .iter()
                    .take(MOST_WORDS)
                    .map(|id| short_name(id));
                let old = Vec::from_iter(old).join(", ");
                let new = step.purchases.iter().take(MOST_WORDS).map(|x| {
                    format!(
                        "{} of {}",
                        x.to.saturating_sub(x.from),
                        short_name(&x.group)
                    )
                });
                match Vec::from_iter(new).join(", ") {
                    new if new.is_empty() => write!(f, "remove {old}"),
                    new => write!(f, "replace {old} with {new}"),
                }
            }
        }
    }
}

impl Verdict {
    pub fn is_accepted(&self) -> bool {
        self.refusal == i32::from(Refusal::Unspecified)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdicts_follow_the_kinds_in_the_order_in_which_they_were_added() {
        let (group, machine) = ("MachineSet/ns/a".to_owned(), "ns/m".to_owned());
        let plan = Plan {
            replacements: vec![Replacement {
                machines: vec!["ns/x".into(), "ns/y".into()],
                purchases: vec![Resize {
                    group: group.clone(),
                    from: 2,
                    to: 5,
                    ..Resize::default()
                }],
                ..Replacement::default()
            }],
            annotations: vec![AnnotationChange {
                machine: machine.clone(),
                key: "k".into(),
                value: None,
            }],
            removals: vec![Removal {
                machine,
                ..Removal::default()
            }],
            resizes: vec![Resize {
                group,
                from: 1,
                to: 2,
                ..Resize::default()
            }],
        };
        let judged = plan
            .judged(1..)
            .map(|(step, place)| format!("{place} {step}"));
        assert_eq!(
            judged.collect::<Vec<_>>(),
            [
                "1 resize a from 1 to 2",
                "2 remove m",
                "3 unset k on m",
                "4 replace x, y with 3 of a"
            ]
        );
    }
}
