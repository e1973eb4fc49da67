//! Tells clients which kinds are served.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::store::{Store, is_scalable};

/// The answer, if the path is one of discovery's.
pub fn answer(store: &Store, path: &[&str]) -> Option<Value> {
    match path {
        ["version"] => Some(json!({"major": "1", "minor": "34", "gitVersion": "v1.34.0"})),
        ["api"] => Some(
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}),
        ),
        ["apis"] => {
            let groups: Vec<_> = groups(store).into_values().collect();
            Some(json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups}))
        }
        ["apis", group] => groups(store).remove(group),
        ["api", version] => resources(store, version),
        ["apis", group, version] => resources(store, &format!("{group}/{version}")),
        _ => None,
    }
}

fn groups(store: &Store) -> BTreeMap<&str, Value> {
    let mut versions: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (group, version) in store
        .logs
        .keys()
        .filter_map(|kind| kind.api_version.split_once('/'))
    {
        versions.entry(group).or_default().insert(version);
    }
    let describe = |(group, versions): (&'_ str, &BTreeSet<&str>)| {
        let version =
            |version| json!({"groupVersion": format!("{group}/{version}"), "version": version});
        let versions: Vec<_> = versions.iter().rev().map(version).collect();
        json!({"name": group, "preferredVersion": versions.first(), "versions": versions})
    };
    versions
        .iter()
        .map(|(group, versions)| (*group, describe((group, versions))))
        .collect()
}

fn resources(store: &Store, api_version: &str) -> Option<Value> {
    let mut resources = Vec::new();
    for kind in store
        .logs
        .keys()
        .filter(|kind| kind.api_version == api_version)
    {
        let mut add = |name: String, of: &str, verbs: &[&str]| {
            resources.push(json!({"name": name, "singularName": "", "kind": of, "namespaced": kind.is_namespaced(), "verbs": verbs}));
        };
        add(
            kind.plural(),
            &kind.name,
            &[
                "create", "delete", "get", "list", "patch", "update", "watch",
            ],
        );
        if is_scalable(kind) {
            add(
                kind.plural() + "/scale",
                "Scale",
                &["get", "patch", "update"],
            );
        }
    }
    let list = json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources});
    (!resources.is_empty()).then_some(list)
}
