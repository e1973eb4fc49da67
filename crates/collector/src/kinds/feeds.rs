//! Which collections to read, given what the API servers serve.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::apis::{Api, Family, GroupKind, MACHINE_API_NAMESPACE, MIRROR_NAMESPACE};
use crate::settings::Settings;

pub const AUTOSCALING_GROUP: &str = "autoscaling.openshift.io";
pub const CONFIG_GROUP: &str = "config.openshift.io";
pub const PRIORITY_CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";
/// Cluster Autoscaler's own kinds. They are read only to tell that they have no effect.
pub const UNHEEDED_GROUP: &str = "autoscaling.x-k8s.io";
const UNHEEDED_KINDS: [&str; 3] = ["CapacityBuffer", "CapacityQuota", "ProvisioningRequest"];

/// An API group and a kind in it.
pub type Kind = (String, String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Workload,
    Management,
}

/// The kinds of controller whose existence is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ControllerKind {
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
    DaemonSet,
}

/// What the objects of a feed mean to the model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Nodes,
    Pods,
    Namespaces,
    Budgets,
    Controllers(ControllerKind),
    Claims,
    Volumes,
    StorageClasses,
    CsiNodes,
    CsiDrivers,
    StoragePools,
    PriorityClasses,
    Priorities,
    ClusterAutoscalers,
    Infrastructures,
    MachineAutoscalers,
    Machines(Api),
    Groups(Api, GroupKind),
    Clusters(Api),
    Templates(Kind),
    Unheeded(&'static str),
}

/// One collection to list and watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Feed {
    pub source: Source,
    pub side: Side,
    pub resource: Resource,
    /// Empty for all namespaces, or none.
    pub namespace: String,
    pub field_selector: String,
    /// Whether decisions may go ahead without it.
    pub optional: bool,
    pub metadata_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
}

impl Resource {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        let name = kind.to_lowercase();
        let plural = match name.strip_suffix("ty") {
            Some(stem) => format!("{stem}ties"),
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
}

/// The custom resources that are served, each kind in the server's order of versions.
#[derive(Clone, Debug, Default)]
pub struct Served(pub BTreeMap<Kind, Vec<Resource>>);

impl Served {
    pub fn add(&mut self, resource: Resource) {
        let versions = self
            .0
            .entry((resource.group.clone(), resource.kind.clone()))
            .or_default();
        if !versions.contains(&resource) {
            versions.push(resource);
        }
    }

    fn versions(&self, group: &str, kind: &str) -> &[Resource] {
        self.0
            .get(&(group.into(), kind.into()))
            .map_or(&[], Vec::as_slice)
    }

    fn of_api(&self, api: &Api, kind: &str) -> Option<&Resource> {
        self.versions(&api.group, kind)
            .iter()
            .find(|x| x.version == api.dialect.version)
    }

    /// The best version of each machine API that has both Machines and MachineSets.
    pub fn machine_apis(&self, settings: &Settings) -> Vec<Api> {
        let mut apis = Api::all(settings);
        apis.retain(|api| {
            ["Machine", "MachineSet"]
                .iter()
                .all(|kind| self.of_api(api, kind).is_some())
        });
        apis.dedup_by_key(|api| api.family());
        apis
    }
}

impl Feed {
    fn new(source: Source, side: Side, resource: &Resource) -> Self {
        Self {
            source,
            side,
            resource: resource.clone(),
            namespace: String::new(),
            field_selector: String::new(),
            optional: false,
            metadata_only: false,
        }
    }

    fn within(self, namespaces: &BTreeSet<&str>) -> Vec<Self> {
        let copy = |namespace: &&str| Self {
            namespace: (*namespace).into(),
            ..self.clone()
        };
        namespaces.iter().map(copy).collect()
    }

    /// Whether its kind comes from a CRD, and so may go away.
    pub fn is_custom(&self) -> bool {
        self.side == Side::Management
            || matches!(
                self.source,
                Source::ClusterAutoscalers | Source::Infrastructures | Source::Unheeded(_)
            )
    }

