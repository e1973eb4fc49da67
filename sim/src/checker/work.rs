//! The writes by which work shows, and when the journal says that it began.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde_json::Value;

use super::{Judge, horizon};
use crate::{
    Kind, Role, Write,
    object::{items, text},
    view::REMOVAL_TAINT,
};

pub(super) struct Work {
    /// Of a group or a node.
    name: String,
    is_closing: bool,
    pub is_growth: bool,
}

impl Work {
    pub fn is_part_of(&self, operation: &Value) -> bool {
        let field = if self.is_closing { "node" } else { "group" };
        text(&operation[field]).rsplit('/').next() == Some(&self.name)
    }
}

impl fmt::Display for Work {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let deed = if self.is_closing { "closed" } else { "resized" };
        write!(out, "{} was {deed}", self.name)
    }
}

/// The journal's contents, if this is a write to it. A damaged journal is empty.
pub(super) fn journal_in(write: &Write) -> Option<Value> {
    let is_journal = write.kind == Kind::CONFIG_MAP && write.object.name() == "plimsoll-journal";
    is_journal.then(|| match write.is_gone {
        true => Value::Null,
        false => serde_json::from_str(text(&write.object["data"]["journal"])).unwrap_or_default(),
    })
}

/// By id: each operation in the journal that an autoscaler last wrote, and the horizon of its start.
#[derive(Default)]
pub(super) struct Operations(BTreeMap<String, (Value, Duration)>);

impl Operations {
    pub fn note(&mut self, write: &Write, journal: &Value) {
        if write.author.role != Role::Autoscaler {
            return;
        }
        let known = |operation: &Value| {
            let id = text(&operation["id"]);
            let start = self.0.get(id).map_or(horizon(write), |(_, start)| *start);
            (id.to_owned(), (operation.clone(), start))
        };
        self.0 = items(&journal["operations"]).iter().map(known).collect();
    }

    pub fn start_of(&self, work: &Work) -> Option<Duration> {
        let its = self
            .0
            .values()
            .filter(|(operation, _)| work.is_part_of(operation));
        its.map(|(_, start)| *start).min()
    }
}

impl Write {
    pub(super) fn closes_a_node(&self) -> bool {
        self.kind == Kind::NODE
            && self.object.has_taint(REMOVAL_TAINT)
            && !self
                .before
                .as_ref()
                .is_some_and(|x| x.has_taint(REMOVAL_TAINT))
    }
}

impl Judge {
    pub(super) fn work_in(&self, write: &Write) -> Option<Work> {
        let resize = self.resize(write);
        (resize.is_some() || write.closes_a_node()).then(|| Work {
            name: write.object.name().into(),
            is_closing: resize.is_none(),
            is_growth: resize.is_some_and(|(from, to)| to > from),
        })
    }
}
