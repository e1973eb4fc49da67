//! A failed filter, in words.

use plimsoll_proto::keys::ARCH_LABEL;
use plimsoll_proto::rules::Shortfall;
use plimsoll_proto::v1::{Node, NodeSelector, Operator, Reason, ReasonCode, Requirement};
use plimsoll_proto::v1::{Shape, Taint, TaintEffect};
use plimsoll_proto::words;

use super::{Claimant, HostId, KindId, Misfit, Placement};
use crate::work::out_of_work;

impl Placement<'_> {
    /// Why the scheduler would place such a pod nowhere, if a check has found that.
    pub(crate) fn failing_selector(&self, kind: KindId) -> Option<Reason> {
        let (host, why) = self.failure_elsewhere(kind)?;
        Some(no_devices(
            why,
            &format!("node {}", self.site(host).node.name),
        ))
    }

    /// Why a pod does not fit a host, which the sentence calls `name`.
    pub(crate) fn explain(
        &self,
        kind: KindId,
        pod: Claimant,
        host: HostId,
        misfit: Misfit,
        name: &str,
    ) -> Reason {
        let (id, place, kind, host) = (kind, host, self.kind(kind), &self.hosts[host]);
        let (shape, node) = (kind.shape, host.site.node);
        let reason = match misfit {
            Misfit::Shut => None,
            Misfit::OverShare => Some(out_of_work(&shape.namespace)),
            Misfit::Cordoned => Some(
                Reason::new(ReasonCode::UntoleratedTaint, format!("{name} is cordoned"))
                    .with_remedy("Uncordon it."),
            ),
            Misfit::Taint => host.site.untolerated(shape).map(|x| untolerated(x, name)),
            Misfit::NodeSelector => Some(unselected(shape, node, name)),
            Misfit::Architecture => kind.architectures.as_ref().map(|known| {
                let known = Vec::from_iter(known.iter().copied()).join(" and ");
                let own = node.labels.get(ARCH_LABEL).map_or("", String::as_str);
                let message = format!("the pod's siblings run on {known}, and {name} is {own}");
                Reason::new(ReasonCode::NodeMismatch, message)
                    .with_remedy(format!(
                        "If its image runs there, list its architectures in a node affinity on {ARCH_LABEL}."
                    ))
                    .with_name("label", ARCH_LABEL)
            }),
            Misfit::VolumeZone => Some(volume_elsewhere(shape, node, name)),
            Misfit::Storage => host
                .site
                .short_of_storage(shape)
                .map(|x| storage_full(x, name)),
            Misfit::Feature => shape.feature_missing_on(node).map(|feature| {
                let message = format!("the pod needs the feature {feature}, which {name} does not declare");
                Reason::new(ReasonCode::NodeMismatch, message)
                    .with_remedy("Give a group a node whose kubelet has it.")
                    .with_name("feature", feature)
            }),
            Misfit::SelectorFails => self.failing_selector(id),
            Misfit::Resources => host.shortage(kind).map(|x| shortage(x, node, name)),
            Misfit::Port => host.taken_port(kind).map(|port| {
                let message = format!(
                    "host port {}/{} is taken on {name}",
                    port.port, port.protocol
                );
                Reason::new(ReasonCode::PortConflict, message)
                    .with_remedy("Give the pod another host port.")
                    .with_number("port", port.port)
            }),
            Misfit::VolumeLimit => host.full_driver(pod).map(|(driver, limit)| {
                let message = format!("{name} can attach only {limit} volumes of {driver}");
                Reason::new(ReasonCode::VolumeConflict, message)
                    .with_remedy("Use fewer volumes, or a machine type that attaches more.")
                    .with_name("driver", driver)
                    .with_number("volumes", limit)
            }),
            Misfit::Devices => {
                (self.devices.find(shape, (place, node), &mut 0).err()).map(|x| no_devices(x, name))
            }
            _ => topology(shape, node, misfit, name),
        };
        reason.unwrap_or_else(|| {
            Reason::new(
                ReasonCode::NodeMismatch,
                format!("{name} does not take the pod"),
            )
        })
    }
}