    /// The id of the problem that it cannot be read. It has no slash, since it names no object.
    pub fn problem_id(&self) -> String {
        match self.namespace.as_str() {
            "" => self.resource.kind.clone(),
            namespace => format!("{} in {namespace}", self.resource.kind),
        }
    }

    /// Whether the object with this `<namespace>/<name>` is in the feed's namespace.
    pub fn covers(&self, key: &str) -> bool {
        self.namespace.is_empty()
            || key
                .split_once('/')
                .is_some_and(|(namespace, _)| namespace == self.namespace)
    }
}

impl fmt::Display for Feed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.resource.plural)?;
        if !self.resource.group.is_empty() {
            write!(out, ".{}", self.resource.group)?;
        }
        if !self.namespace.is_empty() {
            write!(out, " in {}", self.namespace)?;
        }
        Ok(())
    }
}

/// The custom kinds to look for on one side, besides infrastructure templates.
pub fn sought(settings: &Settings, side: Side) -> BTreeSet<Kind> {
    let kind = |group: &str, name: &str| (group.to_owned(), name.to_owned());
    if side == Side::Workload {
        return [
            kind(AUTOSCALING_GROUP, "ClusterAutoscaler"),
            kind(CONFIG_GROUP, "Infrastructure"),
        ]
        .into_iter()
        .chain(UNHEEDED_KINDS.map(|name| kind(UNHEEDED_GROUP, name)))
        .collect();
    }
    let mut kinds = BTreeSet::from([kind(AUTOSCALING_GROUP, "MachineAutoscaler")]);
    for api in Api::all(settings) {
        let groups = api.dialect.group_kinds.iter().map(|group| group.name());
        let cluster = api.pause_key().map(|_| "Cluster");
        kinds.extend(
            groups
                .chain(["Machine"])
                .chain(cluster)
                .map(|name| kind(&api.group, name)),
        );
    }
    kinds
}

pub fn feeds(settings: &Settings, served: &Served, templates: &BTreeSet<Kind>) -> Vec<Feed> {
    let mut feeds = built_in(settings);
    if let Some(resource) = served
        .versions(AUTOSCALING_GROUP, "ClusterAutoscaler")
        .first()
    {
        feeds.push(Feed::new(
            Source::ClusterAutoscalers,
            Side::Workload,
            resource,
        ));
    }
    if let Some(resource) = served.versions(CONFIG_GROUP, "Infrastructure").first() {
        feeds.push(Feed {
            optional: true,
            ..Feed::new(Source::Infrastructures, Side::Workload, resource)
        });
    }
    for kind in UNHEEDED_KINDS {
        feeds.extend(
            served
                .versions(UNHEEDED_GROUP, kind)
                .first()
                .map(|resource| Feed {
                    optional: true,
                    metadata_only: true,
                    ..Feed::new(Source::Unheeded(kind), Side::Workload, resource)
                }),
        );
    }
    let apis = served.machine_apis(settings);
    let has = |family| apis.iter().any(|api| api.family() == family);
    if let Some(resource) = served
        .versions(AUTOSCALING_GROUP, "MachineAutoscaler")
        .first()
    {
        let mut feed = Feed::new(Source::MachineAutoscalers, Side::Management, resource);
        feed.optional = !has(Family::MachineApi) && !has(Family::Legacy);
        if has(Family::MachineApi) && !has(Family::Legacy) {
            feed.namespace = MACHINE_API_NAMESPACE.into();
        }
        feeds.push(feed);
    }
    for api in &apis {
        let is_mirror = api.family() == Family::ClusterApi && has(Family::MachineApi);
        feeds.extend(of_machine_api(settings, served, templates, api, is_mirror));
    }
    feeds
}

