//! OpenShift's Infrastructure names the platform, whose zone labels similar groups may differ in.

use serde_json::json;

use super::Document;

/// Each platform, the start of the kind of its provider spec, and the scheme of its provider IDs.
const PLATFORMS: [(&str, &str, &str); 5] = [
    ("AWS", "AWS", "aws:"),
    ("Azure", "Azure", "azure:"),
    ("GCP", "GCP", "gce:"),
    ("IBMCloud", "IBMCloud", "ibm:"),
    ("Nutanix", "Nutanix", "nutanix:"),
];

/// Adds the Infrastructure if it is missing and the other objects tell the platform. It matters
/// only where several groups could be balanced.
pub fn supply(documents: &mut Vec<Document>) -> Option<String> {
    let all = || documents.iter();
    let sets = all().filter(|x| x.is("machine.openshift.io", "MachineSet"));
    if sets.count() < 2
        || !all().any(|x| x.kind() == "Node")
        || all().any(|x| x.is("config.openshift.io", "Infrastructure"))
    {
        return None;
    }
    let told = all().find_map(|document| {
        let spec = document.text("/spec/template/spec/providerSpec/value/kind");
        let id = document.text("/spec/providerID");
        let (platform, ..) = (PLATFORMS.iter())
            .find(|(_, kind, scheme)| spec.starts_with(kind) || id.starts_with(scheme))?;
        Some((platform, document.clone()))
    });
    let Some((platform, witness)) = told else {
        let note = "The files hold no Infrastructure, so groups that differ in a platform's own zone labels are not balanced.";
        return all().any(|x| x.kind() == "Machine").then(|| note.into());
    };
    let value = json!({"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure",
        "metadata": {"name": "cluster"}, "status": {"platformStatus": {"type": platform}}});
    documents.push(Document { value, ..witness });
    Some(format!(
        "The files hold no Infrastructure, so the platform is taken to be {platform}."
    ))
}
