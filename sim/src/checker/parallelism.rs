//! How many removals and drains one process has under way at once.
//!
//! A taint can outlast its removal, so a removal counts only from the closing of its node until
//! the last write that shows it going on.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{Judge, Promise};
use crate::{Kind, Object, Role, Write, view::REMOVAL_TAINT};

/// One removal of a working node.
pub(super) struct Spell {
    author: Arc<str>,
    node: String,
    /// The removals of one replacement evict one pod at a time, and are one drain.
    replacement: Option<String>,
    start: Duration,
    /// Its last eviction.
    drains_until: Option<Duration>,
    /// Its last eviction or mark.
    lasts_until: Option<Duration>,
}

impl Judge {
    pub(super) fn check_parallelism(&mut self, write: &Write) {
        let (object, author) = (&write.object, &write.author.name);
        if write.author.role != Role::Autoscaler {
            return;
        }
        let was_closed = write
            .before
            .as_ref()
            .is_some_and(|x| x.has_taint(REMOVAL_TAINT));
        if write.kind == Kind::NODE && object.has_taint(REMOVAL_TAINT) && !was_closed {
            self.spells.extend(object.is_ready().then(|| Spell {
                author: Arc::clone(author),
                node: object.name().into(),
                replacement: self.replacements.draining(object.name()),
                start: write.at,
                drains_until: None,
                lasts_until: None,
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
        let is_working = |node: &&str| {
            self.objects
                .get(&Kind::NODE, "", node)
                .is_some_and(Object::is_ready)
        };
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
        spell.lasts_until = Some(write.at);
        spell.drains_until = spell.drains_until.max(drains.then_some(write.at));
        let (start, rules) = (spell.start, &self.rules);
        let removals = self.most_at_once(author, start, |spell| spell.lasts_until, |_| None);
        let drains = self.most_at_once(
            author,
            start,
            |spell| spell.drains_until,
            |x| x.replacement.as_ref(),
        );
        let counts = [
            ("removals", removals, rules.max_parallel_removals),
            ("drains", drains, rules.max_parallel_drains),
        ];
        if let Some((what, count, most)) = counts.into_iter().find(|(_, count, most)| count > most)
        {
            self.report(
                Promise::Bounds,
                format!("{count} {what} ran at once; the limit is {most}"),
            );
        }
    }

    /// Drops the removals that are over, and that none which may go on ran beside.
    pub(super) fn forget_spells(&mut self) {
        let may_go_on = |x: &&Spell| self.objects.node(&x.node).is_some();
        let earliest = self
            .spells
            .iter()
            .find(may_go_on)
            .map_or(Duration::MAX, |x| x.start);
        self.spells
            .retain(|x| x.lasts_until.unwrap_or(x.start) >= earliest);
    }

    fn most_at_once(
        &self,
        author: &str,
        since: Duration,
        end: fn(&Spell) -> Option<Duration>,
        counts_with: fn(&Spell) -> Option<&String>,
    ) -> usize {
        let spells = self
            .spells
            .iter()
            .filter(|x| *x.author == *author && end(x) > Some(since));
        let spells: Vec<&Spell> = spells.collect();
        let running_at = |time| {
            let mut counted = BTreeSet::new();
            spells
                .iter()
                .filter(|x| x.start <= time && end(x) > Some(time))
                .filter(|x| counts_with(x).is_none_or(|id| counted.insert(id)))
                .count()
        };
        spells
            .iter()
            .map(|x| running_at(x.start.max(since)))
            .max()
            .unwrap_or(0)
    }
}
