//! Joins ProvisioningRequests with their PodTemplates.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::v1::{PodAffinityTerm, PodSet, Shape};
use plimsoll_proto::words::brief;

use super::index::{Index, replace};
use super::rule_room::{CopiedRules, OVER_SHARE};
use super::store::Store;
use crate::convert::pod::seal;
use crate::convert::request::RequestRecord;
use crate::convert::selectors::LabelSelector;
use crate::convert::workload::Topology;

/// A template may be made just after its request, or its watch may be the later one.
const TEMPLATE_PATIENCE_MS: i64 = 60_000;

/// Only the pods of the snapshot's requests have this label.
const SET_LABEL: &str = "plimsoll.io/pod-set";

#[derive(Default)]
pub(crate) struct Requests {
    pub records: BTreeMap<String, RequestRecord>,
    by_template: Index,
    dirty: BTreeSet<String>,
    rules: CopiedRules,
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
        pod_of: impl Fn(&str, &Store) -> Option<(Shape, Topology)>,
    ) {
        while let Some(id) = self.next_dirty() {
            let mut request = self.records.get(&id).map(|record| {
                let mut request = record.request.clone();
                for (index, (template, count)) in record.sets.iter().enumerate() {
                    let pod =
                        pod_of(template, store).map(|(pod, x)| kept_together(pod, x, &id, index));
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
            let sets = request.iter().flat_map(|x| &x.pod_sets);
            let has_room = self.rules.set(&id, sets.flat_map(|set| &set.pod));
            let fault =
                (!has_room).then(|| format!("spec.podSets: its templates have {OVER_SHARE}"));
            if let Some((request, fault)) = request.as_mut().zip(fault.as_ref()) {
                request.invalid.clone_from(fault);
                request.pod_sets.iter_mut().for_each(|set| set.pod = None);
            }
            let was_declined = (store.cluster().requests().get(&id))
                .is_some_and(|x| x.invalid.ends_with(OVER_SHARE));
            if was_declined || !has_room {
                store.set_problem(&format!("ProvisioningRequest/{id}"), fault);
            }
            store.set(&id, request);
        }
    }

    fn next_dirty(&mut self) -> Option<String> {
        if self.dirty.is_empty() {
            self.dirty.extend(self.rules.admit());
        }
        self.dirty.pop_first()
    }
}

/// Spells Kueue's required topology as an affinity of the set's pods to each other, which any engine knows.
fn kept_together(mut pod: Shape, topology: Topology, request: &str, set: usize) -> Shape {
    if topology.has_slices {
        pod.unmodelled = "a required topology for each slice of its pod set".into();
        pod.unmodelled_is_claims = false;
    } else if topology.key.is_empty() {
        return pod;
    } else {
        let name = match topology.group.as_str() {
            "" => format!("{request} {set}"),
            group => format!("{request}/{group}"),
        };
        let label = [(SET_LABEL.to_owned(), name)];
        pod.labels.extend(label.clone());
        pod.affinity.push(PodAffinityTerm {
            selector: Some(LabelSelector::of(label.into_iter().collect()).into()),
            namespaces: vec![pod.namespace.clone()],
            namespace_selector: None,
            topology_key: topology.key,
        });
    }
    seal(&mut pod, "buffer");
    pod
}
