//! Lists a feed, page by page.

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::page;
use super::request::{Endpoint, LIST_DEADLINE};
use crate::decode::protobuf::{self, Fields};
use crate::decode::{Raw, pod_fields};
use crate::failure::Failure;
use crate::kinds::feeds::Feed;
use crate::kinds::spec::{ControllerKind, Source};
use crate::state::Shared;

const PAGE: &str = "500";

/// How new a list must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Age {
    Current,
    /// As new as the API server's cache, from which watches are served too. That spares etcd, and
    /// comes in one reply.
    Cached,
}

impl Feed {
    pub(super) fn url(&self, options: &[(&str, &str)]) -> String {
        let resource = &self.resource;
        let mut url = match resource.group.as_str() {
            "" => format!("/api/{}", resource.version),
            group => format!("/apis/{group}/{}", resource.version),
        };
        if !self.namespace.is_empty() {
            url += &format!("/namespaces/{}", self.namespace);
        }
        let selector = [("fieldSelector", self.field_selector.as_str())];
        let given = options
            .iter()
            .chain(&selector)
            .filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given)
            .finish();
        format!("{url}/{}?{query}", resource.plural)
    }

    /// The table by which a list is read, if it is asked for in protobuf.
    fn fields(&self) -> Option<Fields> {
        match self.source {
            Source::Pods => Some(pod_fields::POD),
            // Each Deployment keeps ten old ones, whose templates would be most of a list in JSON.
            Source::Controllers(ControllerKind::ReplicaSet) if !self.needs_templates => {
                Some(pod_fields::REPLICA_SET)
            }
            _ => None,
        }
    }

    /// `suffix` is `List` for a list, and empty for a watch.
    pub(super) fn accept(&self, suffix: &str) -> String {
        if self.metadata_only {
            format!(
                "application/json;as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1,application/json"
            )
        } else {
            "application/json".into()
        }
    }
}

/// Brings the model up to the feed's content, and returns the version to watch from.
/// What has gone is removed only after the last page, so nothing looks deleted meanwhile.
pub(crate) async fn list(
    feed: &Feed,
    endpoint: &Endpoint,
    shared: &Shared,
    age: Age,
) -> Result<String, Failure> {
    let accept = match feed.fields() {
        Some(_) => format!("{},application/json", protobuf::MEDIA_TYPE),
        None => feed.accept("List"),
    };
    let is_relist = !shared.lock().model.is_empty(feed);
    let mut listed = FxHashSet::default();
    let mut store = |objects: &[Raw]| {
        shared.update(|state| {
            for raw in objects {
                let key = state.model.put(feed, *raw).key;
                listed.extend(is_relist.then(|| xxh3_64(key.as_bytes())));
            }
        });
    };
    let version = if age == Age::Cached { "0" } else { "" };
    let mut url = feed.url(&[("limit", PAGE), ("resourceVersion", version)]);
    let mut repeats = 0;
    let version = loop {
        let reading = async {
            let body = endpoint.open(&url, &accept).await?;
            let page = page::read(body, feed.fields(), &mut store).await;
            page.map_err(|error| endpoint.broken(&error))
        };
        let page = match endpoint.within(LIST_DEADLINE, reading).await {
            Ok(page) => page,
            Err(failure) => {
                failure.wait_if_busy(&mut repeats).await?;
                continue;
            }
        };
        repeats = 0;
        match page.next.filter(|next| !next.is_empty()) {
            Some(next) => url = feed.url(&[("limit", PAGE), ("continue", &next)]),
            None => break page.resource_version,
        }
    };
    if is_relist {
        let is_listed = |key: &str| listed.contains(&xxh3_64(key.as_bytes()));
        shared.update(|state| state.model.retain(feed, is_listed));
    }
    Ok(version)
}
