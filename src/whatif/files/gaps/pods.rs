//! Signs that the files hold only some of the pods. A node whose pods are missing looks unneeded.

use std::collections::BTreeSet;

use plimsoll_proto::words::brief;

use super::{Document, Purpose};

const CAVEAT: &str =
    "A node that runs other pods looks emptier than it is, and may wrongly be called unneeded.";
/// Where a saved controller or budget counts its pods.
const COUNTS: [&str; 4] = [
    "replicas",
    "active",
    "currentNumberScheduled",
    "expectedPods",
];

pub fn missing(documents: &[Document], purpose: Purpose) -> Vec<String> {
    let pods = documents.iter().filter(|x| x.is("", "Pod"));
    let with_pods: BTreeSet<&str> = pods.map(namespace).collect();
    if with_pods.is_empty() {
        return Vec::new();
    }
    let unplanned = unapplied_workload(documents).filter(|_| purpose == Purpose::Plan);
    (only_the_platforms(documents, &with_pods))
        .or_else(|| left_out(documents, &with_pods))
        .into_iter()
        .chain(unplanned)
        .collect()
}

fn namespace(document: &Document) -> &str {
    match document.text("/metadata/namespace") {
        "" => "default",
        given => given,
    }
}

fn only_the_platforms(documents: &[Document], with_pods: &BTreeSet<&str>) -> Option<String> {
    let is_openshifts = |name: &&str| *name == "openshift" || name.starts_with("openshift-");
    // A must-gather has the namespace `default` too.
    let takes_default = with_pods.iter().any(is_openshifts);
    let is_the_platforms = |name: &&str| {
        is_openshifts(name) || name.starts_with("kube-") || (takes_default && *name == "default")
    };
    let is_gathered = (documents.iter()).any(|x| x.file.contains("cluster-scoped-resources"));
    (is_gathered || with_pods.iter().all(is_the_platforms)).then(|| {
        format!(
            "The files seem to hold only the platform's own pods, as a must-gather does. {CAVEAT}"
        )
    })
}

fn left_out(documents: &[Document], with_pods: &BTreeSet<&str>) -> Option<String> {
    let counts_pods = |x: &&Document| {
        (x.makes_pods() || x.kind() == "PodDisruptionBudget")
            && (COUNTS.iter()).any(|count| x.value["status"][count].as_u64() > Some(0))
    };
    let mut counting = documents.iter().filter(counts_pods);
    let witness = counting.find(|x| !with_pods.contains(namespace(x)))?;
    Some(format!(
        "The files hold no pod of the namespace {}, though {} has some. {CAVEAT}",
        brief(namespace(witness), 80),
        brief(&witness.id(), 200)
    ))
}

/// A manifest that lies beside a dump, and that no cluster has seen.
fn unapplied_workload(documents: &[Document]) -> Option<String> {
    let is_unapplied = |x: &&Document| {
        x.makes_pods() && x.kind() != "DaemonSet" && !x.has("/status") && !x.has("/metadata/uid")
    };
    let owners: BTreeSet<&str> = (documents.iter())
        .flat_map(|x| x.items("/metadata/ownerReferences"))
        .filter_map(|owner| owner["name"].as_str())
        .collect();
    let mut unapplied = documents.iter().filter(is_unapplied);
    let workload = unapplied.find(|x| !owners.contains(x.text("/metadata/name")))?;
    Some(format!(
        "{} owns no pod in the files. `plimsoll simulate` makes pods from workloads; `plan` does not.",
        brief(&workload.id(), 200)
    ))
}
