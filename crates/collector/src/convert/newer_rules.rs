//! What newer Kubernetes versions add to the rules for placing a pod.

use plimsoll_proto::words::brief;

use super::pod_spec::PodSpec;

/// A field that says where the pod may run, and whose meaning is not known. A newer server may have added it.
pub(crate) fn unknown_rule(spec: &PodSpec) -> Option<String> {
    let (all, near, apart) = (
        &spec.affinity,
        &spec.affinity.pod_affinity,
        &spec.affinity.pod_anti_affinity,
    );
    let terms = near
        .required
        .iter()
        .chain(&apart.required)
        .map(|x| &x.unknown);
    let affinity = [
        &all.unknown,
        &all.node_affinity.unknown,
        &near.unknown,
        &apart.unknown,
    ];
    let spread = (spec.topology_spread_constraints.iter()).filter(|x| !x.is_preference());
    let mut fields = (affinity.into_iter().chain(terms).map(|x| ("affinity", x)))
        .chain(spread.map(|x| ("topologySpreadConstraints", &x.unknown)))
        .chain(
            spec.resource_claims
                .iter()
                .map(|x| ("resourceClaims", &x.unknown)),
        );
    match fields.find(|(_, name)| !name.is_empty()) {
        Some((parent, name)) => Some(format!("the field {} in spec.{parent}", brief(name, 80))),
        // The group's own object may hold its pods to a rack or a zone.
        None if spec.scheduling_group.is_some() => Some("the field spec.schedulingGroup".into()),
        None => spec
            .workload_ref
            .map(|_| "the field spec.workloadRef".into()),
    }
}

/// What a node must declare, or the scheduler keeps the pod away.
pub(crate) fn features(spec: &PodSpec) -> Vec<String> {
    let containers = spec.containers.iter().chain(&spec.init_containers);
    let mut rules = containers.flat_map(|x| &x.restart_policy_rules);
    let needs = [
        (
            "RestartAllContainersOnContainerExits",
            rules.any(|x| x.action == "RestartAllContainers"),
        ),
        (
            "UserNamespacesHostNetworkSupport",
            spec.host_network && spec.host_users == Some(false),
        ),
    ];
    let needed = needs.into_iter().filter(|(_, is_needed)| *is_needed);
    needed.map(|(name, _)| name.into()).collect()
}
