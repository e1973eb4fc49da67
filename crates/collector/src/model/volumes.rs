//! Where a pod's claims let it run, and which pods to look at again when storage changes.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Attachment, Pod, Shape};

use super::index::{Index, replace};
use crate::convert::storage::{Claim, Class, Volume};

/// Starts what is said of a claim that waits for a volume made by hand.
const HAND_MADE: &str = "a pre-provisioned volume for claim";

#[derive(Default)]
pub struct Volumes {
    pub claims: BTreeMap<String, Claim>,
    pub volumes: BTreeMap<String, Volume>,
    pub classes: BTreeMap<String, Class>,
    claims_by_pod: Index,
    pods_by_claim: Index,
    claims_by_volume: Index,
    /// The pods whose claims have changed.
    pub dirty: BTreeSet<String>,
}

impl Volumes {
    pub fn set_claim(&mut self, key: &str, claim: Option<Claim>) {
        let Some(old) = replace(&mut self.claims, key, claim) else {
            return;
        };
        if let Some(old) = old {
            self.claims_by_volume.remove(&old.volume, key);
        }
        if let Some(new) = self.claims.get(key) {
            self.claims_by_volume.insert(&new.volume, key);
        }
        self.dirty.extend(self.pods_by_claim.get(key).cloned());
    }

    pub fn set_volume(&mut self, name: &str, volume: Option<Volume>) {
        if replace(&mut self.volumes, name, volume).is_some() {
            let claims = self.claims_by_volume.get(name);
            self.dirty.extend(
                claims
                    .flat_map(|claim| self.pods_by_claim.get(claim))
                    .cloned(),
            );
        }
    }

    pub fn set_class(&mut self, name: &str, class: Option<Class>) {
        if replace(&mut self.classes, name, class).is_some() {
            let claims = self
                .claims
                .iter()
                .filter(|(_, claim)| !claim.is_bound && claim.class == name);
            self.dirty.extend(
                claims
                    .flat_map(|(key, _)| self.pods_by_claim.get(key))
                    .cloned(),
            );
        }
    }

    /// Records the claims of a pod that has come, changed or gone.
    pub fn set_user(&mut self, pod: &str, claims: &[String]) {
        let old = self.claims_by_pod.take(pod);
        for claim in &old {
            self.pods_by_claim.remove(claim, pod);
        }
        for claim in old.iter().chain(claims) {
            if self
                .claims
                .get(claim)
                .is_some_and(|claim| claim.is_for_one_pod)
            {
                self.dirty.extend(self.pods_by_claim.get(claim).cloned());
            }
        }
        for claim in claims {
            self.claims_by_pod.insert(pod, claim);
            self.pods_by_claim.insert(claim, pod);
        }
    }

    /// Sets everything in a pod and its shape that follows from its claims.
    pub fn resolve(&self, pod: &mut Pod, shape: &mut Shape, cluster: &Cluster) {
        pod.attachments.clear();
        shape.volume_affinity.clear();
        shape.unplaceable.clear();
        if shape.unmodelled.starts_with(HAND_MADE) {
            shape.unmodelled.clear();
        }
        for key in self.claims_by_pod.get(&pod.id) {
            if let Err(why) = self.resolve_claim(key, pod, shape, cluster) {
                shape.unplaceable = format!("claim {key} {why}");
            }
        }
        shape.volume_affinity.dedup();
    }

    fn resolve_claim(
        &self,
        key: &str,
        pod: &mut Pod,
        shape: &mut Shape,
        cluster: &Cluster,
    ) -> Result<(), &'static str> {
        let claim = self.claims.get(key).ok_or("does not exist")?;
        if claim.is_bound {
            let volume = self
                .volumes
                .get(&claim.volume)
                .ok_or("is bound to a volume that does not exist")?;
            shape
                .volume_affinity
                .extend(volume.affinity.iter().cloned());
            pod.attachments.extend(volume.attachment.clone());
        } else {
            let class = self
                .classes
                .get(&claim.class)
                .filter(|class| class.waits_for_pod && claim.volume.is_empty());
            let class = class.ok_or("is not bound yet")?;
            shape
                .volume_affinity
                .extend(class.topology.iter().chain(&claim.chosen_node).cloned());
            match &class.driver {
                Some(driver) => pod.attachments.push(Attachment {
                    driver: driver.clone(),
                    volume: key.into(),
                }),
                None if shape.unmodelled.is_empty() => {
                    shape.unmodelled = format!("{HAND_MADE} {key}")
                }
                None => {}
            }
        }
        let is_holder =
            |other: &String| *other != pod.id && cluster.pod(other).is_some_and(Pod::is_bound);
        if claim.is_lost {
            Err("has lost its volume")
        } else if claim.is_deleting {
            Err("is being deleted")
        } else if claim.is_for_one_pod && self.pods_by_claim.get(key).any(is_holder) {
            Err("is ReadWriteOncePod, and another pod uses it")
        } else {
            Ok(())
        }
    }
}
