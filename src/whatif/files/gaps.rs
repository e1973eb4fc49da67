//! What the files lack or hold in vain, so that an answer is not mistaken for the cluster's.

mod kinds;
mod platform;
mod pods;

use std::collections::BTreeSet;

use plimsoll_proto::words::brief;
use serde_json::Value;

use super::Document;

/// API groups whose objects scale workloads.
const POD_AUTOSCALING: [&str; 3] = ["autoscaling", "autoscaling.k8s.io", "keda.sh"];
/// The workloads whose controllers the stand-in cluster has, with their API groups.
const SIMULATED: [(&str, &str); 5] = [
    ("apps", "DaemonSet"),
    ("apps", "Deployment"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("batch", "Job"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Plan,
    /// It makes Machines, Nodes and Pods itself.
    Simulate,
}

/// Adds the objects that follow from the others, and gives a sentence for each gap.
pub fn fill_gaps(documents: &mut Vec<Document>, purpose: Purpose) -> Vec<String> {
    let mut notes = kinds::missing(documents, purpose);
    notes.extend(pods::missing(documents, purpose));
    notes.extend(platform::supply(documents));
    notes.extend(nodes_without_status(documents));
    notes.extend(misplaced_priorities(documents));
    notes.extend(passed_over(documents, purpose));
    notes
}

impl Document {
    fn group(&self) -> &str {
        let api_version = self.text("/apiVersion");
        api_version.split_once('/').map_or("", |(group, _)| group)
    }

    fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    fn has(&self, pointer: &str) -> bool {
        self.value.pointer(pointer).is_some()
    }

    /// The list at a JSON pointer, or an empty one.
    fn items(&self, pointer: &str) -> &[Value] {
        let list = self.value.pointer(pointer).and_then(Value::as_array);
        list.map_or(&[], Vec::as_slice)
    }

    fn makes_pods(&self) -> bool {
        self.has("/spec/template/spec/containers") || self.has("/spec/jobTemplate")
    }

    pub(crate) fn is_priority_table(&self) -> bool {
        self.is("", "ConfigMap")
            && self.text("/metadata/name") == "cluster-autoscaler-priority-expander"
    }
}

fn nodes_without_status(documents: &[Document]) -> Option<String> {
    let node = (documents.iter()).find(|x| x.is("", "Node") && !x.has("/status"))?;
    Some(format!(
        "{} has no status, as in a cleaned dump, so it counts as unready and without room.",
        brief(&node.id(), 200)
    ))
}

fn misplaced_priorities(documents: &[Document]) -> Option<String> {
    let tables = documents.iter().filter(|x| x.is_priority_table());
    let namespace = (tables.map(|x| x.text("/metadata/namespace")))
        .find(|x| !matches!(*x, "" | "openshift-machine-api" | "kube-system"))?;
    Some(format!(
        "The priority table is in the namespace {}, so only a Plimsoll that runs there reads it.",
        brief(namespace, 80)
    ))
}

/// Objects that would change the demand for nodes.
fn passed_over(documents: &[Document], purpose: Purpose) -> Option<String> {
    let is_passed_over = |x: &&Document| {
        POD_AUTOSCALING.contains(&x.group())
            || match purpose {
                Purpose::Plan => x.kind() == "Timeline",
                Purpose::Simulate => {
                    x.kind() == "MachineHealthCheck"
                        || (x.makes_pods() && !SIMULATED.contains(&(x.group(), x.kind())))
                }
            }
    };
    let name = |x: &Document| {
        let is_bounded = purpose == Purpose::Simulate && x.kind() == "HorizontalPodAutoscaler";
        let but = if is_bounded {
            " (but for its bounds)"
        } else {
            ""
        };
        format!("{} of {}{but}", x.kind(), x.text("/apiVersion"))
    };
    let kinds: BTreeSet<_> = documents.iter().filter(is_passed_over).map(name).collect();
    let listed = brief(&Vec::from_iter(kinds).join(", "), 600);
    (!listed.is_empty())
        .then(|| format!("Nothing here acts on these, so they are ignored: {listed}."))
}
