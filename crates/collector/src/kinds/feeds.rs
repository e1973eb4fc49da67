//! Which collections to read, given what the API servers serve.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::apis::{Api, Family, GroupKind, MACHINE_API_NAMESPACE, MIRROR_NAMESPACE};
use super::spec::{DEVICE_GROUP, Kind, Need, Origin, Side, Source};
use crate::settings::Settings;

/// One collection to list and watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Feed {
    pub source: Source,
    pub resource: Resource,
    /// Empty for all namespaces, or none.
    pub namespace: String,
    pub field_selector: String,
    /// Whether decisions may go ahead without it.
    pub optional: bool,
    pub metadata_only: bool,
    /// Whether a CapacityBuffer may need the pod template of a controller.
    pub needs_templates: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
}

impl Resource {
    pub(crate) fn new(group: &str, version: &str, kind: &str) -> Self {
        let name = kind.to_lowercase();
        let plural = match name
            .strip_suffix('y')
            .filter(|stem| stem.ends_with(['c', 't']))
        {
            Some(stem) => format!("{stem}ies"),
            None if name.ends_with('s') => name + "es",
            None => name + "s",
        };
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural,
        }
    }

    /// What all its versions have in common.
    pub(crate) fn name(&self) -> Kind {
        (self.group.clone(), self.kind.clone())
    }
}

/// The custom resources that are served, each kind in the server's order of versions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Served(pub BTreeMap<Kind, Vec<Resource>>);

impl Served {
    pub(crate) fn add(&mut self, resource: Resource) {
        let versions = self.0.entry(resource.name()).or_default();
        if !versions.contains(&resource) {
            versions.push(resource);
        }
    }

    /// The resource to read: the machine API's own version, or else the preferred one.
    fn find(&self, source: &Source, api: Option<&Api>) -> Option<Resource> {
        let spec = source.spec();
        if spec.origin == Origin::BuiltIn {
            let is_v2 = *source == Source::PodAutoscalers;
            let version = if is_v2 { "v2" } else { "v1" };
            return Some(Resource::new(spec.group, version, spec.kind));
        }
        let versions = self.0.get(&(spec.group.into(), spec.kind.into()))?;
        // The rules came to `v1` later than the rest, and their fields are the same in each version.
        let needs_v1 = spec.group == DEVICE_GROUP && *source != Source::DeviceTaintRules;
        let version = api
            .map(|api| api.dialect.version)
            .or(needs_v1.then_some("v1"));
        let fits = |x: &&Resource| version.is_none_or(|version| x.version == version);
        versions.iter().find(fits).cloned()
    }

    /// Whether DRA is served, but only in the beta versions of Kubernetes 1.32 and 1.33.
    pub(crate) fn has_only_beta_devices(&self) -> bool {
        let sources = [
            Source::DeviceClasses,
            Source::DeviceSlices,
            Source::DeviceClaims,
            Source::DeviceTemplates,
        ];
        sources.iter().any(|source| {
            let kind = (DEVICE_GROUP.into(), source.spec().kind.into());
            self.0.contains_key(&kind) && self.find(source, None).is_none()
        })
    }

    /// The best version of each machine API that has both Machines and MachineSets.
    pub(crate) fn machine_apis(&self, settings: &Settings) -> Vec<Api> {
        let mut apis = Api::all(settings);
        apis.retain(|api| {
            let mut needed = Source::of_api(api).filter(Source::upholds_api);
            needed.all(|source| self.find(&source, Some(api)).is_some())
        });
        apis.dedup_by_key(|api| api.family());
        apis
    }
}

impl Feed {
    /// In all namespaces, and as the table of kinds has it.
    fn new(source: Source, resource: Resource, settings: &Settings) -> Self {
        let (spec, policy) = (source.spec(), &settings.policy);
        let is_heeded = source.is_heeded(policy);
        Self {
            resource,
            namespace: String::new(),
            field_selector: String::new(),
            optional: spec.need == Need::Optional || !is_heeded,
            metadata_only: !is_heeded,
            needs_templates: policy.controls_buffers,
            source,
        }
    }

    pub(crate) fn side(&self) -> Side {
        self.source.spec().side
    }

    pub(crate) fn is_of_machines(&self) -> bool {
        matches!(self.source, Source::Machines(_))
    }

    pub(crate) fn is_custom(&self) -> bool {
        self.source.spec().origin == Origin::Custom
    }

    /// Whether it reads this kind, in whatever version.
    pub(crate) fn reads(&self, resource: &Resource) -> bool {
        self.resource.kind == resource.kind && self.resource.group == resource.group
    }

    /// The id of the problem that it cannot be read. It has no slash, since it names no object.
    pub(crate) fn problem_id(&self) -> String {
        match (self.namespace.as_str(), &self.source) {
            ("", _) => self.resource.kind.clone(),
            (namespace, Source::Prices) => format!("ConfigMap of prices in {namespace}"),
            (namespace, _) => format!("{} in {namespace}", self.resource.kind),
        }
    }

