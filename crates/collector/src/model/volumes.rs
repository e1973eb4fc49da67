//! Where a pod's claims let it run, and which pods to look at again when storage changes.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Attachment, Pod, Shape};

use super::index::{Index, replace};
use super::pools::Pools;
use crate::convert::pod::Unmodelled;
use crate::convert::storage::{Claim, Class, Volume};
use crate::convert::storage_pool::Pool;
use crate::convert::workload::Workload;

/// No claim has this key.
const ANY_CLASS: &str = "*";

#[derive(Default)]
pub(crate) struct Volumes {
    pub claims: BTreeMap<String, Claim>,
    pub volumes: BTreeMap<String, Volume>,
    pub classes: BTreeMap<String, Class>,
    pub pools: Pools,
    claims_by_pod: Index,
    pods_by_claim: Index,
    claims_by_volume: Index,
    /// The claims for which a volume is still to be made, or will be made again.
    by_deciding_class: Index,
    /// The pods whose claims have changed.
    dirty: BTreeSet<String>,
    dirty_classes: BTreeSet<String>,
    /// The volumes that have changed, or whose claims or classes have.
    pub changed_volumes: BTreeSet<String>,
    /// The keys of the PodTemplates that name each claim, or under [`ANY_CLASS`] would make one.
    templates_by_claim: Index,
    claims_by_template: Index,
    dirty_templates: BTreeSet<String>,
}

impl Volumes {
    pub(crate) fn set_claim(&mut self, key: &str, claim: Option<Claim>) {
        let Some(old) = replace(&mut self.claims, key, claim) else {
            return;
        };
        if let Some(old) = old {
            self.claims_by_volume.remove(&old.volume, key);
            self.by_deciding_class.remove(&old.class, key);
            self.changed_volumes.insert(old.volume);
        }
        if let Some(new) = self.claims.get(key) {
            self.claims_by_volume.insert(&new.volume, key);
            self.changed_volumes.insert(new.volume.clone());
            if !new.is_bound || new.pod.is_some() {
                self.by_deciding_class.insert(&new.class, key);
            }
        }
        self.dirty.extend(self.pods_by_claim.get(key).cloned());
        self.dirty_templates
            .extend(self.templates_by_claim.get(key).cloned());
    }

    pub(crate) fn set_volume(&mut self, name: &str, volume: Option<Volume>) {
        if replace(&mut self.volumes, name, volume).is_some() {
            self.changed_volumes.insert(name.into());
            let named = self
                .claims_by_volume
                .get(name)
                .flat_map(|x| self.templates_by_claim.get(x));
            self.dirty_templates.extend(named.cloned());
            let claims = self.claims_by_volume.get(name);
            self.dirty.extend(
                claims
                    .flat_map(|claim| self.pods_by_claim.get(claim))
                    .cloned(),
            );
        }
    }

    pub(crate) fn set_class(&mut self, name: &str, class: Option<Class>) {
        if replace(&mut self.classes, name, class).is_some() {
            self.dirty_classes.insert(name.into());
            self.changed_volumes.extend(self.volumes.keys().cloned());
        }
    }

    /// A volume and the key of its claim, if it is bound and nothing lets its data go.
    pub(crate) fn lasting(&self, name: &str) -> Option<(&Volume, &String)> {
        let volume = self.volumes.get(name).filter(|x| !x.is_expendable)?;
        // The volume and its claim come on separate watches, and the word of either is enough.
        let is_bound = |key: &&String| self.claims.get(*key).is_some_and(|x| x.is_bound);
        let key = (volume.claim.as_ref()).or(self.claims_by_volume.get(name).find(is_bound))?;
        let claim = self.claims.get(key);
        let classes = [Some(&volume.class), claim.map(|claim| &claim.class)];
        let mut classes = classes.into_iter().filter_map(|x| self.classes.get(x?));
        let is_expendable =
            claim.is_some_and(|x| x.is_expendable) || classes.any(|x| x.is_expendable);
        (!is_expendable).then_some((volume, key))
    }

    pub(crate) fn set_pool(&mut self, key: &str, pool: Option<Pool>) {
        self.dirty_classes.extend(self.pools.set(key, pool));
    }

    pub(crate) fn set_driver(&mut self, name: &str, reports_capacity: Option<bool>) {
        if replace(&mut self.pools.drivers, name, reports_capacity).is_some() {
            self.dirty_classes.extend(self.classes.keys().cloned());
        }
    }

    /// The pods whose claims have changed since the last call.
    pub(crate) fn take_dirty(&mut self) -> BTreeSet<String> {
        if !self.dirty_classes.is_empty() {
            self.dirty_templates
                .extend(self.claims_by_template.0.iter().map(|x| x.0.clone()));
        }
        for class in take(&mut self.dirty_classes) {
            let claims = self.by_deciding_class.get(&class);
            let pods = claims.flat_map(|claim| self.pods_by_claim.get(claim));
            self.dirty.extend(pods.cloned());
        }
        take(&mut self.dirty)
    }

    /// The PodTemplates whose claims have changed. Call it after [`Self::take_dirty`].
    pub(crate) fn take_dirty_templates(&mut self) -> BTreeSet<String> {
        take(&mut self.dirty_templates)
    }

