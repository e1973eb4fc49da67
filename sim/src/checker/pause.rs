//! While the autoscaler is paused, no new work and no eviction may start.
//!
//! The journal tells of a pause. One that the operator was told of outlasts that journal.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{Judge, PIPELINE, Promise, horizon};
use crate::{Role, Write, object::items};

pub(super) struct Pause {
    since: Duration,
    author: Arc<str>,
    /// The operations that were in flight then, as the journal has them.
    operations: Vec<Value>,
    /// Whether it stops growth too, and when it ends, in Unix milliseconds.
    terms: (bool, Option<i64>),
    /// Whether the operator was told that it holds, and has not asked for its end.
    pub is_promised: bool,
    /// Whether the journal that told of it was lost, and no later one has told of it again.
    pub is_unrecorded: bool,
}

impl Judge {
    pub(super) fn note_pause(&mut self, write: &Write, journal: &Value) {
        let known = self.pause.take();
        if journal["paused"] != true {
            let is_lost = |x: &Pause| x.is_unrecorded || write.author.role != Role::Autoscaler;
            let kept = known.filter(|pause| pause.is_promised && is_lost(pause));
            self.pause = kept.map(|pause| Pause {
                is_unrecorded: true,
                ..pause
            });
            return;
        }
        let terms = (
            journal["pause"]["removalsOnly"] != true,
            journal["pause"]["untilUnixMs"].as_i64(),
        );
        let pause = known.filter(|x| x.terms == terms).unwrap_or_else(|| Pause {
            terms,
            since: write.at,
            author: Arc::clone(&write.author.name),
            operations: items(&journal["operations"]).to_vec(),
            is_promised: false,
            is_unrecorded: false,
        });
        self.pause = Some(Pause {
            is_unrecorded: false,
            ..pause
        });
    }

    pub(super) fn pause_in_force(&self) -> Option<&Pause> {
        let now = self.clock.now().as_millisecond();
        (self.pause.as_ref()).filter(|pause| pause.terms.1.is_none_or(|end| now < end))
    }

    pub(super) fn check_pause(&mut self, write: &Write) {
        // A deposed leader may not have heard of it.
        let is_known =
            |pause: &&Pause| write.author.role == Role::Autoscaler && pause.since <= horizon(write);
        let Some(pause) = self.pause_in_force().filter(is_known) else {
            return;
        };
        let Some(work) = self
            .work_in(write)
            .filter(|x| pause.terms.0 || !x.is_growth)
        else {
            return;
        };
        if !pause.operations.iter().any(|x| work.is_part_of(x)) {
            let (promise, which) = match pause.is_unrecorded {
                true => (Promise::DataStays, ", whose journal was lost"),
                false => (Promise::Rest, ""),
            };
            self.report(promise, format!("{work} during a pause{which}"));
        }
    }

    pub(super) fn check_eviction_in_pause(&mut self, eviction: &Write) {
        let (pod, author) = (&eviction.object, &eviction.author);
        let is_known = |pause: &Pause| match pause.author == author.name {
            true => pause.since + PIPELINE <= author.sent_at,
            false => pause.since <= horizon(eviction),
        };
        if !pod.is_node_agent() && self.pause_in_force().is_some_and(is_known) {
            let message = format!("pod {} was evicted during a pause", pod.name());
            self.report(Promise::WorkloadsStayUp, message);
        }
    }
}
