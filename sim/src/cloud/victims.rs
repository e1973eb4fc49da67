//! Which Machines a MachineSet deletes when it has too many.

use std::cmp::Ordering;

use crate::{Flavor, Object, View};

/// The set's Machines that hold a replica, the first to go first.
///
/// The real controllers break ties arbitrarily. Here they are broken in the way that is worst
/// for an autoscaler: an unmarked Machine before a marked one, and a busy one before an idle one.
pub fn in_order<'a>(
    view: View<'_>,
    set: &Object,
    machines: impl Iterator<Item = &'a Object>,
) -> Vec<&'a Object> {
    let (flavor, policy) = (view.flavor.of(set), policy(set));
    let counted = machines.filter(|machine| machine.is_counted_by(set) && flavor.counts(machine));
    let mut ranked: Vec<_> = counted
        .map(|machine| {
            let harm = (!flavor.is_marked(machine), view.workload_on(machine).len());
            (tier(flavor, policy, machine), harm, machine)
        })
        .collect();
    ranked.sort_by(|(a_tier, a_harm, a), (b_tier, b_harm, b)| {
        let by_age = match (a_tier, policy) {
            (0, "Oldest") => a.created().cmp(b.created()),
            (0, "Newest") => b.created().cmp(a.created()),
            _ => Ordering::Equal,
        };
        b_tier.cmp(a_tier).then(by_age).then(b_harm.cmp(a_harm))
    });
    ranked.into_iter().map(|(.., machine)| machine).collect()
}

/// A group's victim policy, wherever its API keeps it.
pub fn policy(group: &Object) -> &str {
    let spec = &group["spec"];
    let places = [
        &spec["deletePolicy"],
        &spec["deletion"]["order"],
        &spec["strategy"]["rollingUpdate"]["deletePolicy"],
    ];
    places
        .into_iter()
        .find_map(|policy| policy.as_str())
        .unwrap_or("Random")
}

/// A higher tier goes first. The policy orders tier 0.
fn tier(flavor: Flavor, policy: &str, machine: &Object) -> u8 {
    let (marked, joined) = (flavor.is_marked(machine), machine.node_name().is_some());
    if flavor.is_cluster_api() {
        let is_false = |name| {
            machine
                .condition(name)
                .is_some_and(|condition| condition["status"] == "False")
        };
        let broken = is_false("NodeHealthy")
            || is_false("HealthCheckSucceeded")
            || machine.phase() == "Failed";
        return match () {
            () if machine.is_deleting() => 3,
            () if marked => 2,
            () => u8::from(broken || !joined),
        };
    }
    // As in machine-api-operator, pkg/controller/machineset/delete_policy.go, an empty text counts.
    let broken = ["errorReason", "errorMessage"]
        .iter()
        .any(|field| !machine["status"][field].is_null());
    if marked || broken {
        2
    } else {
        u8::from(!joined && policy == "Random")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Objects, object::merged};

    fn order(flavor: Flavor, policy: &str) -> String {
        let set = Object::from(
            json!({"kind": "MachineSet", "metadata": {"name": "a"}, "spec": {"deletePolicy": policy}}),
        );
        let machine = |name: &str, year: u32, patch: Value| {
            let metadata = json!({"name": name, "creationTimestamp": year.to_string(), "ownerReferences": set.as_owner()});
            Object::from(merged(
                json!({"metadata": metadata, "status": {"nodeRef": {"name": name}}}),
                &patch,
            ))
        };
        let machines = [
            machine("old", 2001, json!({})),
            machine(
                "marked",
                2002,
                json!({"metadata": {"annotations": {flavor.marks()[0]: "yes"}}}),
            ),
            machine(
                "failed",
                2003,
                json!({"status": {"phase": "Failed", "errorMessage": "gone"}}),
            ),
            machine(
                "deleting",
                2004,
                json!({"metadata": {"deletionTimestamp": "2009"}}),
            ),
            machine("booting", 2005, json!({"status": null})),
        ];
        let order = in_order(
            View {
                flavor,
                objects: &Objects::default(),
            },
            &set,
            machines.iter(),
        );
        order
            .iter()
            .map(|machine| machine.name())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn a_mark_is_only_a_preference() {
        assert_eq!(
            order(Flavor::MachineApi, "Random"),
            "failed marked booting old"
        );
        assert_eq!(
            order(Flavor::MachineApi, "Oldest"),
            "failed marked old booting"
        );
        assert_eq!(
            order(Flavor::ClusterApiV1Beta1, "Oldest"),
            "deleting marked failed booting old"
        );
    }
}
