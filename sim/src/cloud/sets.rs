//! MachineSets follow their MachineDeployment, and Machines follow their MachineSet.

use serde_json::{Value, json};

use super::{Cloud, machines::FINALIZER, victims};
use crate::{
    Error, Object, View, manifest,
    object::{entries, merged},
};

const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";
/// The most Machines that one set creates in one pass.
const BURST: usize = 500;

impl Cloud {
    /// Resizes the newest set, or under OnDelete shrinks the oldest. A rollout makes no other progress.
    pub(super) async fn sync_deployment(
        &mut self,
        view: View<'_>,
        deployment: &Object,
    ) -> Result<(), Error> {
        if is_paused(deployment) {
            return Ok(());
        }
        let mut sets: Vec<_> = view
            .sets()
            .filter(|set| set.is_owned_by(deployment))
            .collect();
        sets.sort_by_key(|set| {
            set.annotation(REVISION)
                .and_then(|revision| revision.parse::<u64>().ok())
        });
        let Some((newest, older)) = sets.split_last() else {
            return self.api.create(&self.first_set(deployment)).await.map(drop);
        };
        let in_older: usize = older.iter().map(|set| set.replicas()).sum();
        let surplus = (in_older + newest.replicas()).saturating_sub(deployment.replicas());
        let oldest = (older.iter().filter(|set| set.replicas() > 0))
            .min_by_key(|set| (set.created(), set.name()));
        let (set, wanted) = match oldest.filter(|_| surplus > 0 && rolls_on_delete(deployment)) {
            Some(oldest) => (oldest, oldest.replicas().saturating_sub(surplus)),
            None => (newest, deployment.replicas().saturating_sub(in_older)),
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

    fn first_set(&self, deployment: &Object) -> Value {
        let (name, spec) = (deployment.name(), &deployment["spec"]);
        let own_label = json!({"cluster.x-k8s.io/deployment-name": name});
        let template = merged(
            spec["template"].clone(),
            &json!({"metadata": {"labels": own_label}}),
        );
        let set_spec = json!({"clusterName": spec["clusterName"], "replicas": deployment.replicas(),
                              "selector": spec["selector"], "template": template});
        json!({
            "apiVersion": self.flavor.api_version(), "kind": "MachineSet",
            "metadata": {
                "name": format!("{name}-r1"), "namespace": deployment.namespace(),
                "ownerReferences": deployment.as_owner(), "labels": template["metadata"]["labels"],
                // A set inherits its deployment's annotations, the bounds among them.
                "annotations": merged(deployment["metadata"]["annotations"].clone(), &json!({REVISION: "1"})),
            },
            "spec": merged(set_spec, &manifest::delete_policy(self.flavor, false, victims::policy(deployment))),
        })
    }

    pub(super) async fn sync_set(&mut self, view: View<'_>, set: &Object) -> Result<(), Error> {
        if is_paused(set) {
            return Ok(());
        }
        let members = view
            .all_machines()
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
        let live = self
            .api
            .list(&self.flavor.machine(), set.namespace(), "")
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
        loop {
            self.serial += 1;
            let machine = json!({
                "apiVersion": self.flavor.api_version(), "kind": "Machine", "spec": template["spec"],
                "metadata": {
                    "name": format!("{group}-{:03}", self.serial), "namespace": set.namespace(),
                    "labels": template["metadata"]["labels"], "ownerReferences": set.as_owner(),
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

fn rolls_on_delete(deployment: &Object) -> bool {
    let spec = &deployment["spec"];
    [&spec["rollout"]["strategy"], &spec["strategy"]]
        .iter()
        .any(|x| x["type"] == "OnDelete")
}

fn is_paused(group: &Object) -> bool {
    group.annotation("cluster.x-k8s.io/paused").is_some()
}
