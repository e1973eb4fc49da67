//! Reading an object into a struct that has only the fields we keep.

pub(crate) mod duration;
pub(crate) mod pod_fields;
pub(crate) mod protobuf;
mod reader;
pub(crate) mod sheet;

pub(crate) use plimsoll_proto::quantity;
use std::borrow::Cow;

use jiff::Timestamp;
use plimsoll_proto::Labels;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use reader::read;
pub(crate) use reader::required;

/// An object as it arrives: from the API server, or from a file.
#[derive(Clone, Copy)]
pub(crate) enum Raw<'a> {
    Text(&'a str),
    Value(&'a Value),
}

impl<'a> Raw<'a> {
    /// The error names the field and the cause.
    pub(crate) fn decode<T: DeserializeOwned>(self) -> Result<T, String> {
        match self {
            Self::Value(value) => read(value),
            Self::Text(text) => read(&mut serde_json::Deserializer::from_str(text)),
        }
    }

    /// The whole object, from which to salvage what can be read.
    pub(crate) fn value(self) -> Cow<'a, Value> {
        match self {
            Self::Value(value) => Cow::Borrowed(value),
            Self::Text(text) => Cow::Owned(serde_json::from_str(text).unwrap_or_default()),
        }
    }

    /// The object's identity, which can be read even if the rest cannot.
    pub(crate) fn head(self) -> Head {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Names {
            name: String,
            namespace: String,
            resource_version: String,
        }
        #[derive(Default, Deserialize)]
        struct Named {
            metadata: Names,
        }
        let names = self.decode::<Named>().unwrap_or_default().metadata;
        Head {
            key: key(&names.namespace, &names.name),
            resource_version: names.resource_version,
        }
    }
}

/// As `Value::pointer`, which allocates at each step. Our pointers have no escapes and no indices.
pub(crate) fn at<'a>(object: &'a Value, pointer: &str) -> Option<&'a Value> {
    let mut steps = pointer.split('/').skip(1);
    steps.try_fold(object, |value, step| value.get(step))
}

/// One field of an object that cannot be read as a whole, or its default.
pub(crate) fn salvage<T: DeserializeOwned + Default>(object: &Value, pointer: &str) -> T {
    at(object, pointer)
        .and_then(|value| Raw::Value(value).decode().ok())
        .unwrap_or_default()
}

pub(crate) struct Head {
    pub key: String,
    pub resource_version: String,
}

/// `<namespace>/<name>`, or the name alone if there is no namespace.
pub(crate) fn key(namespace: &str, name: &str) -> String {
    if namespace.is_empty() {
        name.into()
    } else {
        [namespace, name].join("/")
    }
}

/// The usual three parts of an object.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Object<Spec: Default = Unread, Status: Default = Unread> {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

pub(crate) type Unread = serde::de::IgnoredAny;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: Labels,
    pub owner_references: Vec<OwnerRef>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl OwnerRef {
    /// `<Kind>/<namespace>/<name>`.
    pub(crate) fn id(&self, namespace: &str) -> String {
        format!("{}/{namespace}/{}", self.kind, self.name)
    }
}

impl Meta {
    pub(crate) fn salvaged(object: &Value) -> Self {
        Self {
            name: salvage(object, "/metadata/name"),
            namespace: salvage(object, "/metadata/namespace"),
            uid: salvage(object, "/metadata/uid"),
            resource_version: String::new(),
            generation: salvage(object, "/metadata/generation"),
            creation_timestamp: salvage(object, "/metadata/creationTimestamp"),
            deletion_timestamp: salvage(object, "/metadata/deletionTimestamp"),
            labels: salvage(object, "/metadata/labels"),
            annotations: salvage(object, "/metadata/annotations"),
            owner_references: salvage(object, "/metadata/ownerReferences"),
        }
    }

    pub(crate) fn key(&self) -> String {
        key(&self.namespace, &self.name)
    }

    pub(crate) fn take_head(&mut self) -> Head {
        Head {
            key: self.key(),
            resource_version: std::mem::take(&mut self.resource_version),
        }
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub(crate) fn created_ms(&self) -> i64 {
        self.creation_timestamp.map_or(0, Timestamp::as_millisecond)
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub(crate) fn controller(&self) -> Option<&OwnerRef> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

/// The group in an `apiVersion`. It is empty for the core API.
pub(crate) fn api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Conditions(Vec<Condition>);

impl Conditions {
    pub(crate) fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    pub(crate) fn is(&self, kind: &str, status: &str) -> bool {
        self.get(kind)
            .is_some_and(|condition| condition.status == status)
    }

    pub(crate) fn has_reason(&self, kind: &str, reason: &str) -> bool {
        self.get(kind)
            .is_some_and(|condition| condition.reason == reason)
    }
}
