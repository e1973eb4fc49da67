//! Single requests, each with a deadline.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, EvictParams, ListParams, Patch, PatchParams,
    PostParams, Preconditions,
};
use kube::core::{ObjectList, ObjectMeta, Request};
use plimsoll_proto::keys::FIELD_MANAGER;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Cause, Fault, Tenure};
use crate::observe::trace;

const REQUEST_TIME: Duration = Duration::from_secs(10);
const PAGE: u32 = 500;

pub(crate) type Object = DynamicObject;

#[derive(Clone, Deserialize)]
struct WithoutSpec {
    metadata: ObjectMeta,
    #[serde(default)]
    status: Value,
}

impl From<WithoutSpec> for Object {
    fn from(WithoutSpec { metadata, status }: WithoutSpec) -> Self {
        Self {
            types: None,
            metadata,
            data: Value::from_iter([("status", status)]),
        }
    }
}

/// One kind of object, in one namespace or in all.
pub(crate) struct Objects {
    api: kube::Api<Object>,
    /// `machines` or `machines in openshift-machine-api`, for messages.
    label: String,
    tenure: Tenure,
}

impl Objects {
    pub(super) fn new(
        client: kube::Client,
        resource: &ApiResource,
        namespace: Option<&str>,
        tenure: Tenure,
    ) -> Self {
        let plural = &resource.plural;
        let (api, label) = match namespace {
            Some(namespace) => (
                kube::Api::namespaced_with(client, namespace, resource),
                format!("{plural} in {namespace}"),
            ),
            None => (kube::Api::all_with(client, resource), plural.clone()),
        };
        Self { api, label, tenure }
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Option<Object>, Fault> {
        self.read(name, self.api.get(name).boxed()).await
    }

    /// The whole object, by the right to its status.
    pub(crate) async fn get_status(&self, name: &str) -> Result<Option<Object>, Fault> {
        self.read(name, self.api.get_status(name).boxed()).await
    }

    async fn read(
        &self,
        name: &str,
        request: BoxFuture<'_, kube::Result<Object>>,
    ) -> Result<Option<Object>, Fault> {
        match send(&format!("get {name} of {}", self.label), request).await {
            Err(fault) if fault.cause == Cause::Missing => Ok(None),
            read => read.map(Some),
        }
    }

    pub(crate) async fn list(&self, params: ListParams) -> Result<Vec<Object>, Fault> {
        self.list_as::<Object>(params).await
    }

    /// As [`Self::list`], with only the metadata and the status. The rest is most of a Pod or a Machine.
    pub(crate) async fn list_without_specs(
        &self,
        params: ListParams,
    ) -> Result<Vec<Object>, Fault> {
        self.list_as::<WithoutSpec>(params).await
    }

    async fn list_as<T>(&self, params: ListParams) -> Result<Vec<Object>, Fault>
    where
        T: Clone + DeserializeOwned + Into<Object>,
    {
        let (mut params, mut items) = (params.limit(PAGE), Vec::new());
        let (client, requests) = (
            self.api.clone().into_client(),
            Request::new(self.api.resource_url()),
        );
        loop {
            let page = async {
                let request = requests.list(&params).map_err(kube::Error::BuildRequest)?;
                client.request::<ObjectList<T>>(request).await
            };
            let page = send(&format!("list {}", self.label), page.boxed()).await?;
            items.extend(page.items.into_iter().map(T::into));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(items);
            }
        }
    }

