//! What to tell a person whose group is refused for something that is not known of its nodes.

use plimsoll_proto::keys::{ARCH_LABEL, CAPACITY_PREFIX, OS_LABEL};
use plimsoll_proto::v1::{Group, Reason, ReasonCode};

use super::Template;
use super::sample::offers;
use super::siblings::{DISK, stated};

pub(crate) fn no_template(group: &Group) -> Reason {
    let message = format!("{} has no node and declares no size", group.name);
    let remedy = format!(
        "Give it the annotations {CAPACITY_PREFIX}/cpu and {CAPACITY_PREFIX}/memory, or one replica."
    );
    Reason::new(ReasonCode::NoTemplate, message)
        .with_remedy(remedy)
        .with_name("group", &group.id)
}

impl Template {
    /// Adds to the reason why a pod does not fit this template how to correct the template.
    pub(crate) fn advise(&self, group: &Group, mut reason: Reason) -> Reason {
        if let Some(advice) = self.advice(group, &reason) {
            reason.remedy = format!("{advice} {}", reason.remedy);
        }
        reason
    }

    fn advice(&self, group: &Group, reason: &Reason) -> Option<String> {
        let (name, named) = (&group.name, |what: &str| reason.names.get(what));
        if let Some(device) = named("resource").filter(|x| self.refuted_devices.contains(x)) {
            return Some(format!(
                "{name} declares {device}, but its nodes have not offered it: check their device plugin."
            ));
        }
        let finds_none = reason.numbers.get("matching_devices") == Some(&0);
        if let Some(device) = self.refuted_devices.first().filter(|_| finds_none) {
            return Some(format!(
                "{name} declares {device}, but its nodes have not offered them: check their driver."
            ));
        } else if !self.is_guess {
            return None;
        } else if finds_none {
            return Some(format!(
                "If the nodes of {name} will have such devices, give it one replica for a while. Its annotations \
                 {CAPACITY_PREFIX}/dra-driver and gpu-count declare only devices whose one attribute is type."
            ));
        } else if let Some(taint) = named("taint") {
            return Some(format!(
                "If something takes {taint} off each new node, name it in --startup-taint."
            ));
        }
        let (what, annotation) = match (named("label").or(named("topology_key")), named("resource"))
        {
            (Some(key), _) => {
                let is_default =
                    [ARCH_LABEL, OS_LABEL].contains(&key.as_str()) && stated(group, key).is_none();
                (is_default || !self.node.labels.contains_key(key))
                    .then(|| (format!("the label {key}"), "labels"))?
            }
            (_, Some(resource)) if resource == DISK => ("more disk".into(), "ephemeral-disk"),
            (_, Some(device)) if device.contains("gpu") && !offers(&self.node, device) => {
                (device.clone(), "gpu-count, with gpu-type")
            }
            _ => return None,
        };
        Some(format!(
            "If the nodes of {name} will have {what}, say so in its annotation \
             {CAPACITY_PREFIX}/{annotation}."
        ))
    }
}
