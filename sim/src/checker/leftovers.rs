//! Whose each taint, cordon and annotation is.

use std::collections::BTreeMap;

use super::orders::{ORDER, RETIRING_TAINT};
use super::{Judge, Promise};
use crate::{
    Kind, Object, Role, Write,
    object::{entries, text},
    view::REMOVAL_TAINT,
};

pub(super) const SOFT_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    Taint(String),
    Cordon,
    Annotation(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Duty {
    MustRemove,
    /// Another autoscaler's, which must be removed unless its Machine leaves its group.
    MustSweep,
    /// Nothing on the object tells whose it is.
    MayRemove,
}

/// The signs that the autoscaler may remove, by their object's UID. All others are a person's.
pub(super) type OwnershipLog = BTreeMap<(String, Sign), Duty>;

fn signs(object: &Object) -> BTreeMap<Sign, &str> {
    let taints = object.taints().iter().filter(|_| object["kind"] == "Node");
    let taints = taints.map(|taint| {
        (
            Sign::Taint(text(&taint["key"]).into()),
            text(&taint["value"]),
        )
    });
    let annotations = entries(&object["metadata"]["annotations"])
        .map(|(key, value)| (Sign::Annotation(key.clone()), text(value)));
    taints
        .chain(annotations)
        .chain(object.is_cordoned().then_some((Sign::Cordon, "")))
        .collect()
}

/// A fence does nothing to its object, and an order is the operator's, so both may stay.
fn duty_for(sign: &Sign, is_certain: bool) -> Duty {
    let may_stay =
        matches!(sign, Sign::Annotation(key) if key == "plimsoll.io/epoch" || key == ORDER);
    if is_certain && !may_stay {
        Duty::MustRemove
    } else {
        Duty::MayRemove
    }
}

fn describe(sign: &Sign, object: &Object) -> String {
    let place = format!("{} {}", object.kind().name, object.name());
    match sign {
        Sign::Taint(key) => format!("taint {key} on {place}"),
        Sign::Cordon => format!("cordon on {place}"),
        Sign::Annotation(key) => format!("annotation {key} on {place}"),
    }
}

/// Cluster Autoscaler's marks hold a time as Go prints it: `2020-04-07 02:15:20.3 +0000 UTC`.
fn is_go_time(value: &str) -> bool {
    let fields: Vec<_> = value.split(' ').collect();
    matches!(fields[..], [date, time, _, _, ..] if format!("{date}T{time}").parse::<jiff::civil::DateTime>().is_ok())
}

fn is_autoscalers_mark(value: &str) -> bool {
    is_go_time(value) || value.starts_with("plimsoll:")
}

impl Judge {
    fn signed(&self) -> Vec<Object> {
        self.view()
            .nodes()
            .chain(self.view().all_machines())
            .cloned()
            .collect()
    }

    /// Takes in what earlier autoscalers left behind.
    pub(super) fn adopt_leftovers(&mut self) {
        for object in self.signed() {
            for (sign, value) in signs(&object) {
                self.note_foreign(&object, sign, value, true);
            }
        }
    }

    pub(super) fn check_ownership(&mut self, write: &Write) {
        if write.kind != Kind::NODE && !self.flavor.is_machine(&write.kind) {
            return;
        }
        let object = &write.object;
        let (old, new) = (
            write.before.as_ref().map(signs).unwrap_or_default(),
            signs(object),
        );
        let is_ours = write.author.role == Role::Autoscaler;
        for (sign, _) in old
            .iter()
            .filter(|(sign, value)| new.get(sign) != Some(value))
        {
            if self
                .ownership
                .remove(&(object.uid().into(), sign.clone()))
                .is_none()
                && is_ours
            {
                self.report(
                    Promise::NoLeftovers,
                    format!("someone else's {} was removed", describe(sign, object)),
                );
            }
        }
        let is_newly_tainted = !old.contains_key(&Sign::Taint(REMOVAL_TAINT.into()))
            && object.has_taint(REMOVAL_TAINT);
        for (sign, value) in new
            .into_iter()
            .filter(|(sign, value)| old.get(sign) != Some(value))
        {
            if is_ours {
                let duty = duty_for(&sign, true);
                self.ownership.insert((object.uid().into(), sign), duty);
            } else {
                self.note_foreign(object, sign, value, is_newly_tainted);
            }
        }
        if !is_ours && is_newly_tainted && object.is_cordoned() {
            self.ownership
                .entry((object.uid().into(), Sign::Cordon))
                .or_insert(Duty::MayRemove);
        }
    }

    /// What another autoscaler sets is this one's to sweep, in the groups that it scales.
    fn note_foreign(&mut self, object: &Object, sign: Sign, value: &str, came_with_taint: bool) {
        let is_sweepable = match &sign {
            Sign::Taint(key) => [REMOVAL_TAINT, SOFT_TAINT, RETIRING_TAINT].contains(&key.as_str()),
            Sign::Cordon => object.has_taint(REMOVAL_TAINT),
            Sign::Annotation(key) if self.flavor.of(object).marks().contains(&key.as_str()) => {
                is_autoscalers_mark(value)
            }
            Sign::Annotation(key) => key.starts_with("plimsoll.io/"),
        };
        if is_sweepable {
            let is_scaled = self.is_scaled(object);
            let is_certain = is_scaled && (sign != Sign::Cordon || came_with_taint);
            let duty = match duty_for(&sign, is_certain) {
                Duty::MustRemove => Duty::MustSweep,
                duty => duty,
            };
            self.ownership.insert((object.uid().into(), sign), duty);
        }
    }

    pub(super) fn is_marked_by_a_person(&self, machine: &Object) -> bool {
        self.flavor.of(machine).marks().iter().any(|key| {
            let sign = (machine.uid().into(), Sign::Annotation((*key).into()));
            machine.annotation(key).is_some() && !self.ownership.contains_key(&sign)
        })
    }

    /// Whether this is a Machine of an autoscaled group, or the Node of one.
    fn is_scaled(&self, object: &Object) -> bool {
        let view = self.view();
        let mut scaled = view.groups().filter(|group| view.bounds(group).is_some());
        scaled.any(|group| {
            (view.members(group.name()).iter())
                .any(|x| x.uid() == object.uid() || x.node_name() == Some(object.name()))
        })
    }

    fn must_remove(&self, object: &Object, sign: &Sign) -> bool {
        let duty = self.ownership.get(&(object.uid().into(), sign.clone()));
        duty == Some(&Duty::MustRemove)
            || (duty == Some(&Duty::MustSweep) && self.is_scaled(object))
    }

    pub(super) fn must_remove_taint(&self, node: &Object, key: &str) -> bool {
        node.has_taint(key) && self.must_remove(node, &Sign::Taint(key.into()))
    }

    pub(super) fn require_no_leftovers(&mut self) {
        self.require_steered_nodes_spare();
        for object in self.signed() {
            for sign in signs(&object).into_keys() {
                let is_in_use = sign == Sign::Taint(SOFT_TAINT.into())
                    || sign == Sign::Taint(RETIRING_TAINT.into()) && self.may_be_retiring(&object);
                if !is_in_use && self.must_remove(&object, &sign) {
                    self.report(
                        Promise::NoLeftovers,
                        format!("the {} was left behind", describe(&sign, &object)),
                    );
                }
            }
        }
    }
}
