//! MachineSets follow their MachineDeployment, and Machines follow their MachineSet.

use serde_json::{Value, json};

use super::{Cloud, machines::FINALIZER, rollout, victims};
use crate::{
    Error, Object, View,
    lock::lock,
    manifest,
    object::{entries, merged, text},
};

const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";
/// The most Machines that one set creates in one pass.
const BURST: usize = 500;

impl Cloud {
    /// Resizes the newest set, or under OnDelete shrinks the oldest. Unless rollouts run, that is all.
    pub(super) async fn sync_deployment(
        &mut self,
        view: View<'_>,
        deployment: &Object,
    ) -> Result<(), Error> {
        if is_paused(deployment) {
            return Ok(());
        }
        let mut sets = view.sets_in(deployment);
        sets.sort_by_key(|set| revision(set));
        let Some((newest, older)) = sets.split_last() else {
            let first = self.new_set(deployment, 1, deployment.replicas());
            return self.api.create(&first).await.map(drop);
        };
        let rolls_out = lock(&self.shared).rolls_out && !rolls_on_delete(deployment);
        let recipe = |group: &Object| group["spec"]["template"]["spec"].clone();
        if rolls_out && recipe(newest) != recipe(deployment) {
            let next = self.new_set(deployment, revision(newest).unwrap_or(0) + 1, 0);
            return self.api.create(&next).await.map(drop);
        }
        let in_older: usize = older.iter().map(|set| set.replicas()).sum();
        let surplus = (in_older + newest.replicas()).saturating_sub(deployment.replicas());
        let oldest = (older.iter().filter(|set| set.replicas() > 0))
            .min_by_key(|set| (set.created(), set.name()));
        let (set, wanted) = match oldest.filter(|_| surplus > 0 && rolls_on_delete(deployment)) {
            Some(oldest) => (*oldest, oldest.replicas().saturating_sub(surplus)),
            None if rolls_out && in_older > 0 => {
                rollout::next_step(view, deployment, newest, older)
            }
            None => (*newest, deployment.replicas().saturating_sub(in_older)),
        };
        if set.replicas() != wanted {
            // As in the real controller, nothing stops a size that was read a moment ago.
            let resize = json!({"spec": {"replicas": wanted}});
            self.api.patch(&set.path(), &resize).await?;
        }
        let size = sets
            .iter()
            .filter_map(|set| set["status"]["replicas"].as_u64())
            .fold(0, u64::saturating_add);
        self.report(deployment, size).await
    }

    fn new_set(&self, deployment: &Object, revision: u64, replicas: usize) -> Value {
        let (name, spec) = (deployment.name(), &deployment["spec"]);
        let own_label = json!({"cluster.x-k8s.io/deployment-name": name});
        let template = merged(
            spec["template"].clone(),
            &json!({"metadata": {"labels": own_label}}),
        );
        let set_spec = json!({"clusterName": spec["clusterName"], "replicas": replicas,
                              "selector": spec["selector"], "template": template});
        json!({
            "apiVersion": self.flavor.api_version(), "kind": "MachineSet",
            "metadata": {
                "name": format!("{name}-r{revision}"), "namespace": deployment.namespace(),
                "ownerReferences": deployment.as_owner(), "labels": template["metadata"]["labels"],
                // A set inherits its deployment's annotations, the bounds among them.
                "annotations": merged(deployment["metadata"]["annotations"].clone(), &json!({REVISION: revision.to_string()})),
            },
            "spec": merged(set_spec, &manifest::delete_policy(self.flavor, false, victims::policy(deployment))),
        })
    }

    pub(super) async fn sync_set(&mut self, view: View<'_>, set: &Object) -> Result<(), Error> {
        if is_paused(set) {
            return Ok(());
        }
        let members = view
            .owned_by(set)
            .filter(|machine| machine.is_counted_by(set));
        let (mut counted, mut leaving) = (0, 0);
        for machine in members.filter(|machine| self.flavor.counts(machine)) {
            counted += 1;
            leaving += usize::from(machine.is_deleting());
        }
        if (counted - leaving..=counted).contains(&set.replicas()) {
            return self.report(set, counted as u64).await;
        }
        // The copy may lack Machines that the last pass created or deleted.
        let labels = entries(&set["spec"]["selector"]["matchLabels"]);
        let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={}", text(value))));
        // A Machine without labels counts too, and no selector finds it.
        let is_labelled = view
            .owned_by(set)
            .all(|x| entries(x.labels()).next().is_some());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(
                (is_labelled && set.kind_name() == "MachineSet")
                    .then(|| ("labelSelector", labels.join(","))),
            )
            .finish();
        let live = self
            .api
            .list(&self.flavor.of(set).machine(), set.namespace(), &query)
            .await?;
        let ranked = victims::in_order(view, set, live.iter());
        for _ in 0..set.replicas().saturating_sub(ranked.len()).min(BURST) {
            self.create_machine(set).await?;
        }
        for victim in ranked
            .iter()
            .take(ranked.len().saturating_sub(set.replicas()))
        {
            if !victim.is_deleting() {
                self.api.delete(&victim.path()).await?;
            }
        }
        Ok(())
    }

    async fn create_machine(&mut self, set: &Object) -> Result<(), Error> {
        let template = &set["spec"]["template"];
        let group = if set.owner_kind() == "MachineDeployment" {
            set.owner_name()
        } else {
            set.name()
        };
        let mut labels = template["metadata"]["labels"].clone();
        if set.kind_name() == "MachinePool" {
            let own = json!({"cluster.x-k8s.io/pool-name": group, "cluster.x-k8s.io/cluster-name": set["spec"]["clusterName"]});
            labels = merged(labels, &own);
        }
        loop {
            self.serial += 1;
            let machine = json!({
                "apiVersion": set["apiVersion"], "kind": "Machine", "spec": template["spec"],
                "metadata": {
                    "name": format!("{group}-{:03}", self.serial), "namespace": set.namespace(),
                    "labels": labels, "ownerReferences": set.as_owner(),
                    "finalizers": [FINALIZER],
                },
            });
            match self.api.create(&machine).await {
                Err(error) if error.code() == Some(409) => {}
                result => return result.map(drop),
            }
        }
    }

    async fn report(&self, group: &Object, size: u64) -> Result<(), Error> {
        let status =
            json!({"replicas": size, "observedGeneration": group["metadata"]["generation"]});
        if entries(&status).any(|(field, value)| group["status"][field] != *value) {
            self.api.update_status(group, status).await?;
        }
        Ok(())
    }
}

fn revision(set: &Object) -> Option<u64> {
    set.annotation(REVISION)?.parse().ok()
}

fn rolls_on_delete(deployment: &Object) -> bool {
    let spec = &deployment["spec"];
    [&spec["rollout"]["strategy"], &spec["strategy"]]
        .iter()
        .any(|x| x["type"] == "OnDelete")
}

fn is_paused(group: &Object) -> bool {
    group.annotation("cluster.x-k8s.io/paused").is_some()
}
