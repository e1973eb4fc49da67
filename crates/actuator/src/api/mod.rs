//! Requests to the API server. Every write is conditional, and none is sent once the Lease has run out.

mod fault;
pub(crate) mod live;
mod members;
mod objects;
mod retry;
mod retry_after;

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ApiResource;
use parking_lot::Mutex;
use plimsoll_proto::v1::Group;
use tokio::time::Instant;

pub(crate) use fault::{Cause, Fault};
pub(crate) use members::Members;
pub(crate) use objects::{Object, Objects};
pub(crate) use retry::{Backoff, RETRY_TIME};

use crate::observe::Observer;
use crate::settings::{Links, Settings};
use retry_after::obeying_retry_after;

/// For how long this process may write.
#[derive(Clone, Default)]
pub(crate) struct Tenure(Arc<Mutex<Option<Instant>>>);

impl Tenure {
    pub(crate) fn extend_to(&self, end: Instant) {
        *self.0.lock() = Some(end);
    }

    /// When it ends. A tenure that was never given an end has none.
    pub(crate) fn end(&self) -> Option<Instant> {
        *self.0.lock()
    }

    fn is_over(&self) -> bool {
        self.end().is_some_and(|end| end <= Instant::now())
    }
}

/// The kinds whose status is ours to write.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Custom {
    ScalingPolicy,
    Quota,
    Buffer,
    Request,
}

/// The kinds of object that the actuator touches.
#[derive(Clone)]
pub(crate) struct Api {
    workload: kube::Client,
    management: kube::Client,
    namespace: String,
    tenure: Tenure,
    pub observer: Arc<Observer>,
    random: Arc<Mutex<fastrand::Rng>>,
}

impl Api {
    pub(crate) fn new(settings: &Settings, links: &Links, observer: Arc<Observer>) -> Self {
        // Two processes that were given one seed must still not make the same ids.
        let who = xxhash_rust::xxh3::xxh3_64(settings.identity.as_bytes());
        let random = fastrand::Rng::with_seed(settings.seed ^ who ^ observer.now() as u64);
        Self {
            workload: obeying_retry_after(links.workload.clone()),
            management: obeying_retry_after(links.management.clone()),
            namespace: settings.namespace.clone(),
            tenure: Tenure::default(),
            observer,
            random: Arc::new(random.into()),
        }
    }

    /// The same, but that it writes only during the tenure.
    pub(crate) fn during(&self, tenure: Tenure) -> Self {
        Self {
            tenure,
            ..self.clone()
        }
    }

    pub(crate) fn has_lost_the_lease(&self) -> bool {
        self.tenure.is_over()
    }

    /// The process's one source of chance, for jitter and ids.
    pub(crate) fn random(&self) -> u64 {
        self.random.lock().u64(..)
    }

    pub(crate) fn nodes(&self) -> Objects {
        self.workload("", "nodes", None)
    }

    pub(crate) fn pods(&self, namespace: Option<&str>) -> Objects {
        self.workload("", "pods", namespace)
    }

    pub(crate) fn deployments(&self, namespace: &str) -> Objects {
        self.workload("apps", "deployments", Some(namespace))
    }

    pub(crate) fn jobs(&self, namespace: Option<&str>) -> Objects {
        self.workload("batch", "jobs", namespace)
    }

    pub(crate) fn custom(&self, kind: Custom, version: &str, namespace: Option<&str>) -> Objects {
        const UPSTREAM: &str = "autoscaling.x-k8s.io";
        let (client, group, plural) = match kind {
            Custom::ScalingPolicy => (&self.management, "plimsoll.io", "scalingpolicies"),
            Custom::Quota => (&self.workload, UPSTREAM, "capacityquotas"),
            Custom::Buffer => (&self.workload, UPSTREAM, "capacitybuffers"),
            Custom::Request => (&self.workload, UPSTREAM, "provisioningrequests"),
        };
        Objects::new(
            client.clone(),
            &resource(group, version, plural),
            namespace,
            self.tenure.clone(),
        )
    }

    pub(crate) fn events(&self, namespace: Option<&str>) -> Objects {
        self.workload("", "events", namespace)
    }

    pub(crate) fn config_maps(&self) -> Objects {
        self.workload("", "configmaps", Some(&self.namespace))
    }

    pub(crate) fn leases(&self) -> Objects {
        self.workload("coordination.k8s.io", "leases", Some(&self.namespace))
    }

    /// The objects of this group's kind, in its namespace.
    pub(crate) fn groups(&self, group: &Group) -> Objects {
        self.management(group, group.api.as_ref().map_or("", |api| &api.resource))
    }

    pub(crate) fn machines(&self, group: &Group) -> Objects {
        self.management(group, "machines")
    }

    pub(crate) fn machine_sets(&self, group: &Group) -> Objects {
        self.management(group, "machinesets")
    }

    fn workload(&self, group: &str, plural: &str, namespace: Option<&str>) -> Objects {
        let client = self.workload.clone();
        Objects::new(
            client,
            &resource(group, "v1", plural),
            namespace,
            self.tenure.clone(),
        )
    }

    fn management(&self, group: &Group, plural: &str) -> Objects {
        let (name, version) = group
            .api
            .as_ref()
            .map_or(("", ""), |api| (&api.group, &api.version));
        let (client, resource) = (self.management.clone(), resource(name, version, plural));
        Objects::new(
            client,
            &resource,
            Some(&group.namespace),
            self.tenure.clone(),
        )
    }
}

fn resource(group: &str, version: &str, plural: &str) -> ApiResource {
    ApiResource {
        group: group.into(),
        version: version.into(),
        api_version: if group.is_empty() {
            version.into()
        } else {
            format!("{group}/{version}")
        },
        kind: String::new(),
        plural: plural.into(),
    }
}

/// An empty ConfigMap of ours.
pub(crate) fn config_map(name: &str) -> Object {
    let mut object = Object::new(name, &ApiResource::erase::<ConfigMap>(&()));
    object.metadata.labels =
        Some([("app.kubernetes.io/managed-by".into(), "plimsoll".into())].into());
    object
}