fn of_machine_api(
    settings: &Settings,
    served: &Served,
    templates: &BTreeSet<Kind>,
    api: &Api,
    is_mirror: bool,
) -> Vec<Feed> {
    let named: Option<BTreeSet<&str>> = settings
        .auto_discovery
        .iter()
        .map(|x| x.namespace.as_deref())
        .collect();
    let namespaces = match named.filter(|named| !named.is_empty()) {
        _ if api.family() == Family::MachineApi => [MACHINE_API_NAMESPACE].into(),
        Some(named) => named,
        // In other namespaces, an OpenShift cluster keeps the machines of the clusters that it hosts.
        None if is_mirror => [MIRROR_NAMESPACE].into(),
        None => [""].into(),
    };
    let mut feeds = Vec::new();
    let mut add = |source, resource: Option<&Resource>, optional| {
        if let Some(resource) = resource {
            feeds.extend(
                Feed {
                    optional,
                    ..Feed::new(source, Side::Management, resource)
                }
                .within(&namespaces),
            );
        }
    };
    let unasked = is_mirror && settings.auto_discovery.is_empty();
    add(
        Source::Machines(api.clone()),
        served.of_api(api, "Machine"),
        unasked,
    );
    for kind in api
        .dialect
        .group_kinds
        .iter()
        .filter(|kind| !is_mirror || **kind == GroupKind::Set)
    {
        add(
            Source::Groups(api.clone(), *kind),
            served.of_api(api, kind.name()),
            unasked,
        );
    }
    if api.family() == Family::ClusterApi {
        add(
            Source::Clusters(api.clone()),
            served.of_api(api, "Cluster"),
            true,
        );
        for kind in templates {
            add(
                Source::Templates(kind.clone()),
                served.versions(&kind.0, &kind.1).first(),
                true,
            );
        }
    }
    feeds
}

fn built_in(settings: &Settings) -> Vec<Feed> {
    let feed =
        |source, group, kind| Feed::new(source, Side::Workload, &Resource::new(group, "v1", kind));
    let controllers = |of, group, kind, metadata_only| Feed {
        metadata_only,
        ..feed(Source::Controllers(of), group, kind)
    };
    let optional = |source, group, kind| Feed {
        optional: true,
        ..feed(source, group, kind)
    };
    let ignores_replicas = settings
        .policy
        .drain
        .is_none_or(|drain| drain.min_replica_count <= 0);
    vec![
        feed(Source::Nodes, "", "Node"),
        feed(Source::Namespaces, "", "Namespace"),
        feed(Source::Budgets, "policy", "PodDisruptionBudget"),
        controllers(
            ControllerKind::ReplicaSet,
            "apps",
            "ReplicaSet",
            ignores_replicas,
        ),
        controllers(
            ControllerKind::ReplicationController,
            "",
            "ReplicationController",
            ignores_replicas,
        ),
        controllers(ControllerKind::StatefulSet, "apps", "StatefulSet", true),
        controllers(ControllerKind::Job, "batch", "Job", true),
        controllers(ControllerKind::DaemonSet, "apps", "DaemonSet", false),
        feed(Source::Claims, "", "PersistentVolumeClaim"),
        feed(Source::Volumes, "", "PersistentVolume"),
        feed(Source::StorageClasses, "storage.k8s.io", "StorageClass"),
        feed(Source::CsiNodes, "storage.k8s.io", "CSINode"),
        optional(Source::CsiDrivers, "storage.k8s.io", "CSIDriver"),
        optional(Source::StoragePools, "storage.k8s.io", "CSIStorageCapacity"),
        optional(
            Source::PriorityClasses,
            "scheduling.k8s.io",
            "PriorityClass",
        ),
        Feed {
            namespace: settings.namespace.clone(),
            field_selector: format!("metadata.name={PRIORITY_CONFIG_MAP}"),
            optional: true,
            ..feed(Source::Priorities, "", "ConfigMap")
        },
        Feed {
            field_selector: "status.phase!=Succeeded,status.phase!=Failed".into(),
            ..feed(Source::Pods, "", "Pod")
        },
    ]
}
