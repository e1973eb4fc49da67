//! Why a saved object is not read, where a person would expect it to be.

use crate::kinds::apis::{Api, Family, GroupKind};
use crate::kinds::feeds::{Feed, Resource};
use crate::kinds::spec::{AUTOSCALING_GROUP, DEVICE_GROUP, UPSTREAM_GROUP};
use crate::settings::Settings;

const UNHEEDED: &str = "kind: Plimsoll does not act on this kind, so it is ignored";
/// API groups whose objects ask for nodes, or limit them.
const NODE_AUTOSCALING: [&str; 5] = [
    AUTOSCALING_GROUP,
    UPSTREAM_GROUP,
    "karpenter.sh",
    "plimsoll.io",
    "autoscaling.plimsoll.io",
];

/// Of an object that no feed takes. `None` if it is none of our business, or was left out on purpose.
pub(crate) fn why(
    resource: &Resource,
    name: &str,
    feeds: &[Feed],
    settings: &Settings,
) -> Option<String> {
    let Resource { group, kind, .. } = resource;
    let is_named_so = |feed: &&Feed| feed.source.only_name().is_none_or(|only| only == name);
    let namesake = feeds
        .iter()
        .filter(is_named_so)
        .find(|feed| feed.resource.kind == *kind);
    let cause = match namesake {
        _ if kind == "Machine" || GroupKind::named(kind).is_some() => {
            of_machinery(resource, feeds, settings)?
        }

        Some(feed) if feed.resource.group == *group => in_another_namespace(feed),
        _ if matches!(&**kind, "ClusterAutoscaler" | "MachineAutoscaler") => {
            format!("apiVersion: is not of the API group {AUTOSCALING_GROUP}")
        }
        None if group == DEVICE_GROUP && resource.version != "v1" => {
            format!("apiVersion: is not {DEVICE_GROUP}/v1")
        }
        // Custom resources share names with Kubernetes' own kinds, but their groups have dots.
        Some(feed) if !group.contains('.') => {
            let Resource { group, version, .. } = &feed.resource;
            let wanted = format!("{group}/{version}");
            format!("apiVersion: is not {}", wanted.trim_start_matches('/'))
        }
        _ => {
            let is_for_nodes =
                NODE_AUTOSCALING.contains(&&**group) && !kind.starts_with("VerticalPod");
            return is_for_nodes.then(|| UNHEEDED.into());
        }
    };
    Some(cause + ", so it is ignored")
}

fn of_machinery(resource: &Resource, feeds: &[Feed], settings: &Settings) -> Option<String> {
    let Resource { group, version, .. } = resource;
    let apis = Api::all(settings);
    let versions: Vec<_> = apis.iter().filter(|api| *api.group == **group).collect();
    let feed = feeds.iter().find(|feed| feed.reads(resource));
    Some(match (versions.first(), feed) {
        (None, _) => format!("apiVersion: {group} is not a machine API that these settings read"),
        (Some(api), Some(feed)) => {
            let is_by_choice =
                api.family() != Family::MachineApi && !settings.auto_discovery.is_empty();
            (!is_by_choice).then(|| in_another_namespace(feed))?
        }
        _ if versions.iter().all(|api| api.dialect.version != version) => {
            format!("apiVersion: {version} is not a version that is read")
        }
        _ => format!("kind: is not read from {group} in this cluster"),
    })
}

fn in_another_namespace(feed: &Feed) -> String {
    format!("metadata.namespace: is not {}", feed.namespace)
}
