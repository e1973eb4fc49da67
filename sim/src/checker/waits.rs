//! Which Machines have kept their group waiting for a node for too long.

use std::{collections::BTreeMap, time::Duration};

use super::Judge;
use crate::{Object, Role, Write};

/// A Machine that is made this soon after another has gone is taken for its replacement.
const REPLACEMENT_TIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct WaitLog {
    /// By UID: when the first Machine of a replacement's line was created.
    inherited: BTreeMap<String, String>,
    /// Machines that were deleted before they served: the group, the start of the wait, and the time.
    lost: Vec<(String, String, Duration)>,
}

impl Judge {
    pub(super) fn note_waits(&mut self, write: &Write) {
        let (view, machine) = (self.view(), &write.object);
        if !self.flavor.is_machine(&write.kind) {
            return;
        }
        let Some(group) = view.group_of(machine).map(|x| x.name().to_owned()) else {
            return;
        };
        let has_served = view.node_of(machine).is_some_and(Object::is_ready);
        (self.waits.lost).retain(|(.., at)| write.at - *at <= REPLACEMENT_TIME);
        if write.before.is_none() {
            let lost = self.waits.lost.iter().filter(|(of, ..)| *of == group);
            let since = lost.map(|(_, since, _)| since.clone()).min();
            (self.waits.inherited).extend(since.map(|since| (machine.uid().into(), since)));
        } else if write.starts_deletion() && !has_served && write.author.role == Role::Person {
            let since = self.awaited_since(machine).to_owned();
            self.waits.lost.push((group, since, write.at));
        }
    }

    fn awaited_since<'a>(&'a self, machine: &'a Object) -> &'a str {
        (self.waits.inherited.get(machine.uid())).map_or(machine.created(), String::as_str)
    }

    /// Whether it has had no node yet, and may still get one in time.
    pub(super) fn is_booting(&self, machine: &Object) -> bool {
        let time = self.rules.provision_time_of(self.view(), machine);
        machine.node_name().is_none()
            && machine.phase() != "Failed"
            && !self.is_older(&self.awaited_since(machine).into(), time)
    }
}
