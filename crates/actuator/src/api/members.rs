//! A group's Machines as the API server has them now, counted as its controllers count them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use plimsoll_proto::rules::{REVISION_ANNOTATIONS, SetFacts, reported_error, shrinking_set};
use plimsoll_proto::v1::{Group, Machine, MachineApi};
use serde::Deserialize;

use super::live::Live;
use super::{Api, Fault, Object};

#[derive(Default)]
pub(crate) struct Members {
    pub machines: Vec<Machine>,
    /// Whether they belong to more than one MachineSet, among which the mark does not choose.
    pub rolling_out: bool,
    /// Whether each MachineSet of a MachineDeployment has acted on its size, and has no surplus.
    pub sets_are_at_rest: bool,
}

impl Members {
    pub(crate) fn alive(&self) -> i32 {
        self.machines
            .iter()
            .filter(|machine| !machine.deleting)
            .count() as i32
    }

    pub(crate) fn find(&self, machine: &Machine) -> Option<&Machine> {
        self.machines.iter().find(|live| live.uid == machine.uid)
    }
}

impl Api {
    /// Sets are read before Machines: what a set did before it reported then shows in the list.
    pub(crate) async fn members(&self, group: &Group) -> Result<Members, Fault> {
        let api = group.api.clone().unwrap_or_default();
        let mut sets = Vec::new();
        if api.rolls_out {
            // A rollout makes sets that the snapshot does not know yet.
            let all = self.machine_sets(group);
            sets = self.retry(|| all.list(ListParams::default())).await?;
            sets.retain(|set| set.controller().is_some_and(|(_, uid)| uid == group.uid));
        }
        // The selector may match other groups' Machines too.
        let machines = self.machines(group);
        let selected =
            || machines.list_without_specs(ListParams::default().labels(&group.machine_selector));
        let listed = self.retry(selected).await?;
        Ok(match api.rolls_out {
            true => of_deployment(&api, &sets, &listed),
            false => of_set_or_pool(&api, group, &listed),
        })
    }
}

fn of_set_or_pool(api: &MachineApi, group: &Group, listed: &[Object]) -> Members {
    let owners = &group.machine_owner_uids;
    // A set adopts a Machine that has no controller.
    let is_ours = |machine: &&Object| {
        let owner = machine.controller();
        owners.is_empty() || owner.is_none_or(|(_, uid)| owners.iter().any(|x| x == uid))
    };
    let ours = listed.iter().filter(is_ours);
    Members {
        machines: ours.map(|object| machine(api, object)).collect(),
        rolling_out: false,
        sets_are_at_rest: true,
    }
}

fn of_deployment(api: &MachineApi, sets: &[Object], listed: &[Object]) -> Members {
    let shrinking = shrinking_set(&Vec::from_iter(sets.iter().map(facts)));
    let (mut machines, mut occupied, mut sets_are_at_rest) = (Vec::new(), 0, true);
    for (index, set) in sets.iter().enumerate() {
        let selector = LabelSelector::deserialize(&set.data["spec"]["selector"]).ok();
        let selector = selector.and_then(|x| Selector::try_from(x).ok());
        let is_counted = |machine: &&Object| {
            machine
                .controller()
                .is_some_and(|(_, uid)| uid == set.uid())
                && selector
                    .as_ref()
                    .is_none_or(|x| x.matches(kube::ResourceExt::labels(*machine)))
        };
        let own: Vec<&Object> = listed.iter().filter(is_counted).collect();
        let alive = Some(own.iter().filter(|x| !x.is_deleting()).count() as i32);
        occupied += usize::from(alive > Some(0));
        sets_are_at_rest &= set.is_deleting() || (!set.is_unobserved() && alive <= set.replicas());
        machines.extend(own.into_iter().map(|object| Machine {
            in_shrinking_set: shrinking == Some(index) && alive == set.replicas(),
            ..machine(api, object)
        }));
    }
    Members {
        machines,
        rolling_out: occupied > 1,
        sets_are_at_rest,
    }
}

fn facts(set: &Object) -> SetFacts<'_> {
    let revision = REVISION_ANNOTATIONS.iter().find_map(|x| set.annotation(x));
    let created = set.metadata.creation_timestamp.as_ref();
    SetFacts {
        name: set.metadata.name.as_deref().unwrap_or_default(),
        created_unix_ms: created.map_or(0, |time| time.0.as_millisecond()),
        revision: revision.and_then(|text| text.parse().ok()),
        replicas: set.replicas().unwrap_or(0),
    }
}

fn machine(api: &MachineApi, object: &Object) -> Machine {
    let failed = object.text("/status/phase") == "Failed";
    let has_error = reported_error(&object.data, &api.failure_pointers).is_some();
    let unhealthy = api
        .health_conditions
        .iter()
        .any(|kind| object.condition(kind) == Some("False"));
    Machine {
        id: object.id(),
        uid: object.uid().into(),
        node: object.text("/status/nodeRef/name").into(),
        deleting: object.is_deleting(),
        failed,
        broken: failed || has_error || unhealthy,
        mark: api.mark(|key| object.annotation(key)).into(),
        ..Machine::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_error_but_null_makes_a_machine_broken() {
        let api = MachineApi {
            failure_pointers: vec!["/status/errorMessage".into()],
            ..MachineApi::default()
        };
        for (status, broken) in [
            (json!({}), false),
            (json!({"errorMessage": null}), false),
            (json!({"errorMessage": ""}), true),
            (json!({"errorMessage": "no quota"}), true),
        ] {
            let object = serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap();
            assert_eq!(machine(&api, &object).broken, broken, "{status}");
        }
    }
}
