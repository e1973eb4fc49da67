//! Whether a decrement would take the emptied machines, and no others.

use plimsoll_proto::rules::rival_veto;
use plimsoll_proto::v1::{DeleteMark, Group, Machine};

use crate::api::Members;

pub(super) enum Objection {
    /// The removal no longer applies.
    Lasting(String),
    /// The group may be ready for it soon.
    Passing(String),
}

/// The first of the `planned` machines that a decrement by their number would not be sure to take.
/// Those that a person has marked must come first.
pub(super) fn first_objection(
    group: &Group,
    replicas: i32,
    members: &Members,
    planned: &[Machine],
) -> Option<(usize, Objection)> {
    let (api, name) = (group.api.clone().unwrap_or_default(), &group.name);
    let staying = || (members.machines.iter()).filter(|x| planned.iter().all(|y| y.uid != x.uid));
    let lasting = |why: String| Some(Objection::Lasting(why));
    let passing = |why: String| Some(Objection::Passing(why));
    let object = |index: usize, machine: &Machine| {
        let Some(live) = members.find(machine).filter(|live| !live.deleting) else {
            return lasting(
                "someone else has deleted the machine, or taken it out of its group".into(),
            );
        };
        if machine.node.is_empty() && !live.node.is_empty() {
            return lasting("the machine has joined after all".into());
        }
        if (members.rolling_out || !group.cannot_shrink.is_empty()) && !live.in_shrinking_set {
            return lasting(format!("{name} cannot shrink now"));
        }
        // Those that a person has marked are all emptied, and the controller chooses among them.
        let before = match machine.mark() {
            DeleteMark::Person => 0,
            _ => index as i64,
        };
        if (group.bounds).is_none_or(|x| i64::from(replicas) - before <= i64::from(x.min)) {
            return lasting(format!("the bounds of {name} no longer allow it"));
        }
        // With too many Machines, the controller takes more than ours. With too few, or on Cluster
        // API with one deleting in a replica's place, it takes none.
        let alive = members.alive();
        if alive != replicas {
            return passing(format!(
                "{name} has {alive} machines for {replicas} replicas"
            ));
        }
        if !members.sets_are_at_rest {
            return passing(format!("the MachineSets of {name} have not caught up"));
        }
        // Our own mark does not say whether a person's was there first.
        let victim = Machine {
            mark: machine.mark,
            ..live.clone()
        };
        passing(rival_veto(&api, &victim, staying()).err()?.message)
    };
    let mut planned = planned.iter().enumerate();
    planned.find_map(|(index, machine)| Some((index, object(index, machine)?)))
}
