//! A volume and a claim that name each other are bound, until the claim goes. None is provisioned.

use std::mem::take;

use serde_json::json;

use crate::{Kind, Object, Write, object::text, store::Store};

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

#[derive(Default)]
pub struct Volumes {
    /// The namespaces and names of the claims that may have found their volume.
    due: Vec<(String, String)>,
    gone_claims: Vec<Object>,
    /// The claims of generic ephemeral volumes whose pods have gone.
    orphans: Vec<Object>,
}

impl Volumes {
    pub fn hear(&mut self, store: &Store, write: &Write) {
        let object = &write.object;
        if write.kind == Kind::POD && write.is_gone {
            (self.orphans).extend(store.objects.owned_by(&Kind::CLAIM, object).cloned());
        } else if write.kind == Kind::CLAIM && write.is_gone {
            self.gone_claims.push(object.clone());
        } else if write.kind == Kind::CLAIM {
            (self.due).push((object.namespace().into(), object.name().into()));
        } else if write.kind == Kind::VOLUME {
            let claim = &object["spec"]["claimRef"];
            (self.due).push((
                text(&claim["namespace"]).into(),
                text(&claim["name"]).into(),
            ));
        }
    }

    pub fn sync(&mut self, store: &mut Store) {
        for claim in take(&mut self.gone_claims) {
            if let Some(volume) = volume_of(store, &claim) {
                release(store, &volume);
            }
        }
        for (namespace, name) in take(&mut self.due) {
            if let Some(claim) = store.objects.get(&Kind::CLAIM, &namespace, &name).cloned() {
                bind(store, &claim);
            }
        }
        for orphan in take(&mut self.orphans) {
            if let Some(claim) = store.objects.by_key(&Kind::CLAIM, orphan.key()).cloned() {
                store.delete(&Kind::CLAIM, &claim, None);
            }
        }
    }
}

fn volume_of(store: &Store, claim: &Object) -> Option<Object> {
    let volume = (store.objects).get(&Kind::VOLUME, "", text(&claim["spec"]["volumeName"]))?;
    let holder = &volume["spec"]["claimRef"];
    (holder["namespace"] == claim.namespace() && holder["name"] == claim.name())
        .then(|| volume.clone())
}

fn bind(store: &mut Store, claim: &Object) {
    let Some(volume) = volume_of(store, claim).filter(|x| x.phase() != "Released") else {
        return;
    };
    store.patch(
        &Kind::VOLUME,
        &volume,
        &json!({"status": {"phase": "Bound"}}),
    );
    let patch =
        json!({"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "status": {"phase": "Bound"}});
    store.patch(&Kind::CLAIM, claim, &patch);
}

fn release(store: &mut Store, volume: &Object) {
    let volume = store.patch(
        &Kind::VOLUME,
        volume,
        &json!({"status": {"phase": "Released"}}),
    );
    if volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete" {
        store.delete(&Kind::VOLUME, &volume, None);
    }
}
