//! Pod shapes and their parts.

use plimsoll_proto::v1::*;

pub const GI: i64 = 1 << 30;
pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const GPU: &str = "nvidia.com/gpu";

/// A replicated pod of app `web`, with these millicores and 1Gi.
pub fn pod(cpu: i64) -> Shape {
    Shape {
        namespace: "default".into(),
        labels: [("app".into(), "web".into())].into(),
        requests: [("cpu".into(), cpu), ("memory".into(), GI)].into(),
        drain: Some(DrainFacts {
            owner: Owner::Replicated.into(),
            ..DrainFacts::default()
        }),
        ..Shape::default()
    }
}

pub fn one_of(key: &str, values: &[&str]) -> Requirement {
    Requirement {
        key: key.into(),
        operator: Operator::In.into(),
        values: values.iter().map(|value| (*value).into()).collect(),
    }
}

pub fn app(name: &str) -> Option<LabelSelector> {
    Some(LabelSelector {
        requirements: vec![one_of("app", &[name])],
    })
}

pub fn term(name: &str, key: &str) -> PodAffinityTerm {
    PodAffinityTerm {
        selector: app(name),
        namespaces: vec!["default".into()],
        namespace_selector: None,
        topology_key: key.into(),
    }
}

pub fn nodes_with(key: &str, value: &str) -> NodeSelector {
    let labels = vec![one_of(key, &[value])];
    NodeSelector {
        terms: vec![NodeSelectorTerm {
            labels,
            fields: Vec::new(),
        }],
    }
}

pub fn taint(key: &str) -> Taint {
    Taint {
        key: key.into(),
        value: String::new(),
        effect: TaintEffect::NoSchedule.into(),
    }
}

pub fn budget(name: &str, disruptions_allowed: i32) -> Budget {
    Budget {
        id: format!("default/{name}"),
        namespace: "default".into(),
        selector: app(name),
        disruptions_allowed,
        desired_healthy: 1,
        ..Budget::default()
    }
}

pub trait Build: Sized {
    fn with(self, edit: impl FnOnce(&mut Shape)) -> Shape;

    fn app(self, name: &str) -> Shape {
        self.with(|x| drop(x.labels.insert("app".into(), name.into())))
    }

    fn asks(self, resource: &str, amount: i64) -> Shape {
        self.with(|x| x.requests.extend([(resource.into(), amount)]))
    }

    fn selects(self, key: &str, value: &str) -> Shape {
        self.with(|x| drop(x.node_selector.insert(key.into(), value.into())))
    }

    /// Selects nodes with either label, which only a look at each node can tell.
    fn selects_either(self, key: &str, one: &str, other: &str) -> Shape {
        let terms = [one, other]
            .into_iter()
            .flat_map(|value| nodes_with(key, value).terms);
        let terms = terms.collect();
        self.with(|x| x.node_affinity = Some(NodeSelector { terms }))
    }

    fn tolerates(self, key: &str) -> Shape {
        self.with(|x| {
            x.tolerations.push(Toleration {
                key: key.into(),
                ..Toleration::default()
            })
        })
    }

    fn avoids(self, name: &str, key: &str) -> Shape {
        self.with(|x| x.anti_affinity.push(term(name, key)))
    }

    fn follows(self, name: &str, key: &str) -> Shape {
        self.with(|x| x.affinity.push(term(name, key)))
    }

    /// Spreads its own app with a skew of 1.
    fn spreads(self, key: &str) -> Shape {
        self.with(|x| {
            x.spread.push(SpreadConstraint {
                max_skew: 1,
                topology_key: key.into(),
                selector: app(&x.labels["app"]),
                ..SpreadConstraint::default()
            });
        })
    }

    fn port(self, port: i32, ip: &str) -> Shape {
        self.with(|x| {
            x.host_ports.push(HostPort {
                port,
                protocol: "TCP".into(),
                ip: ip.into(),
            })
        })
    }

    fn facts(self, edit: impl FnOnce(&mut DrainFacts)) -> Shape {
        self.with(|x| edit(x.drain.get_or_insert_default()))
    }

    fn of(self, workload: &str) -> Shape {
        self.facts(|facts| facts.workload = workload.into())
    }

    fn owned_by(self, owner: Owner) -> Shape {
        self.facts(|facts| facts.set_owner(owner))
    }
}

impl Build for Shape {
    fn with(mut self, edit: impl FnOnce(&mut Shape)) -> Shape {
        edit(&mut self);
        self
    }
}

/// For devices that match selector 1.
pub fn claim(count: i32) -> DeviceClaim {
    let choice = DeviceChoice {
        selectors: vec![DeviceSelector {
            id: 1,
            expression: "device.driver == 'gpu.example.com'".into(),
        }],
        count,
        ..DeviceChoice::default()
    };
    DeviceClaim {
        name: "gpu".into(),
        requests: vec![DeviceRequest {
            choices: vec![choice],
        }],
        ..DeviceClaim::default()
    }
}
