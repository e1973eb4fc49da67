//! A snapshot from saved objects, by the same conversion as a live one.

use std::collections::BTreeSet;

use plimsoll_proto::v1::Snapshot;
use serde_json::Value;

use crate::Settings;
use crate::apis::{Api, Family};
use crate::decode::{Raw, api_group};
use crate::feeds::{Feed, PRIORITY_CONFIG_MAP, Resource, Served, Source, feeds};
use crate::model::Model;

/// Objects of other kinds are passed over, and the last of two with one name wins. Where there is
/// no controller of some kind at all, that kind is taken to have been left out, not to be gone.
pub fn snapshot_of(objects: impl IntoIterator<Item = Value>, settings: &Settings) -> Snapshot {
    let mut objects: Vec<(Resource, Value)> = objects
        .into_iter()
        .map(|object| (resource_of(&object), object))
        .collect();
    let (served, apis) = (served(&objects, settings), Api::all(settings));
    let mut model = Model::new(settings.clone());
    let first = feeds(settings, &served, &BTreeSet::new());
    for feed in &first {
        if let Source::Controllers(kind) = feed.source
            && !objects.iter().any(|(resource, _)| is_of(feed, resource))
        {
            model.assume_controllers(kind);
        }
    }
    objects.retain_mut(|(resource, object)| !put(&mut model, &first, resource, object));
    // Only now is it known which kinds are infrastructure templates.
    let all = feeds(settings, &served, model.template_kinds());
    objects.retain_mut(|(resource, object)| !put(&mut model, &all, resource, object));
    model.settle();

    for (resource, object) in &objects {
        let is_group = crate::apis::GroupKind::named(&resource.kind).is_some();
        let Some(api) = apis
            .iter()
            .find(|api| is_group && *api.group == resource.group)
        else {
            continue;
        };
        let why = match all.iter().find(|feed| is_of(feed, resource)) {
            Some(feed) if api.family() == Family::MachineApi => {
                format!("metadata.namespace: is not {}", feed.namespace)
            }
            None if !apis.iter().any(|api| {
                *api.group == resource.group && api.dialect.version == resource.version
            }) =>
            {
                format!(
                    "apiVersion: {} is not a version that is read",
                    resource.version
                )
            }
            _ => continue,
        };
        let id = format!("{}/{}", resource.kind, Raw::Value(object).head().key());
        model
            .store
            .set_problem(&id, Some(why + ", so it is ignored"));
    }
    model.store.cluster().snapshot()
}

fn resource_of(object: &Value) -> Resource {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let version = api_version.rsplit('/').next().unwrap_or_default();
    Resource::new(
        api_group(api_version),
        version,
        object["kind"].as_str().unwrap_or_default(),
    )
}

/// One object of a machine API shows that all of its kinds are served.
fn served(objects: &[(Resource, Value)], settings: &Settings) -> Served {
    let mut served = Served::default();
    let present: BTreeSet<&Resource> = objects.iter().map(|(resource, _)| resource).collect();
    for api in Api::all(settings) {
        if present
            .iter()
            .any(|x| x.group == *api.group && x.version == api.dialect.version)
        {
            let groups = api.dialect.group_kinds.iter().map(|kind| kind.name());
            for kind in groups.chain(["Machine", "Cluster"]) {
                served.add(Resource::new(&api.group, api.dialect.version, kind));
            }
        }
    }
    present
        .into_iter()
        .for_each(|resource| served.add(resource.clone()));
    served
}

fn is_of(feed: &Feed, resource: &Resource) -> bool {
    feed.resource.kind == resource.kind && feed.resource.group == resource.group
}

/// Whether a feed takes the object.
fn put(model: &mut Model, feeds: &[Feed], resource: &Resource, object: &mut Value) -> bool {
    for feed in feeds.iter().filter(|feed| is_of(feed, resource)) {
        let mut head = Raw::Value(object).head();
        // As the API server would, give a namespace to what needs one and to nothing else.
        if !is_namespaced(&feed.source) {
            head.namespace.clear();
        } else if head.namespace.is_empty() {
            head.namespace = if feed.namespace.is_empty() {
                "default".into()
            } else {
                feed.namespace.clone()
            };
        }
        if feed.covers(&head.key())
            && (feed.source != Source::Priorities || head.name == PRIORITY_CONFIG_MAP)
        {
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
                metadata.insert("namespace".into(), head.namespace.into());
            }
            model.put(feed, Raw::Value(object));
            return true;
        }
    }
    false
}

fn is_namespaced(source: &Source) -> bool {
    use Source::*;
    !matches!(
        source,
        Nodes
            | Namespaces
            | Volumes
            | StorageClasses
            | CsiNodes
            | ClusterAutoscalers
            | Infrastructures
    )
}
