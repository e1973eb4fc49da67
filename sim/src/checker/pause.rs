//! While the journal says that the autoscaler is paused, no new work may start.

use std::time::Duration;

use serde_json::Value;

use super::{Judge, Promise, horizon};
use crate::{
    Kind, Role, Write,
    object::{items, text},
    view::REMOVAL_TAINT,
};

pub(super) struct Pause {
    since: Duration,
    /// The operations that were in flight then, as the journal has them.
    operations: Vec<Value>,
    /// Whether it stops growth too, and when it ends, in Unix milliseconds.
    terms: (bool, Option<i64>),
}

impl Judge {
    pub(super) fn check_pause(&mut self, write: &Write) {
        let (object, name) = (&write.object, write.object.name());
        if write.kind == Kind::CONFIG_MAP && name == "plimsoll-journal" {
            let journal: Value =
                serde_json::from_str(text(&object["data"]["journal"])).unwrap_or_default();
            let terms = (
                journal["pause"]["removalsOnly"] != true,
                journal["pause"]["untilUnixMs"].as_i64(),
            );
            let begun = || Pause {
                terms,
                since: write.at,
                operations: items(&journal["operations"]).to_vec(),
            };
            let is_paused = journal["paused"] == true && !write.is_gone;
            self.pause = is_paused.then(|| {
                self.pause
                    .take()
                    .filter(|x| x.terms == terms)
                    .unwrap_or_else(begun)
            });
        }
        // A deposed leader may not have heard of it.
        let is_known =
            |pause: &&Pause| write.author.role == Role::Autoscaler && pause.since <= horizon(write);
        let Some(pause) = self.pause.as_ref().filter(is_known) else {
            return;
        };
        let (stops_growth, end) = pause.terms;
        if end.is_some_and(|end| end <= self.clock.now().as_millisecond()) {
            return;
        }
        let was_closed = write
            .before
            .as_ref()
            .is_some_and(|x| x.has_taint(REMOVAL_TAINT));
        let (field, deed) = if self
            .resize(write)
            .is_some_and(|(from, to)| stops_growth || to < from)
        {
            ("group", "resized")
        } else if write.kind == Kind::NODE && object.has_taint(REMOVAL_TAINT) && !was_closed {
            ("node", "closed")
        } else {
            return;
        };
        let names_it = |operation: &Value| text(&operation[field]).rsplit('/').next() == Some(name);
        if !pause.operations.iter().any(names_it) {
            self.report(Promise::Rest, format!("{name} was {deed} during a pause"));
        }
    }
}
