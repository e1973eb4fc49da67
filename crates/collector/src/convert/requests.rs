//! What a pod takes of its node, as kube-scheduler computes it.

use std::collections::BTreeMap;

use plimsoll_proto::v1::HostPort;

use super::pod_spec::{Container, PodSpec, PodStatus, Port, Requirements};
use super::{Resources, amounts};

impl Container {
    /// Of an init container: whether it keeps running beside the others.
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    /// A limit without a request is the request. The API server fills that in, but not in a template.
    fn declared(&self) -> Resources {
        let mut requests = self.resources.requests.clone();
        for (name, limit) in &self.resources.limits {
            if !requests.contains_key(name) {
                requests.insert(name.clone(), *limit);
            }
        }
        requests
    }

    /// During an in-place resize, a container holds the larger of its old and its new size.
    fn held(&self, status: &PodStatus) -> Resources {
        let mut statuses = status
            .container_statuses
            .iter()
            .chain(&status.init_container_statuses);
        let own = statuses.find(|own| own.name == self.name);
        match own.and_then(|own| Some((own, own.resources.as_ref()?))) {
            Some((own, actual)) => held(self.declared(), actual, &own.allocated_resources, status),
            None => self.declared(),
        }
    }
}

/// The largest of what is wanted, in force and allocated. A resize that cannot happen wants nothing.
fn held(
    mut wanted: Resources,
    actual: &Requirements,
    allocated: &Resources,
    status: &PodStatus,
) -> Resources {
    if status
        .conditions
        .has_reason("PodResizePending", "Infeasible")
    {
        wanted.clear();
    }
    raise(&mut wanted, &actual.requests);
    raise(&mut wanted, allocated);
    wanted
}

pub(crate) fn effective(spec: &PodSpec, status: &PodStatus) -> BTreeMap<String, i64> {
    let (mut total, mut sidecars, mut init_peak) =
        (Resources::new(), Resources::new(), Resources::new());
    for container in &spec.containers {
        add(&mut total, container.held(status));
    }
    for container in &spec.init_containers {
        if container.is_sidecar() {
            add(&mut sidecars, container.held(status));
        } else {
            let mut during = container.declared();
            add(&mut during, sidecars.clone());
            raise(&mut init_peak, &during);
        }
    }
    add(&mut total, sidecars);
    raise(&mut total, &init_peak);

    let is_huge = |name: &str| name.starts_with("hugepages-");
    let is_pod_level =
        |(name, _): &(&String, _)| *name == "cpu" || *name == "memory" || is_huge(name);
    for (name, limit) in spec.resources.limits.iter().filter(is_pod_level) {
        if is_huge(name) || !total.contains_key(name) {
            total.insert(name.clone(), *limit);
        }
    }
    let wanted = &spec.resources.requests;
    let resized = (status.resources.as_ref().filter(|_| !wanted.is_empty()))
        .map(|actual| held(wanted.clone(), actual, &status.allocated_resources, status));
    for (name, request) in wanted.iter().filter(is_pod_level) {
        let resized = resized.as_ref().and_then(|held| held.get(name));
        total.insert(name.clone(), *resized.unwrap_or(request));
    }
    add(&mut total, spec.overhead.clone());
    let mut total = amounts(total);
    total.retain(|_, amount| *amount > 0);
    total
}

/// The pod's own limit, or else the most that its containers' limits allow at one time.
pub(crate) fn limit(spec: &PodSpec, resource: &str) -> i64 {
    let limit = |x: &Requirements| x.limits.get(resource).map(|x| x.amount(resource).max(0));
    let of = |container: &Container| limit(&container.resources).unwrap_or(0);
    let (sidecars, inits): (Vec<_>, Vec<_>) =
        spec.init_containers.iter().partition(|x| x.is_sidecar());
    let lasting = spec.containers.iter().chain(sidecars).map(of);
    let together = lasting.fold(0, i64::saturating_add);
    limit(&spec.resources).unwrap_or(inits.into_iter().map(of).fold(together, i64::max))
}

fn add(total: &mut Resources, more: Resources) {
    for (name, quantity) in more {
        let sum = total.entry(name).or_default();
        *sum = sum.saturating_add(quantity);
    }
}

fn raise(most: &mut Resources, other: &Resources) {
    for (name, quantity) in other {
        if most.get(name).is_none_or(|known| known < quantity) {
            most.insert(name.clone(), *quantity);
        }
    }
}

pub(crate) fn host_ports(spec: &PodSpec) -> Vec<HostPort> {
    let sidecars = spec
        .init_containers
        .iter()
        .filter(|container| container.is_sidecar());
    let taken = |port: &Port| {
        let number = if port.host_port == 0 && spec.host_network {
            port.container_port
        } else {
            port.host_port
        };
        (number > 0).then(|| HostPort {
            port: number,
            protocol: port
                .protocol
                .clone()
                .filter(|name| !name.is_empty())
                .unwrap_or("TCP".into()),
            ip: if port.host_ip == "0.0.0.0" {
                String::new()
            } else {
                port.host_ip.clone()
            },
        })
    };
    sidecars
        .chain(&spec.containers)
        .flat_map(|container| &container.ports)
        .filter_map(taken)
        .collect()
}
