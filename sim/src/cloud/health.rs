//! The conditions in which a Machine of Cluster API repeats what its Node says.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Cloud;
use crate::{
    Error, Object, View,
    object::{items, text},
    view::NODE_CONDITIONS,
};

impl Cloud {
    /// Keeps those true to life that the Machine has.
    pub(super) async fn report_health(
        &mut self,
        view: View<'_>,
        machine: &Object,
    ) -> Result<(), Error> {
        let status = &machine["status"];
        let lists = [&status["conditions"], &status["v1beta2"]["conditions"]].map(items);
        if !lists.iter().copied().flatten().any(is_about_the_node) {
            return Ok(());
        }
        let seen = ("node seen", machine.uid().to_owned());
        let truth = match view.node_of(machine) {
            Some(node) => {
                self.since.entry(seen).or_insert_with(Instant::now);
                (node.condition("Ready")).map_or("Unknown", |ready| text(&ready["status"]))
            }
            None if self.since.contains_key(&seen) => "False",
            // Its Node is in another cluster, of which nothing is known here.
            None => return Ok(()),
        };
        let is_stale = |x: &Value| is_about_the_node(x) && x["status"] != truth;
        let renewed = |x: &Value| match is_stale(x) {
            true => {
                json!({"type": x["type"], "status": truth, "lastTransitionTime": self.clock.stamp()})
            }
            false => x.clone(),
        };
        let [plain, nested] = lists.map(|list| {
            let has_news = list.iter().any(is_stale);
            has_news.then(|| json!({"conditions": Value::from_iter(list.iter().map(renewed))}))
        });
        if plain.is_none() && nested.is_none() {
            return Ok(());
        }
        let mut patch = plain.unwrap_or(json!({}));
        if let Some(nested) = nested {
            patch["v1beta2"] = nested;
        }
        self.api.update_status(machine, patch).await.map(drop)
    }
}

fn is_about_the_node(condition: &Value) -> bool {
    NODE_CONDITIONS.contains(&text(&condition["type"]))
}
