use http::{Method, Request, header::CONTENT_TYPE};
use serde_json::{Value, json};

use crate::{
    Kind, Object,
    object::{merged, text},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{request}: {source}")]
    Request {
        request: String,
        source: Box<kube::Error>,
    },
    #[error("there is no {0}")]
    Missing(String),
    #[error("{0}")]
    Invalid(String),
    #[error("timed out waiting until {0}")]
    Timeout(String),
}

impl Error {
    /// The HTTP status, if the API server refused the request.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Request { source, .. } => match &**source {
                kube::Error::Api(status) => Some(status.code),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether the object has changed or gone since it was read.
    pub fn is_race(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }
}

/// Untyped requests to an API server, real or in memory.
#[derive(Clone)]
pub struct Api(pub kube::Client);

impl Api {
    pub async fn get(&self, path: &str) -> Result<Object, Error> {
        self.send(Method::GET, path, None).await.map(Object::from)
    }

    /// Lists a kind. `namespace` and `query` may be empty.
    pub async fn list(
        &self,
        kind: &Kind,
        namespace: &str,
        query: &str,
    ) -> Result<Vec<Object>, Error> {
        let path = format!("{}?{query}", kind.collection(namespace));
        let mut list = self.send(Method::GET, &path, None).await?;
        let items = list
            .get_mut("items")
            .and_then(Value::as_array_mut)
            .map(std::mem::take);
        let items = items.into_iter().flatten();
        Ok(items.map(|item| Object::of_kind(kind, item)).collect())
    }

    pub async fn create(&self, manifest: &Value) -> Result<Object, Error> {
        let (kind, namespace) = place_of(manifest);
        self.post(&kind.collection(namespace), manifest).await
    }

    /// Creates the object, or merges the manifest into it if it exists.
    pub async fn apply(&self, manifest: &Value) -> Result<Object, Error> {
        match self.create(manifest).await {
            Err(error) if error.code() == Some(409) => {
                let (kind, namespace) = place_of(manifest);
                self.patch(
                    &kind.path(namespace, text(&manifest["metadata"]["name"])),
                    manifest,
                )
                .await
            }
            result => result,
        }
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Object, Error> {
        self.send(Method::POST, path, Some(body))
            .await
            .map(Object::from)
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Object, Error> {
        self.send(Method::PATCH, path, Some(patch))
            .await
            .map(Object::from)
    }

    /// Patches the object unless it has changed since it was read.
    pub async fn update(&self, object: &Object, patch: Value) -> Result<Object, Error> {
        self.patch(&object.path(), &conditional(object, patch))
            .await
    }

    /// Patches the object's status unless the object has changed since it was read.
    pub async fn update_status(&self, object: &Object, status: Value) -> Result<Object, Error> {
        let patch = conditional(object, json!({"status": status}));
        self.patch(&format!("{}/status", object.path()), &patch)
            .await
    }

    /// Deletes the object if it exists.
    pub async fn delete(&self, path: &str) -> Result<(), Error> {
        self.delete_with(path, &json!({})).await
    }

    pub(crate) async fn delete_with(&self, path: &str, options: &Value) -> Result<(), Error> {
        match self.send(Method::DELETE, path, Some(options)).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, Error> {
        let failed = |source| Error::Request {
            request: format!("{method} {path}"),
            source: Box::new(source),
        };
        let media = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = body
            .map(|body| body.to_string().into_bytes())
            .unwrap_or_default();
        let request = Request::builder()
            .method(&method)
            .uri(path)
            .header(CONTENT_TYPE, media)
            .body(body);
        let request = request.map_err(kube::Error::HttpError).map_err(failed)?;
        self.0.request(request).await.map_err(failed)
    }
}

fn place_of(manifest: &Value) -> (Kind, &str) {
    let kind = Kind::new(text(&manifest["apiVersion"]), text(&manifest["kind"]));
    (
        kind,
        manifest["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default"),
    )
}

fn conditional(object: &Object, patch: Value) -> Value {
    merged(
        patch,
        &json!({"metadata": {"resourceVersion": object.version()}}),
    )
}
