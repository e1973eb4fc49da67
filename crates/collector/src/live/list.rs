//! Lists a feed, page by page.

use futures::future::{OptionFuture, join};
use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use super::request::{Endpoint, Failure};
use crate::decode::Raw;
use crate::feeds::Feed;
use crate::state::Shared;

const PAGE: &str = "500";
/// Objects read in one hold of the lock, so that a relist does not hold up the other feeds.
const BATCH: usize = 50;

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    #[serde(rename = "continue")]
    next: Option<String>,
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

/// Brings the model up to the feed's present content, and returns the version to watch from.
/// What has gone is removed only after the last page, so nothing looks deleted meanwhile.
pub async fn list(feed: &Feed, endpoint: &Endpoint, shared: &Shared) -> Result<String, Failure> {
    let accept = feed.accept("List");
    let fetch = |next: String| {
        let (url, accept) = (feed.url(&[("limit", PAGE), ("continue", &next)]), &accept);
        async move { endpoint.read(&url, accept).await }
    };
    let is_relist = !shared.lock().model.is_empty(feed);
    let mut listed = FxHashSet::default();
    let mut text = fetch(String::new()).await?;
    loop {
        let page: Page = serde_json::from_str(&text).map_err(|error| endpoint.garbled(error))?;
        let items = page.items.unwrap_or_default();
        let store = async {
            for batch in items.chunks(BATCH) {
                let objects = || batch.iter().map(|item| Raw::Text(item.get()));
                if is_relist {
                    listed.extend(objects().map(|raw| xxh3_64(raw.head().key().as_bytes())));
                }
                shared.update(|state| objects().for_each(|raw| state.model.put(feed, raw)));
                tokio::task::yield_now().await;
            }
        };
        // The server prepares the next page while this one is read.
        let next = OptionFuture::from(
            page.metadata
                .next
                .filter(|next| !next.is_empty())
                .map(&fetch),
        );
        match join(next, store).await.0 {
            Some(next) => text = next?,
            None => {
                if is_relist {
                    shared.update(|state| {
                        state
                            .model
                            .retain(feed, |key| listed.contains(&xxh3_64(key.as_bytes())))
                    });
                }
                return Ok(page.metadata.resource_version);
            }
        }
    }
}
