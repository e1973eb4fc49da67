//! Finds which of the custom resources that we read are served.

use std::collections::BTreeSet;

use serde::{Deserialize, de::DeserializeOwned};

use super::request::{Clients, Endpoint, SHORT_DEADLINE};
use crate::decode::Raw;
use crate::failure::Failure;
use crate::kinds::feeds::{Resource, Served, sought};
use crate::kinds::spec::{DEVICE_GROUP, Kind, Need, Side};
use crate::settings::Settings;

#[derive(Deserialize)]
struct GroupList {
    groups: Vec<ApiGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiGroup {
    name: String,
    /// The preferred one is first.
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceList {
    resources: Vec<ApiResource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiResource {
    name: String,
    kind: String,
}

/// Adds to `served` the kinds that it lacks and that are served now.
pub(crate) async fn discover(
    settings: &Settings,
    clients: &Clients,
    templates: &BTreeSet<Kind>,
    served: &mut Served,
) -> Result<(), Failure> {
    // Half an answer could pass for the absence of a version, so it is not kept.
    let mut found = Vec::new();
    for side in [Side::Workload, Side::Management] {
        let sought = sought(settings, side);
        let is_vital = |group: &str| {
            (sought.iter()).any(|(kind, need)| kind.0 == group && *need == Need::Required)
        };
        let mut missing: BTreeSet<Kind> = sought.keys().cloned().collect();
        if side == Side::Management {
            missing.extend(templates.iter().cloned());
        }
        // An upgrade of the server brings the version that is read.
        let awaits_v1 = served.has_only_beta_devices();
        missing.retain(|kind| !served.0.contains_key(kind) || awaits_v1 && kind.0 == DEVICE_GROUP);
        if missing.is_empty() {
            continue;
        }
        let endpoint = Endpoint::new(clients, side, "the list of APIs");
        let groups = get::<GroupList>(&endpoint, "/apis").await?.groups;
        for group in groups
            .iter()
            .filter(|group| missing.iter().any(|kind| kind.0 == group.name))
        {
            for Version { version } in &group.versions {
                let resources = match get::<ResourceList>(
                    &endpoint,
                    &format!("/apis/{}/{version}", group.name),
                )
                .await
                {
                    Ok(list) => list.resources,
                    Err(failure)
                        if failure.code == Some(404)
                            || (failure.code.is_some() && !is_vital(&group.name)) =>
                    {
                        continue;
                    }
                    Err(failure) => return Err(failure),
                };
                for ApiResource { name, kind } in resources {
                    if !name.contains('/') && missing.contains(&(group.name.clone(), kind.clone()))
                    {
                        found.push(Resource {
                            group: group.name.clone(),
                            version: version.clone(),
                            kind,
                            plural: name,
                        });
                    }
                }
            }
        }
    }
    found.into_iter().for_each(|resource| served.add(resource));
    Ok(())
}

/// Such as `v1.34.3`. Nothing waits for it, so a failure is passed over.
pub(crate) async fn server_version(clients: &Clients) -> Option<String> {
    let endpoint = Endpoint::new(clients, Side::Workload, "the server's version");
    let info: serde_json::Value = get(&endpoint, "/version").await.ok()?;
    Some(info["gitVersion"].as_str()?.into())
}

async fn get<T: DeserializeOwned>(endpoint: &Endpoint, path: &str) -> Result<T, Failure> {
    let mut repeats = 0;
    let text = loop {
        let reading = endpoint.read(path, "application/json");
        match endpoint.within(SHORT_DEADLINE, reading).await {
            Ok(text) => break text,
            Err(failure) => failure.wait_if_busy(&mut repeats).await?,
        }
    };
    Raw::Text(&text)
        .decode()
        .map_err(|why| endpoint.garbled(why))
}
