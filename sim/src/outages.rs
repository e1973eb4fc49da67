//! What a cloud does to many nodes at once: it takes spot instances back, and loses a zone.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::{
    Error, Kind, Object, Outcome, Stage,
    object::{items, text},
};

const ZONE: &str = "topology.kubernetes.io/zone";
const NOTICE: &str = "Terminating";

impl Stage {
    /// The cloud gives notice that it takes a spot node back.
    pub async fn reclaim(&self, name: &str) -> Result<(), Error> {
        let path = Kind::NODE.path("", name);
        let node = self.api.get(&path).await?;
        let mut conditions = items(&node["status"]["conditions"]).to_vec();
        conditions.retain(|x| x["type"] != NOTICE);
        conditions.push(
            json!({"type": NOTICE, "status": "True", "lastTransitionTime": self.clock.stamp()}),
        );
        let status = json!({"status": {"conditions": conditions}});
        self.api
            .patch(&format!("{path}/status"), &status)
            .await
            .map(drop)
    }

    /// The same for up to so many nodes of a group.
    pub async fn reclaim_in(&self, group: &str, most: usize) -> Result<(), Error> {
        let names: Vec<String> = self.look(|view| {
            let members = view.all_machines().filter(|x| {
                !x.is_deleting() && view.group_of(x).is_some_and(|x| x.name() == group)
            });
            let nodes = members
                .filter_map(|x| view.node_of(x))
                .filter(|x| x.condition(NOTICE).is_none());
            nodes.take(most).map(|x| x.name().into()).collect()
        });
        for name in names {
            self.reclaim(&name).await?;
        }
        Ok(())
    }

    /// Stops each node whose notice is this old, and deletes its Machine, as a MachineHealthCheck does.
    pub async fn take_back(&self, notice: Duration) -> Result<(), Error> {
        let is_due = |node: &&Object| {
            let given = node
                .condition(NOTICE)
                .and_then(|x| text(&x["lastTransitionTime"]).parse::<Timestamp>().ok());
            given.is_some_and(|given| {
                self.clock.now().duration_since(given).unsigned_abs() >= notice
            })
        };
        let due: Vec<(String, String)> = self.look(|view| {
            let due = |machine: &Object| {
                Some((
                    view.node_of(machine).filter(is_due)?.name().into(),
                    machine.path(),
                ))
            };
            view.all_machines()
                .filter(|x| !x.is_deleting())
                .filter_map(due)
                .collect()
        });
        for (node, machine) in due {
            self.set_node_ready(&node, false).await?;
            self.api.delete(&machine).await?;
        }
        Ok(())
    }

    /// While a zone is down, its nodes do not answer, and its groups' new machines do not join.
    pub async fn set_zone_up(&self, zone: &str, is_up: bool) -> Result<(), Error> {
        let (from, to) = if is_up {
            (Outcome::NeverJoins, Outcome::Joins)
        } else {
            (Outcome::Joins, Outcome::NeverJoins)
        };
        let mut has_group = false;
        self.direct(|shared| {
            for shape in shared
                .shapes
                .values_mut()
                .filter(|x| x.labels.get(ZONE).is_some_and(|x| x == zone))
            {
                has_group = true;
                shape.outcome = if shape.outcome == from {
                    to
                } else {
                    shape.outcome
                };
            }
        });
        let nodes: Vec<String> = self.look(|view| {
            let is_gone = |node: &Object| {
                view.all_machines()
                    .any(|x| x.phase() == "Failed" && x.node_name() == Some(node.name()))
            };
            let inside = view
                .nodes()
                .filter(|x| x.labels()[ZONE] == zone && !is_gone(x));
            inside.map(|x| x.name().into()).collect()
        });
        if !has_group && nodes.is_empty() {
            return Err(Error::Missing(format!(
                "group or Node with the label {ZONE}={zone}"
            )));
        }
        for node in nodes {
            self.set_node_ready(&node, is_up).await?;
        }
        Ok(())
    }
}
