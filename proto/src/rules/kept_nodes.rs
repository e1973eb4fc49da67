//! Dead nodes that stay for what is on them. They cost money and serve nobody, so a person must decide.

use super::{Budgets, MachineState, Veto};
use super::{is_dead, machine_state, machine_veto, pods_to_evict, price_of_machine};
use crate::contract::v1::{Machine, Problem};
use crate::snapshot::Cluster;

pub fn kept_dead_nodes(cluster: &Cluster, now: i64) -> impl Iterator<Item = Problem> {
    cluster.machines().values().filter_map(move |machine| {
        let is_silent = is_dead(cluster, machine, now)
            || machine_state(cluster, machine, now) == MachineState::Lost;
        if !is_silent || machine.failed || machine.deleting {
            return None;
        }
        cluster.group_of(machine)?.bounds?;
        let veto = check(cluster, machine, now).err()?;
        let cost = price_of_machine(cluster, machine).map(|x| format!(" and costs {x} an hour"));
        Some(Problem {
            id: format!("Node/{}", machine.node),
            message: format!(
                "it is dead{}, but stays, since {}. {}",
                cost.unwrap_or_default(),
                veto.message,
                veto.remedy
            ),
            ..Problem::default()
        })
    })
}

fn check(cluster: &Cluster, machine: &Machine, now: i64) -> Result<(), Veto> {
    machine_veto(cluster, machine, cluster.node_of(machine), now)?;
    Budgets::new(cluster, &[]).check(&pods_to_evict(cluster, &machine.node, now)?)
}
