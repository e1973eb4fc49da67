//! Joins the Deployments of one replica with their claims, quotas and HorizontalPodAutoscalers.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::rules::namespace_of;

use super::index::{Index, replace, within};
use super::{store::Store, volumes::Volumes};
use crate::convert::quota::Allowance;
use crate::convert::workload::SingleRecord;

#[derive(Default)]
pub(crate) struct Singles {
    pub records: BTreeMap<String, SingleRecord>,
    /// By HorizontalPodAutoscaler: the Deployment that it scales.
    pub scaled: BTreeMap<String, String>,
    scalers: Index,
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

    pub(crate) fn note_quota(&mut self, key: &str) {
        let singles = within(&self.records, namespace_of(key));
        self.dirty.extend(singles.map(|(id, _)| id.clone()));
    }

    pub(crate) fn set_scaler(&mut self, key: &str, deployment: Option<String>) {
        let Some(old) = replace(&mut self.scaled, key, deployment.clone()) else {
            return;
        };
        old.iter().for_each(|id| self.scalers.remove(id, key));
        deployment
            .iter()
            .for_each(|id| self.scalers.insert(id, key));
        self.dirty.extend(old.into_iter().chain(deployment));
    }

    pub(crate) fn settle(
        &mut self,
        volumes: &Volumes,
        quotas: &BTreeMap<String, Allowance>,
        store: &mut Store,
    ) {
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
                if let Some(scaler) = self.scalers.get(&id).next() {
                    single.not_now = format!(
                        "HorizontalPodAutoscaler {scaler} would put its Deployment's count back"
                    );
                }
                let is_full = |left: &BTreeMap<String, i64>| {
                    let mut charges = record.charges.iter();
                    charges.any(|(name, amount)| left.get(name).is_some_and(|x| x < amount))
                };
                let full = within(quotas, namespace_of(&id))
                    .find(|(_, left)| left.as_ref().is_ok_and(is_full));
                single.full_quota = full.map(|(id, _)| id.clone()).unwrap_or_default();
                single
            });
            store.set(&id, single);
        }
    }
}
