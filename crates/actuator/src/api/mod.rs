//! Requests to the API server. Every write is conditional, and none is sent once the Lease has run out.

mod fault;
pub(crate) mod live;
mod members;
mod objects;
mod retry;
mod retry_after;

use std::sync::Arc;

use kube::api::ApiResource;
use parking_lot::Mutex;
use plimsoll_proto::v1::Group;
use tokio::time::Instant;

pub(crate) use fault::{Cause, Fault};
pub(crate) use members::Members;
pub(crate) use objects::{Object, Objects};
pub(crate) use retry_after::obeying_retry_after;

use crate::shared::Shared;

/// For how long this process may write.
#[derive(Clone, Default)]
pub(crate) struct Tenure(Arc<Mutex<Option<Instant>>>);

impl Tenure {
    pub fn extend_to(&self, end: Instant) {
        *self.0.lock() = Some(end);
    }

    /// When it ends. A tenure that was never given an end has none.
    pub fn end(&self) -> Option<Instant> {
        *self.0.lock()
    }

    fn is_over(&self) -> bool {
        self.end().is_some_and(|end| end <= Instant::now())
    }
}

/// The kinds of object that the actuator touches.
#[derive(Clone)]
pub(crate) struct Api {
    pub shared: Arc<Shared>,
    pub tenure: Tenure,
}

impl Api {
    pub fn nodes(&self) -> Objects {
        self.workload("", "nodes", None)
    }

    pub fn pods(&self, namespace: Option<&str>) -> Objects {
        self.workload("", "pods", namespace)
    }

    pub fn events(&self, namespace: Option<&str>) -> Objects {
        self.workload("", "events", namespace)
    }

    pub fn config_maps(&self) -> Objects {
        self.workload("", "configmaps", Some(&self.shared.settings.namespace))
    }

    pub fn leases(&self) -> Objects {
        self.workload(
            "coordination.k8s.io",
            "leases",
            Some(&self.shared.settings.namespace),
        )
    }

    /// The objects of this group's kind, in its namespace.
    pub fn groups(&self, group: &Group) -> Objects {
        self.management(group, group.api.as_ref().map_or("", |api| &api.resource))
    }

    pub fn machines(&self, group: &Group) -> Objects {
        self.management(group, "machines")
    }

    pub fn machine_sets(&self, group: &Group) -> Objects {
        self.management(group, "machinesets")
    }

    fn workload(&self, group: &str, plural: &str, namespace: Option<&str>) -> Objects {
        let client = self.shared.links.workload.clone();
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
        let (client, resource) = (
            self.shared.links.management.clone(),
            resource(name, version, plural),
        );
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
