//! Joins ProvisioningRequests with their PodTemplates.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::v1::{PodSet, Shape};
use plimsoll_proto::words::brief;

use super::index::{Index, replace};
use super::store::Store;
use crate::convert::request::RequestRecord;

/// A template may be made just after its request, or its watch may be the later one.
const TEMPLATE_PATIENCE_MS: i64 = 60_000;

#[derive(Default)]
pub(crate) struct Requests {
    pub records: BTreeMap<String, RequestRecord>,
    by_template: Index,
    dirty: BTreeSet<String>,
}

impl Requests {
    pub(crate) fn set(&mut self, id: &str, record: Option<RequestRecord>) {
        let Some(old) = replace(&mut self.records, id, record) else {
            return;
        };
        for (template, _) in old.iter().flat_map(|x| &x.sets) {
            self.by_template.remove(template, id);
        }
        for (template, _) in self.records.get(id).iter().flat_map(|x| &x.sets) {
            self.by_template.insert(template, id);
        }
        self.dirty.insert(id.into());
    }

    pub(crate) fn note_template(&mut self, key: &str) {
        self.dirty.extend(self.by_template.get(key).cloned());
    }

    pub(crate) fn note_all(&mut self) {
        self.dirty.extend(self.records.keys().cloned());
    }

    /// `pod_of` gives the pod of the template with some key.
    pub(crate) fn settle(
        &mut self,
        store: &mut Store,
        pod_of: impl Fn(&str, &Store) -> Option<Shape>,
    ) {
        for id in take(&mut self.dirty) {
            let request = self.records.get(&id).map(|record| {
                let mut request = record.request.clone();
                for (template, count) in &record.sets {
                    let pod = pod_of(template, store);
                    if pod.is_none() {
                        request.invalid = format!(
                            "spec.podSets: there is no PodTemplate {}",
                            brief(template, 200)
                        );
                        let patience = request.created_unix_ms.saturating_add(TEMPLATE_PATIENCE_MS);
                        request.expires_unix_ms = request.expires_unix_ms.min(patience);
                    }
                    request.pod_sets.push(PodSet { pod, count: *count });
                }
                request
            });
            store.set_request(&id, request);
        }
    }
}
