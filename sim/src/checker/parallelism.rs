//! How many removals and drains one process has under way at once.
//!
//! A taint can outlast its removal, so a removal counts only from the closing of its node until
//! the last write that shows it going on.

use std::{sync::Arc, time::Duration};

use super::{Judge, Promise};
use crate::{Object, Role, Write};

/// When a request was sent, and its place among those that were sent at once.
type Moment = (Duration, u64);

/// One removal of a working node.
pub(super) struct Spell {
    author: Arc<str>,
    node: String,
    start: Moment,
    /// A replacement closes all its nodes at once, so the drain of each begins with its first eviction.
    drains_from: Option<Moment>,
    /// Its last eviction.
    drains_until: Option<Moment>,
    /// Its last eviction or mark.
    lasts_until: Option<Moment>,
}

impl Judge {
    pub(super) fn check_parallelism(&mut self, write: &Write) {
        let (object, author) = (&write.object, &write.author.name);
        if write.author.role != Role::Autoscaler {
            return;
        }
        let now = (write.author.sent_at, write.version);
        if write.closes_a_node() {
            self.spells.extend(object.is_ready().then(|| {
                Spell {
                    author: Arc::clone(author),
                    node: object.name().into(),
                    start: (write.at, write.version),
                    drains_from: Some((write.at, write.version))
                        .filter(|_| self.replacements.naming(object.name()).is_none()),
                    drains_until: None,
                    lasts_until: None,
                }
            }));
            return;
        }
        let drains = write.is_eviction && !object.is_node_agent();
        let is_set = |key: &&str| {
            let before = write.before.as_ref().and_then(|x| x.annotation(key));
            object
                .annotation(key)
                .is_some_and(|value| Some(value) != before)
        };
        let marks = self.flavor.is_machine(&write.kind)
            && self.flavor.of(object).marks().iter().any(is_set);
        let is_working = |node: &&str| self.objects.node(node).is_some_and(Object::is_ready);
        let node = object
            .node_name()
            .filter(|_| drains || marks)
            .filter(is_working);
        let is_it = |spell: &&mut Spell| Some(spell.node.as_str()) == node;
        let Some(spell) = self
            .spells
            .iter_mut()
            .rfind(is_it)
            .filter(|x| x.author == *author)
        else {
            return;
        };
        spell.lasts_until = spell.lasts_until.max(Some(now));
        if drains {
            spell.drains_from.get_or_insert(now);
            spell.drains_until = spell.drains_until.max(Some(now));
        }
        let (start, rules) = (spell.start, &self.rules);
        let promise = match spell.drains_from == Some(start) {
            true => Promise::Bounds,
            false => Promise::WorkloadsStayUp,
        };
        let removals = self.most_at_once(author, start, |x| Some((x.start, x.lasts_until?)));
        let drains = self.most_at_once(author, start, |x| x.drains_from.zip(x.drains_until));
        let counts = [
            (
                Promise::Bounds,
                "removals",
                removals,
                rules.max_parallel_removals,
            ),
            (promise, "drains", drains, rules.max_parallel_drains),
        ];
        if let Some((promise, what, count, most)) =
            counts.into_iter().find(|(.., count, most)| count > most)
        {
            self.report(
                promise,
                format!("{count} {what} ran at once; the limit is {most}"),
            );
        }
    }

    /// Drops the removals that are over, and that none which may go on ran beside.
    pub(super) fn forget_spells(&mut self) {
        let may_go_on = |x: &&Spell| self.objects.node(&x.node).is_some();
        let earliest = self.spells.iter().find(may_go_on).map(|x| x.start);
        self.spells.retain(|x| {
            earliest.is_some_and(|earliest| x.lasts_until.unwrap_or(x.start) >= earliest)
        });
    }

    fn most_at_once(
        &self,
        author: &str,
        since: Moment,
        span: fn(&Spell) -> Option<(Moment, Moment)>,
    ) -> usize {
        let own = self.spells.iter().filter(|x| *x.author == *author);
        let spans = Vec::from_iter(own.filter_map(span).filter(|(_, end)| *end >= since));
        let running_at = |time| {
            spans
                .iter()
                .filter(|(start, end)| (start..=end).contains(&&time))
                .count()
        };
        let counts = spans.iter().map(|(start, _)| running_at(since.max(*start)));
        counts.max().unwrap_or(0)
    }
}