    /// Creates the object, or replaces it if it has a `resourceVersion`.
    pub(crate) async fn put(&self, object: &Object) -> Result<Object, Fault> {
        let name = name_of(object);
        let params = PostParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PostParams::default()
        };
        match object.metadata.resource_version {
            Some(_) => {
                self.write(
                    "update",
                    name,
                    self.api.replace(name, &params, object).boxed(),
                )
                .await
            }
            None => {
                self.write("create", name, self.api.create(&params, object).boxed())
                    .await
            }
        }
    }

    /// Patches the object, provided that it is still as it was read.
    pub(crate) async fn patch(&self, read: &Object, change: Value) -> Result<Object, Fault> {
        let (name, params, patch) = (
            name_of(read),
            managed_by(FIELD_MANAGER),
            if_unchanged(read, change)?,
        );
        self.write("patch", name, self.api.patch(name, &params, &patch).boxed())
            .await
    }

    pub(crate) async fn patch_status(&self, read: &Object, status: Value) -> Result<(), Fault> {
        let patch = if_unchanged(read, json!({"status": status}))?;
        let (name, params) = (name_of(read), managed_by(FIELD_MANAGER));
        let request = self.api.patch_status(name, &params, &patch).boxed();
        self.write("patch the status of", name, request)
            .await
            .map(drop)
    }

    /// Sets replicas, provided that the group is still as it was read.
    pub(crate) async fn scale(&self, read: &Object, replicas: i32) -> Result<(), Fault> {
        self.scale_as(FIELD_MANAGER, read, replicas).await
    }

    /// The same, under another field manager than our usual one.
    pub(crate) async fn scale_as(
        &self,
        manager: &str,
        read: &Object,
        replicas: i32,
    ) -> Result<(), Fault> {
        let patch = if_unchanged(read, json!({"spec": {"replicas": replicas}}))?;
        let (name, params) = (name_of(read), managed_by(manager));
        self.write(
            "scale",
            name,
            self.api.patch_scale(name, &params, &patch).boxed(),
        )
        .await
        .map(drop)
    }

    /// Evicts this very pod, not a namesake.
    pub(crate) async fn evict(&self, pod: &Object, grace_seconds: u32) -> Result<(), Fault> {
        let options = DeleteParams {
            grace_period_seconds: Some(grace_seconds),
            preconditions: Some(Preconditions {
                uid: pod.metadata.uid.clone(),
                resource_version: None,
            }),
            ..DeleteParams::default()
        };
        let params = EvictParams {
            delete_options: Some(options),
            ..EvictParams::default()
        };
        let pods: kube::Api<k8s_openapi::api::core::v1::Pod> = kube::Api::namespaced(
            self.api.clone().into_client(),
            pod.metadata.namespace.as_deref().unwrap_or_default(),
        );
        self.write(
            "evict",
            name_of(pod),
            pods.evict(name_of(pod), &params).boxed(),
        )
        .await
        .map(drop)
    }

    async fn write<T>(
        &self,
        verb: &str,
        name: &str,
        request: BoxFuture<'_, kube::Result<T>>,
    ) -> Result<T, Fault> {
        let what = format!("{verb} {name} of {}", self.label);
        if self.tenure.is_over() {
            return Err(Fault::new(
                Cause::Refused,
                format!("cannot {what}: the Lease has run out"),
            ));
        }
        let kind = self.label.split(' ').next().unwrap_or_default();
        trace::write(verb, kind, name, send(&what, request)).await
    }
}

fn managed_by(manager: &str) -> PatchParams {
    PatchParams {
        field_manager: Some(manager.into()),
        ..PatchParams::default()
    }
}

async fn send<T>(what: &str, request: BoxFuture<'_, kube::Result<T>>) -> Result<T, Fault> {
    match tokio::time::timeout(REQUEST_TIME, request).await {
        Ok(reply) => reply.map_err(|error| Fault::of(what, &error)),
        Err(_) => Err(Fault::new(
            Cause::Unclear,
            format!("cannot {what}: no answer in {REQUEST_TIME:?}"),
        )),
    }
}

fn name_of(object: &Object) -> &str {
    object.metadata.name.as_deref().unwrap_or_default()
}

fn if_unchanged(read: &Object, mut change: Value) -> Result<Patch<Value>, Fault> {
    // An empty version would make the write unconditional.
    let Some(version) = read
        .metadata
        .resource_version
        .as_ref()
        .filter(|x| !x.is_empty())
    else {
        return Err(Fault::new(
            Cause::Refused,
            format!("{} has no resourceVersion", name_of(read)),
        ));
    };
    change["metadata"]["resourceVersion"] = json!(version);
    change["metadata"]["uid"] = json!(read.metadata.uid);
    Ok(Patch::Merge(change))
}