fn shortage((resource, request, free): (&str, i64, i64), node: &Node, name: &str) -> Reason {
    let unit = match resource {
        "cpu" => "_millis",
        "memory" | "ephemeral-storage" => "_bytes",
        _ if resource.starts_with("hugepages-") => "_bytes",
        _ => "",
    };
    let whole = node.allocatable.get(resource).copied().unwrap_or(0);
    let has = match words::amount(resource, free) {
        _ if whole <= 0 => "none".to_owned(),
        has if free == whole => has,
        has if node.name.is_empty() => format!("{has} after DaemonSets"),
        has => format!("{has} free"),
    };
    let needs = words::amount(resource, request);
    let message = format!("the pod needs {needs} of {resource}, and {name} has {has}");
    Reason::new(ReasonCode::InsufficientResource, message)
        .with_remedy(format!(
            "Request less {resource}, or add a group whose nodes have more."
        ))
        .with_name("resource", resource)
        .with_number(&format!("requested{unit}"), request)
        .with_number(&format!("available{unit}"), free)
}

fn no_devices(shortfall: Shortfall, name: &str) -> Reason {
    let remedy = "Claim fewer devices or others, or add a group whose nodes have them.";
    match shortfall {
        Shortfall::Elsewhere(claim) => {
            let message = format!(
                "the pod's claim {} has its devices out of the reach of {name}",
                claim.name
            );
            Reason::new(ReasonCode::NoDevices, message)
                .with_remedy("Make room where they are, or give the pod a claim of its own.")
                .with_name("claim", &claim.name)
        }
        Shortfall::TooFew {
            claim,
            choice,
            matching,
            free,
        } => {
            let needs = match choice.count {
                ..=0 => "every device that matches".into(),
                1 => "1 device".into(),
                count => format!("{count} devices"),
            };
            let has = match matching {
                0 => "none that match".into(),
                _ if free == matching => format!("{matching}"),
                _ => format!("{free} free of {matching}"),
            };
            let message = format!(
                "the pod's claim {} needs {needs}, and {name} has {has}",
                claim.name
            );
            Reason::new(ReasonCode::NoDevices, message)
                .with_remedy(remedy)
                .with_name("claim", &claim.name)
                .with_number("matching_devices", matching as i64)
        }
        Shortfall::Unmodelled(device) => {
            let message = format!(
                "the devices of {} on {name} {}, which is not modelled",
                device.driver, device.unmodelled
            );
            Reason::new(ReasonCode::Unmodelled, message).with_remedy("Resize its group by hand.")
        }
        Shortfall::Fails(claim, why) => {
            let message = format!(
                "on {name}, a selector of the pod's claim {} {why}",
                claim.name
            );
            Reason::new(ReasonCode::NoDevices, message)
                .with_remedy("Let the selector test with has() for what some devices lack.")
                .with_name("claim", &claim.name)
        }
        Shortfall::Together => {
            let message = format!(
                "no choice of devices on {name} serves all the pod's claims and their constraints"
            );
            Reason::new(ReasonCode::NoDevices, message).with_remedy(remedy)
        }
    }
}

fn storage_full((class, request, room): (&str, i64, i64), name: &str) -> Reason {
    let [needs, has] = [request, room].map(|bytes| words::amount("memory", bytes));
    let message = format!(
        "the pod's claim needs {needs} of storage class {class}, and {name} has {has} free"
    );
    Reason::new(ReasonCode::VolumeConflict, message)
        .with_remedy("Claim less, or add a group whose nodes have more storage of that class.")
        .with_name("storage_class", class)
        .with_number("requested_bytes", request)
        .with_number("available_bytes", room)
}

fn untolerated(taint: &Taint, name: &str) -> Reason {
    let effect = match taint.effect() {
        TaintEffect::NoExecute => "NoExecute",
        _ => "NoSchedule",
    };
    let equals = if taint.value.is_empty() { "" } else { "=" };
    let text = format!("{}{equals}{}:{effect}", taint.key, taint.value);
    let message = format!("{name} has the taint {text}, which the pod does not tolerate");
    Reason::new(ReasonCode::UntoleratedTaint, message)
        .with_remedy(format!("Give the pod a toleration for {}.", taint.key))
        .with_name("taint", &taint.key)
}

