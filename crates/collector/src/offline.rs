//! A snapshot from saved objects, by the same conversion as a live one.

mod ignored;
mod scalars;

use std::collections::BTreeSet;

use plimsoll_proto::v1::{Device, Problem, Snapshot};
use serde_json::{Value, json};

pub use scalars::coerce_scalars;

use crate::convert::device_slice;
use crate::decode::{Raw, api_group, key};
use crate::kinds::apis::Api;
use crate::kinds::feeds::{Feed, Resource, Served, feeds};
use crate::kinds::spec::{Scope, Source};
use crate::model::Model;
use crate::settings::Settings;

/// Objects of other kinds are passed over, and the last of two with one name wins. Where there is
/// no controller of some kind at all, that kind is taken to have been left out, not to be gone.
pub fn snapshot_of(objects: impl IntoIterator<Item = Value>, settings: &Settings) -> Snapshot {
    let mut objects: Vec<(Resource, Value)> = objects
        .into_iter()
        .map(|mut object| {
            coerce_scalars(&mut object);
            (resource_of(&object), object)
        })
        .collect();
    let served = served(objects.iter().map(|(resource, _)| resource), settings);
    let mut model = Model::new(settings.clone());
    model.note_served(&served);
    for problem in ignored_objects(objects.iter().map(|(_, object)| object), settings) {
        model.store.add_problem(problem);
    }
    let first = feeds(settings, &served, &BTreeSet::new());
    for feed in &first {
        if let Source::Controllers(kind) = feed.source
            && !objects.iter().any(|(resource, _)| feed.reads(resource))
        {
            model.assume_controllers(kind);
        }
    }
    objects.retain_mut(|(resource, object)| !put(&mut model, &first, resource, object));
    // Only now is it known which kinds are infrastructure templates.
    let all = feeds(settings, &served, model.template_kinds());
    objects.retain_mut(|(resource, object)| !put(&mut model, &all, resource, object));
    model.settle();
    model.store.cluster().snapshot()
}

/// The saved objects that look as if they should count, and that no collector would read.
pub fn ignored_objects<'a>(
    objects: impl IntoIterator<Item = &'a Value>,
    settings: &Settings,
) -> Vec<Problem> {
    let objects: Vec<_> = objects.into_iter().map(|x| (resource_of(x), x)).collect();
    let served = served(objects.iter().map(|(resource, _)| resource), settings);
    let feeds = feeds(settings, &served, &BTreeSet::new());
    let problem = |(resource, object): &(Resource, &Value)| {
        if reader_of(&feeds, resource, object).is_some() {
            return None;
        }
        let (namespace, name) = (metadata(object, "namespace"), metadata(object, "name"));
        Some(Problem {
            message: ignored::why(resource, name, &feeds, settings)?,
            id: format!("{}/{}", resource.kind, key(namespace, name)),
            ..Problem::default()
        })
    };
    objects.iter().filter_map(problem).collect()
}

/// One entry of a ResourceSlice's `spec.devices`, as a selector sees it.
pub fn device_of(driver: &str, device: &Value) -> Option<Device> {
    let slice = json!({"spec": {"driver": driver, "devices": [device]}});
    let mut slice = device_slice::slice(Raw::Value(&slice).decode().ok()?);
    Some(slice.devices.pop()?.device)
}

fn metadata<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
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
fn served<'a>(resources: impl Iterator<Item = &'a Resource>, settings: &Settings) -> Served {
    let mut served = Served::default();
    let present: BTreeSet<&Resource> = resources.collect();
    for api in Api::all(settings) {
        if present
            .iter()
            .any(|x| x.group == *api.group && x.version == api.dialect.version)
        {
            for source in Source::of_api(&api) {
                served.add(Resource::new(
                    &api.group,
                    api.dialect.version,
                    source.spec().kind,
                ));
            }
        }
    }
    present
        .into_iter()
        .for_each(|resource| served.add(resource.clone()));
    served
}

/// The feed that takes the object, and the namespace that it has there.
fn reader_of<'a>(
    feeds: &'a [Feed],
    resource: &Resource,
    object: &Value,
) -> Option<(&'a Feed, String)> {
    let name = metadata(object, "name");
    let mut of_its_kind = feeds.iter().filter(|feed| feed.reads(resource));
    of_its_kind.find_map(|feed| {
        // As the API server would, give a namespace to what needs one and to nothing else.
        let namespace = match (metadata(object, "namespace"), feed.namespace.as_str()) {
            _ if feed.source.spec().scope == Scope::Global => "",
            ("", "") => "default",
            ("", given) | (given, _) => given,
        };
        feed.covers(&key(namespace, name))
            .then(|| (feed, namespace.into()))
    })
}

/// Whether a feed takes the object.
fn put(model: &mut Model, feeds: &[Feed], resource: &Resource, object: &mut Value) -> bool {
    let Some((feed, namespace)) = reader_of(feeds, resource, object) else {
        return false;
    };
    // A cleaned dump has no UIDs, and a Machine without one would pass for a pool's instance.
    let uid = (matches!(feed.source, Source::Machines(_)) && metadata(object, "uid").is_empty())
        .then(|| key(&namespace, metadata(object, "name")));
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.insert("namespace".into(), namespace.into());
        metadata.extend(uid.map(|uid| ("uid".into(), uid.into())));
    }
    model.put(feed, Raw::Value(object));
    true
}
