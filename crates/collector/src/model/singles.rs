//! Joins the Deployments of one replica with their claims.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use super::index::{Index, replace};
use super::{store::Store, volumes::Volumes};
use crate::convert::workload::SingleRecord;

#[derive(Default)]
pub(crate) struct Singles {
    pub records: BTreeMap<String, SingleRecord>,
    by_claim: Index,
    dirty: BTreeSet<String>,
}

impl Singles {
    pub(crate) fn set(&mut self, id: &str, record: Option<SingleRecord>) {
        let Some(old) = replace(&mut self.records, id, record) else {
            return;
        };
        for claim in old.iter().flat_map(|x| &x.claims) {
            self.by_claim.remove(claim, id);
        }
        for claim in self.records.get(id).iter().flat_map(|x| &x.claims) {
            self.by_claim.insert(claim, id);
        }
        self.dirty.insert(id.into());
    }

    pub(crate) fn note_claim(&mut self, key: &str) {
        self.dirty.extend(self.by_claim.get(key).cloned());
    }

    pub(crate) fn settle(&mut self, volumes: &Volumes, store: &mut Store) {
        for id in take(&mut self.dirty) {
            let single = self.records.get(&id).map(|record| {
                let mut single = record.single.clone();
                let is_shared = |key: &&String| {
                    volumes
                        .claims
                        .get(*key)
                        .is_some_and(|x| x.is_for_many_nodes)
                };
                if let Some(claim) = record.claims.iter().find(|key| !is_shared(key)) {
                    single.never = format!("claim {claim} serves one node at a time");
                }
                single
            });
            store.set(&id, single);
        }
    }
}