fn unselected(shape: &Shape, node: &Node, name: &str) -> Reason {
    let mut pairs = shape.node_selector.iter();
    let wanted = match pairs.find(|(key, value)| node.labels.get(*key) != Some(value)) {
        Some((key, value)) => Some((key.as_str(), format!("{key}={value}"))),
        None => shape.node_affinity.as_ref().and_then(|x| unmet(x, node)),
    };
    mismatch(ReasonCode::NodeMismatch, "the pod", wanted, node, name).with_remedy(
        "Change the pod's node selector or affinity, or label a group's nodes to match.",
    )
}

fn volume_elsewhere(shape: &Shape, node: &Node, name: &str) -> Reason {
    let mut selectors = shape.volume_affinity.iter();
    let failed = selectors.find(|selector| !selector.matches(&node.name, &node.labels));
    let wanted = failed.and_then(|selector| unmet(selector, node));
    mismatch(
        ReasonCode::VolumeConflict,
        "the pod's volume",
        wanted,
        node,
        name,
    )
    .with_remedy("Add a group where the volume is.")
}

fn mismatch(
    code: ReasonCode,
    who: &str,
    wanted: Option<(&str, String)>,
    node: &Node,
    name: &str,
) -> Reason {
    let Some((key, wanted)) = wanted else {
        return Reason::new(code, format!("{who} asks for another node than {name}"));
    };
    let has = match node.labels.get(key) {
        Some(value) => format!("has {value}"),
        None => "lacks that label".to_owned(),
    };
    Reason::new(code, format!("{who} needs {wanted}, and {name} {has}")).with_name("label", key)
}

/// The key and the text of a label requirement that a node fails.
fn unmet<'s>(selector: &'s NodeSelector, node: &Node) -> Option<(&'s str, String)> {
    let mut requirements = selector.terms.iter().flat_map(|term| &term.labels);
    let failed: &Requirement = requirements.find(|x| !x.matches(&node.labels))?;
    let (key, values) = (&failed.key, words::brief(&failed.values.join(","), 100));
    let text = match failed.operator() {
        Operator::In if failed.values.len() == 1 => format!("{key}={values}"),
        Operator::In => format!("{key} in ({values})"),
        Operator::NotIn => format!("{key} notin ({values})"),
        Operator::DoesNotExist => format!("!{key}"),
        Operator::Gt => format!("{key}>{values}"),
        Operator::Lt => format!("{key}<{values}"),
        Operator::Exists | Operator::Unspecified => key.clone(),
    };
    Some((key, text))
}

fn topology(shape: &Shape, node: &Node, misfit: Misfit, name: &str) -> Option<Reason> {
    let unlabelled = |key: &str, rule: &str| {
        let lacks = !node.labels.contains_key(key);
        lacks.then(|| format!("{name} lacks the label {key}, which the pod's {rule} needs"))
    };
    let (key, message) = match misfit {
        Misfit::Spread(index) => {
            let constraint = shape.spread.get(usize::from(index))?;
            let (key, skew) = (&constraint.topology_key, constraint.max_skew);
            let message = unlabelled(key, "spread constraint").unwrap_or_else(|| {
                format!("on {name} the pod would pass its maximum skew of {skew} over {key}")
            });
            let reason = Reason::new(ReasonCode::TopologySpread, message)
                .with_remedy("Let a group grow in the emptiest domain, or relax the constraint.");
            return Some(
                reason
                    .with_name("topology_key", key)
                    .with_number("max_skew", skew),
            );
        }
        Misfit::Affinity(index) => {
            let key = &shape.affinity.get(usize::from(index))?.topology_key;
            let message = unlabelled(key, "affinity").unwrap_or_else(|| {
                format!("{name} shares its {key} with no pod that the pod must be near")
            });
            (key, message)
        }
        Misfit::AntiAffinity(index) => {
            let key = &shape.anti_affinity.get(usize::from(index))?.topology_key;
            (
                key,
                format!("{name} shares its {key} with a pod that the pod must avoid"),
            )
        }
        _ => {
            let message = format!("another pod's anti-affinity keeps the pod off {name}");
            let reason = Reason::new(ReasonCode::PodAffinity, message);
            return Some(reason.with_remedy("Relax that anti-affinity, or add a group elsewhere."));
        }
    };
    let reason = Reason::new(ReasonCode::PodAffinity, message)
        .with_remedy("Relax the pod's affinity rules, or add a group in another domain.");
    Some(reason.with_name("topology_key", key))
}
