//! Dynamic Resource Allocation: which devices there are, who holds them, and what each pod needs.

mod holdings;
mod inventory;
mod needs;
mod selectors;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::v1::SharedDevice;

use super::index::{Index, replace};
use super::store::Store;
use crate::convert::device_claim::{Claim, ClaimUse, Class, Held, Wants};
use crate::convert::device_rule::TaintRule;
use inventory::Inventory;
pub(crate) use selectors::Selectors;

/// Without any one of these, devices that are held could pass for free.
const KINDS: [&str; 5] = [
    "DeviceClass",
    "DeviceTaintRule",
    "ResourceClaim",
    "ResourceClaimTemplate",
    "ResourceSlice",
];

const TOO_OLD: &str =
    "devices, while resource.k8s.io/v1 is not served, as it is from Kubernetes 1.34";

#[derive(Default)]
pub(crate) struct Devices {
    pub classes: BTreeMap<String, Class>,
    pub claims: BTreeMap<String, Claim>,
    pub templates: BTreeMap<String, Wants>,
    pub inventory: Inventory,
    pub selectors: Selectors,
    /// The kinds and keys of the claims and rules that cannot be read.
    pub unreadable: BTreeSet<(&'static str, String)>,
    /// Whether DRA is served only in versions that are not read.
    pub is_too_old: bool,
    /// What is not known of the cluster's devices, in words.
    blindness: Option<String>,
    /// By pod.
    uses: BTreeMap<String, Vec<ClaimUse>>,
    pods_by_claim: Index,
    pods_by_template: Index,
    claims_by_device: Index,
    /// The pools in which a device has changed hands.
    touched_pools: BTreeSet<String>,
    news: News,
}

/// What must be worked out again.
#[derive(Default)]
pub(crate) struct News {
    pub nodes: BTreeSet<String>,
    pub pods: BTreeSet<String>,
    /// The pods that request an extended resource.
    pub extended_resources: bool,
    /// The pods that do not exist yet.
    pub future_pods: bool,
    /// The devices that groups declare.
    pub declared: bool,
}

impl Devices {
    pub(crate) fn set_class(&mut self, name: &str, class: Option<Class>) {
        if replace(&mut self.classes, name, class).is_some() {
            let selectors = self
                .classes
                .get(name)
                .into_iter()
                .flat_map(|x| &x.selectors);
            self.selectors.set(("class", name), selectors);
            self.note_all();
        }
    }

    pub(crate) fn set_rule(&mut self, name: &str, rule: Option<TaintRule>) {
        if self.inventory.set_rule(name, rule) {
            self.note_all();
        }
    }

    pub(crate) fn set_template(&mut self, key: &str, wants: Option<Wants>) {
        if replace(&mut self.templates, key, wants).is_some() {
            let selectors = self
                .templates
                .get(key)
                .into_iter()
                .flat_map(Wants::selectors);
            self.selectors.set(("template", key), selectors);
            self.news
                .pods
                .extend(self.pods_by_template.get(key).cloned());
            self.news.future_pods = true;
        }
    }

    pub(crate) fn set_claim(&mut self, key: &str, claim: Option<Claim>) {
        let Some(old) = replace(&mut self.claims, key, claim) else {
            return;
        };
        let new = self.claims.get(key);
        for (claim, is_new) in [(old.as_ref(), false), (new, true)] {
            let Some(claim) = claim else { continue };
            for Held {
                id: device, pool, ..
            } in claim.allocation.iter().flat_map(|x| &x.devices)
            {
                match is_new {
                    true => self.claims_by_device.insert(device, key),
                    false => self.claims_by_device.remove(device, key),
                }
                self.touched_pools.insert(pool.clone());
            }
            self.news.future_pods |= !claim.is_from_template;
        }
        let selectors = new.into_iter().flat_map(|x| x.wants.selectors());
        self.selectors.set(("claim", key), selectors);
        self.news.pods.extend(self.pods_by_claim.get(key).cloned());
    }

    /// Records the claims of a pod that has come, changed or gone.
    pub(crate) fn set_user(&mut self, pod: &str, uses: Vec<ClaimUse>) {
        let old = self.uses.remove(pod).unwrap_or_default();
        for used in &old {
            self.pods_by_claim.remove(&used.claim, pod);
            self.pods_by_template.remove(&used.template, pod);
        }
        // Whether a shared claim can move depends on where its other pods are.
        for used in old.iter().chain(&uses).filter(|x| x.template.is_empty()) {
            let holders = self
                .claims
                .get(&used.claim)
                .into_iter()
                .flat_map(|x| &x.allocation);
            self.news
                .pods
                .extend(holders.flat_map(|x| &x.pods).cloned());
        }
        for used in &uses {
            self.pods_by_claim.insert(&used.claim, pod);
            self.pods_by_template.insert(&used.template, pod);
        }
        if !uses.is_empty() {
            self.uses.insert(pod.into(), uses);
        }
    }

    fn note_all(&mut self) {
        self.news.pods.extend(self.uses.keys().cloned());
        (self.news.extended_resources, self.news.future_pods) = (true, true);
    }

    /// Stores the shared devices. The rest is for the caller to do.
    pub(crate) fn settle(&mut self, store: &mut Store) -> News {
        let unlisted = KINDS
            .into_iter()
            .find(|kind| store.cluster().problems().contains_key(*kind));
        let blindness = (unlisted.map(|kind| format!("devices, while no {kind} can be listed")))
            .or_else(|| {
                let (kind, key) = self.unreadable.first()?;
                Some(format!("devices, while {kind} {key} cannot be read"))
            })
            .or_else(|| self.is_too_old.then(|| TOO_OLD.into()));
        store.set_problem("device selectors", self.selectors.admit());
        let fresh = self.selectors.take_fresh();
        self.news.declared = !fresh.is_empty();
        (self.inventory).settle(&mut self.selectors, &fresh, &mut self.touched_pools);
        if self.selectors.take_refusals() || blindness != self.blindness {
            self.blindness = blindness;
            self.note_all();
        }
        self.news.nodes.append(&mut self.inventory.former_nodes);
        for id in take(&mut self.inventory.former_shared) {
            store.set::<SharedDevice>(&id, None);
        }
        for name in take(&mut self.touched_pools) {
            let nodes = self
                .inventory
                .pools
                .get(&name)
                .into_iter()
                .flat_map(|x| &x.nodes);
            self.news.nodes.extend(nodes.cloned());
            for offered in self.as_held(&name, "") {
                let (id, nodes) = (offered.device.id.clone(), offered.nodes);
                let device = Some(offered.device);
                store.set(&id.clone(), Some(SharedDevice { id, device, nodes }));
            }
        }
        take(&mut self.news)
    }
}