    pub(crate) fn set_template(&mut self, key: &str, template: Option<&Workload>) {
        for claim in self.claims_by_template.take(key) {
            self.templates_by_claim.remove(&claim, key);
        }
        let Some(template) = template else { return };
        let new = template.ephemeral_claims.first().map(|_| ANY_CLASS);
        for claim in template.claims.iter().map(String::as_str).chain(new) {
            self.claims_by_template.insert(key, claim);
            self.templates_by_claim.insert(claim, key);
        }
    }

    /// As [`Self::resolve`], for the pod that a PodTemplate would give.
    pub(crate) fn resolve_future(&self, template: &Workload, shape: &mut Shape, cluster: &Cluster) {
        let mut unmodelled = None;
        for key in &template.claims {
            if let Err(why) =
                self.resolve_claim(key, &mut Pod::default(), shape, &mut unmodelled, cluster)
            {
                shape.unplaceable = format!("claim {key} {why}");
            }
        }
        for claim in &template.ephemeral_claims {
            let is_its = |(name, class): &(&String, &Class)| {
                **name == claim.class || claim.class.is_empty() && class.is_default
            };
            let Some((name, class)) = self.classes.iter().find(is_its) else {
                continue;
            };
            let claim = Claim {
                class: name.clone(),
                ..claim.clone()
            };
            if let Err(why) = self.need_a_volume(&claim, class, shape, cluster) {
                shape.unplaceable = format!("the claim of an ephemeral volume {why}");
            }
        }
        if shape.unmodelled.is_empty() {
            shape.unmodelled = Unmodelled::describe(unmodelled.as_ref());
        }
    }

    /// Records the claims of a pod that has come, changed or gone.
    pub(crate) fn set_user(&mut self, pod: &str, claims: &[String]) {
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

    /// Sets everything in a pod and its shape that follows from its claims, and returns the first
    /// thing that they need and that is not modelled.
    pub(crate) fn resolve(
        &self,
        pod: &mut Pod,
        shape: &mut Shape,
        cluster: &Cluster,
    ) -> Option<Unmodelled> {
        pod.attachments.clear();
        shape.volume_affinity.clear();
        shape.storage.clear();
        shape.unplaceable.clear();
        let mut unmodelled = None;
        for key in self.claims_by_pod.get(&pod.id) {
            if let Err(why) = self.resolve_claim(key, pod, shape, &mut unmodelled, cluster) {
                shape.unplaceable = format!("claim {key} {why}");
            }
        }
        shape.volume_affinity.dedup();
        unmodelled
    }

    /// Keeps the pod to the nodes for which the class can make a volume.
    fn need_a_volume(
        &self,
        claim: &Claim,
        class: &Class,
        shape: &mut Shape,
        cluster: &Cluster,
    ) -> Result<(), &'static str> {
        shape
            .volume_affinity
            .extend(class.topology.iter().chain(&claim.chosen_node).cloned());
        let reports_room =
            (class.driver.as_ref()).is_some_and(|x| self.pools.drivers.get(x) == Some(&true));
        // A volume that is being made has its room.
        if !reports_room || claim.chosen_node.is_some() || claim.bytes <= 0 {
            return Ok(());
        }
        match self.pools.shared_room(&claim.class, claim.bytes, cluster) {
            Some(nodes) if nodes.terms.is_empty() => {
                return Err("is larger than the free storage of its class");
            }
            Some(nodes) => shape.volume_affinity.push(nodes),
            None => {
                let most = shape.storage.entry(claim.class.clone()).or_default();
                *most = claim.bytes.max(*most);
            }
        }
        Ok(())
    }

    fn resolve_claim(
        &self,
        key: &str,
        pod: &mut Pod,
        shape: &mut Shape,
        unmodelled: &mut Option<Unmodelled>,
        cluster: &Cluster,
    ) -> Result<(), &'static str> {
        let claim = self.claims.get(key).ok_or("does not exist")?;
        if claim.is_bound {
            let volume = self
                .volumes
                .get(&claim.volume)
                .ok_or("is bound to a volume that does not exist")?;
            pod.attachments
                .extend(volume.attachment.clone().map(|x| Attachment {
                    one_node_only: !claim.is_for_many_nodes,
                    ..x
                }));
            // A bound pod is placed only as its successor, whose ephemeral volume is made where it goes.
            let is_made_anew = pod.is_bound() && claim.pod.as_ref() == Some(&pod.id);
            match self.classes.get(&claim.class) {
                Some(class) if is_made_anew && class.waits_for_pod && class.driver.is_some() => {
                    self.need_a_volume(claim, class, shape, cluster)?;
                }
                _ => (shape.volume_affinity).extend(volume.affinity.iter().cloned()),
            }
        } else {
            let class = self
                .classes
                .get(&claim.class)
                .filter(|class| class.waits_for_pod && claim.volume.is_empty());
            let class = class.ok_or("is not bound yet")?;
            self.need_a_volume(claim, class, shape, cluster)?;
            match &class.driver {
                Some(driver) => pod.attachments.push(Attachment {
                    driver: driver.clone(),
                    volume: key.into(),
                    one_node_only: !claim.is_for_many_nodes,
                }),
                None if unmodelled.is_none() => {
                    *unmodelled = Some(Unmodelled::HandMadeVolume(key.into()))
                }
                None => {}
            }
        }
        let is_holder =
            |other: &String| *other != pod.id && cluster.pod(other).is_some_and(|x| x.is_bound());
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