    /// Whether it takes the object with this `<namespace>/<name>`.
    pub(crate) fn covers(&self, key: &str) -> bool {
        let is_its = |(namespace, name): (&str, &str)| {
            namespace == self.namespace && self.source.only_name().is_none_or(|only| only == name)
        };
        self.namespace.is_empty() || key.split_once('/').is_some_and(is_its)
    }
}

impl fmt::Display for Feed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.resource.plural)?;
        if !self.resource.group.is_empty() {
            write!(out, ".{}", self.resource.group)?;
        }
        if let Some(name) = self.source.only_name() {
            write!(out, " named {name}")?;
        }
        if !self.namespace.is_empty() {
            write!(out, " in {}", self.namespace)?;
        }
        Ok(())
    }
}

/// The custom kinds to look for on one side, besides infrastructure templates.
pub(crate) fn sought(settings: &Settings, side: Side) -> BTreeMap<Kind, Need> {
    let apis = Api::all(settings);
    let sources = Source::FIXED
        .into_iter()
        .chain(apis.iter().flat_map(Source::of_api));
    let entry = |source: Source| {
        let spec = source.spec();
        let need = if source.is_heeded(&settings.policy) {
            spec.need
        } else {
            Need::Optional
        };
        (spec.origin == Origin::Custom && spec.side == side)
            .then(|| ((spec.group.into(), spec.kind.into()), need))
    };
    sources.filter_map(entry).collect()
}

pub(crate) fn feeds(settings: &Settings, served: &Served, templates: &BTreeSet<Kind>) -> Vec<Feed> {
    let apis = served.machine_apis(settings);
    let has = |family| apis.iter().any(|api| api.family() == family);
    let mut feeds = Vec::new();
    for source in Source::FIXED {
        let Some(resource) = served.find(&source, None) else {
            continue;
        };
        let mut feed = Feed::new(source, resource, settings);
        let is_served = |source| served.find(&source, None).is_some();
        let serves_nothing = feed.source == Source::PodTemplates
            && !(is_served(Source::Buffers) || is_served(Source::ProvisioningRequests));
        if serves_nothing || !(feed.source.is_heeded(&settings.policy) || feed.is_custom()) {
            continue;
        } else if feed.source == Source::ScalingPolicies {
            // The rights may end at the namespaces that discovery names.
            let named = named_namespaces(settings).filter(|_| !has(Family::MachineApi));
            feeds.extend(
                named
                    .unwrap_or([""].into())
                    .into_iter()
                    .map(|namespace| Feed {
                        namespace: namespace.into(),
                        ..feed.clone()
                    }),
            );
            continue;
        } else if feed.source == Source::Pods {
            feed.field_selector = "status.phase!=Succeeded,status.phase!=Failed".into();
        } else if let Some(name) = feed.source.only_name() {
            feed.namespace.clone_from(&settings.namespace);
            feed.field_selector = format!("metadata.name={name}");
        } else if feed.source == Source::MachineAutoscalers && !has(Family::Legacy) {
            if has(Family::MachineApi) {
                feed.namespace = MACHINE_API_NAMESPACE.into();
            } else {
                feed.optional = true;
            }
        }
        feeds.push(feed);
    }
    for api in &apis {
        let is_mirror = api.family() == Family::ClusterApi && has(Family::MachineApi);
        feeds.extend(of_machine_api(settings, served, templates, api, is_mirror));
    }
    feeds
}

/// The namespaces of auto-discovery, if each of its flags names one.
fn named_namespaces(settings: &Settings) -> Option<BTreeSet<&str>> {
    let named = (settings.auto_discovery.iter()).map(|x| x.namespace.as_deref());
    (named.collect::<Option<BTreeSet<_>>>()).filter(|named| !named.is_empty())
}

fn of_machine_api(
    settings: &Settings,
    served: &Served,
    templates: &BTreeSet<Kind>,
    api: &Api,
    is_mirror: bool,
) -> Vec<Feed> {
    let namespaces = match named_namespaces(settings) {
        _ if api.family() == Family::MachineApi => [MACHINE_API_NAMESPACE].into(),
        Some(named) => named,
        // In other namespaces, an OpenShift cluster keeps the machines of the clusters that it hosts.
        None if is_mirror => [MIRROR_NAMESPACE].into(),
        None => [""].into(),
    };
    let has_no_mirror =
        |x: &Source| matches!(x, Source::Groups(_, kind) if *kind != GroupKind::Set);
    let own = Source::of_api(api)
        .filter(|source| !(is_mirror && has_no_mirror(source)))
        .map(|source| (source, Some(api)));
    let templates = (templates
        .iter()
        .filter(|_| api.family() == Family::ClusterApi))
    .map(|kind| (Source::Templates(kind.clone()), None));
    let is_unasked = is_mirror && settings.auto_discovery.is_empty();
    let mut feeds = Vec::new();
    for (source, api) in own.chain(templates) {
        let Some(resource) = served.find(&source, api) else {
            continue;
        };
        let feed = Feed::new(source, resource, settings);
        feeds.extend(namespaces.iter().map(|namespace| Feed {
            namespace: (*namespace).into(),
            optional: feed.optional || is_unasked,
            ..feed.clone()
        }));
    }
    feeds
}
