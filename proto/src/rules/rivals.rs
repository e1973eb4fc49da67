//! A delete mark is only a preference. These are the Machines that the controller might take first.

use serde_json::Value;

use super::Veto;
use crate::contract::v1::{DeleteMark, Machine, MachineApi, Reason, ReasonCode};
use crate::contract::words::short_name;

/// What a Machine has at the first of its API's failure pointers. Anything but null makes it broken,
/// even an empty text: see `pkg/controller/machineset/delete_policy.go` of machine-api-operator.
pub fn reported_error<'a>(machine: &'a Value, pointers: &[impl AsRef<str>]) -> Option<&'a Value> {
    let mut values = pointers.iter().filter_map(|x| machine.pointer(x.as_ref()));
    values.find(|value| !value.is_null())
}

/// Checks that a decrement would take `victim`, given the group's Machines that are to stay.
pub fn rival_veto<'a>(
    api: &MachineApi,
    victim: &Machine,
    staying: impl IntoIterator<Item = &'a Machine>,
) -> Result<(), Veto> {
    let runs_nothing = |machine: &Machine| machine.failed || machine.node.is_empty();
    for other in staying {
        if other.deleting || other.id == victim.id {
            continue;
        }
        // Two such Machines would otherwise block each other for ever, and no pod is at stake.
        let harmless = (runs_nothing(victim) && runs_nothing(other))
            || (other.failed && victim.mark() == DeleteMark::Person);
        let (why, remedy) = match other.mark() {
            _ if harmless => continue,
            DeleteMark::Person => (
                "has a person's delete mark",
                "Remove that mark, or let that machine go.",
            ),
            DeleteMark::Plimsoll | DeleteMark::ClusterAutoscaler => (
                "has a leftover delete mark",
                "It ends when the mark has been swept.",
            ),
            DeleteMark::Unspecified if other.broken && api.broken_rivals_mark => {
                ("is broken", "It ends when that machine recovers or goes.")
            }
            DeleteMark::Unspecified if other.node.is_empty() && api.booting_rivals_mark => (
                "has no node yet",
                "It ends when that machine joins or goes.",
            ),
            DeleteMark::Unspecified => continue,
        };
        let name = short_name(&other.id);
        let message = format!("machine {name} {why}, so the controller might remove it instead");
        let reason = Reason::new(ReasonCode::RivalMachine, message).with_remedy(remedy);
        return Err(reason.with_name("machine", &other.id).into());
    }
    Ok(())
}
