//! How the ledger words a refusal.

use crate::contract::keys::CAPACITY_PREFIX;
use crate::contract::v1::{Group, Reason, ReasonCode};
use crate::contract::words;

pub fn at_bound(group: &Group, code: ReasonCode, size: i32, bound: i32) -> Reason {
    let (name, key, remedy, past) = match code {
        ReasonCode::GroupAtMax => ("maximum", "max", "Raise", (size > bound).then_some("above")),
        _ => ("minimum", "min", "Lower", (size < bound).then_some("below")),
    };
    let (group_name, replicas) = (&group.name, group.replicas);
    let message = if code == ReasonCode::GroupAtMin && replicas > bound {
        format!(
            "{group_name} has {replicas} replicas, and will be at its minimum of {bound} once the nodes that go first are gone"
        )
    } else {
        format!(
            "{group_name} is {} its {name} of {bound}",
            past.unwrap_or("at")
        )
    };
    Reason::new(code, message)
        .with_remedy(format!("{remedy} the {name} of {}.", group.name))
        .with_name("group", &group.id)
        .with_number(key, bound)
}

/// The setting behind a limit, and the suffix that tells its numbers' unit.
fn setting(resource: &str) -> (&'static str, &'static str) {
    match resource {
        "nodes" => ("maxNodesTotal (--max-nodes-total)", ""),
        "cpu" => ("resourceLimits.cores (--cores-total)", "_millis"),
        "memory" => ("resourceLimits.memory (--memory-total)", "_bytes"),
        _ => ("resourceLimits.gpus (--gpu-total)", ""),
    }
}

pub fn limit_reached(group: &Group, resource: &str, max: i64, promised: i64) -> Reason {
    let (setting, unit) = setting(resource);
    let (most, used) = (
        words::amount(resource, max),
        words::amount(resource, promised),
    );
    let reason = if resource == "nodes" {
        let nodes = if max == 1 { "node" } else { "nodes" };
        let message = format!("the cluster's limit of {most} {nodes} is reached ({used} promised)");
        Reason::new(ReasonCode::NodeLimit, message)
    } else {
        let name = &group.name;
        let message = format!(
            "another {name} node would pass the cluster's {resource} limit of {most} ({used} promised)"
        );
        Reason::new(ReasonCode::ResourceLimit, message)
    };
    reason
        .with_remedy(format!("Raise {setting}."))
        .with_name("resource", resource)
        .with_number(&format!("max{unit}"), max)
        .with_number(&format!("promised{unit}"), promised)
}

pub fn below_minimum(resource: &str, min: i64, left: i64) -> Reason {
    let (setting, unit) = setting(resource);
    let message = format!(
        "without it the cluster's {resource} would be {}, below the minimum of {}",
        words::amount(resource, left),
        words::amount(resource, min)
    );
    Reason::new(ReasonCode::ResourceMinimum, message)
        .with_remedy(format!("Lower the minimum in {setting}."))
        .with_name("resource", resource)
        .with_number(&format!("min{unit}"), min)
}

pub fn unknown_size(group: &Group, resource: &str) -> Reason {
    let (lack, [one, other]) = match resource.starts_with("gpu/") {
        true => (
            "no node with GPUs and declares none",
            ["gpu-count", "gpu-type"],
        ),
        false => ("no node and declares no size", ["cpu", "memory"]),
    };
    let message = format!(
        "{} has {lack}, so the {resource} limit cannot be checked",
        group.name
    );
    Reason::new(ReasonCode::NoTemplate, message)
        .with_remedy(format!(
            "Give it the annotations {CAPACITY_PREFIX}/{one} and {CAPACITY_PREFIX}/{other}."
        ))
        .with_name("group", &group.id)
}

pub fn unmeasured(group: &Group, resource: &str) -> Reason {
    let name = &group.name;
    let message = format!(
        "a node of unknown size is on its way in {name}, so the {resource} limit cannot be checked"
    );
    let remedy = format!(
        "It ends when that node joins. To avoid the wait, give {name} the annotations \
         {CAPACITY_PREFIX}/cpu and {CAPACITY_PREFIX}/memory."
    );
    Reason::new(ReasonCode::ResourceLimit, message)
        .with_remedy(remedy)
        .with_name("resource", resource)
}
