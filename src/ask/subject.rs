//! What a question is about, in kubectl's spellings, so that the output of `kubectl get -o name` can be pasted.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, bail};
use plimsoll_proto::v1::SubjectKind;
use plimsoll_proto::words::printable;

use crate::flags::KubeFlags;

pub const WRONG_USAGE: u8 = 2;
const USAGE: &str = "name a pod/NAME, pod/NAMESPACE/NAME, deployment/NAME, node/NAME, group/NAME, buffer/NAME or request/NAME";

#[derive(Debug, PartialEq)]
pub struct Subject {
    pub kind: SubjectKind,
    /// Of a workload, such as `Deployment/`.
    prefix: &'static str,
    /// Empty for all of the kind.
    pub name: String,
}

impl Subject {
    pub fn parse(subject: &str, name: Option<&str>) -> anyhow::Result<Self> {
        let (word, name) = match (name, subject.split_once('/')) {
            (None, Some((kind, name))) => (kind, Some(name)),
            _ => (subject, name),
        };
        let known = kind_of(word).with_context(|| format!("there is no kind {word:?}: {USAGE}"));
        let (kind, prefix) = known?;
        let name = match name {
            None if matches!(
                kind,
                SubjectKind::Pod | SubjectKind::Node | SubjectKind::Group
            ) =>
            {
                ""
            }
            Some(name) if !name.split('/').any(str::is_empty) => name,
            _ => bail!(USAGE),
        };
        // `MachineSet/NAMESPACE/NAME` is a group's id as it stands.
        let is_id = kind == SubjectKind::Group && name.matches('/').count() == 1;
        let name = if is_id && subject.ends_with(name) {
            subject
        } else {
            name
        }
        .into();
        Ok(Self { kind, prefix, name })
    }

    /// Its id in the contract. If that needs a namespace, `-n` is taken for it.
    pub async fn id(&self, kube: &mut KubeFlags) -> String {
        let Self { kind, prefix, name } = self;
        if matches!(kind, SubjectKind::Node | SubjectKind::Group)
            || name.is_empty()
            || name.contains('/')
        {
            return format!("{prefix}{name}");
        }
        let namespace = match kube.namespace.take() {
            Some(namespace) => namespace,
            // With --actuator, there need be no kubeconfig.
            None => (kube.config().await).map_or("default".into(), |x| x.default_namespace),
        };
        format!("{prefix}{namespace}/{name}")
    }
}

fn kind_of(word: &str) -> Option<(SubjectKind, &'static str)> {
    let lowered = word.to_ascii_lowercase();
    let resource = lowered.split('.').next().unwrap_or_default();
    let find = |name: &str| {
        Some(match name {
            "pod" | "po" | "pending" => (SubjectKind::Pod, ""),
            "node" | "no" => (SubjectKind::Node, ""),
            "buffer" | "capacitybuffer" | "cb" => (SubjectKind::Buffer, ""),
            "request" | "provisioningrequest" | "provreq" => (SubjectKind::Request, ""),
            "group" | "machineset" | "machinedeployment" | "machinepool" => {
                (SubjectKind::Group, "")
            }
            "deployment" | "deploy" => (SubjectKind::Workload, "Deployment/"),
            "statefulset" | "sts" => (SubjectKind::Workload, "StatefulSet/"),
            "replicaset" | "rs" => (SubjectKind::Workload, "ReplicaSet/"),
            "daemonset" | "ds" => (SubjectKind::Workload, "DaemonSet/"),
            "job" => (SubjectKind::Workload, "Job/"),
            _ => return None,
        })
    };
    find(resource).or_else(|| find(resource.strip_suffix('s')?))
}

pub fn fail(message: &str, code: u8) -> ExitCode {
    // Nowhere is left to report a failure of standard error.
    let _ = writeln!(std::io::stderr(), "error: {}", printable(message));
    code.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subjects_are_spelt_as_for_kubectl() {
        use SubjectKind::{Group, Node, Pod, Workload};
        for (subject, name, kind, id) in [
            ("pod/web", None, Pod, "web"),
            ("pods/shop/web", None, Pod, "shop/web"),
            ("pods", None, Pod, ""),
            ("deployment.apps/web", None, Workload, "Deployment/web"),
            ("sts", Some("db"), Workload, "StatefulSet/db"),
            ("po", Some("web"), Pod, "web"),
            ("Node/a.example.com", None, Node, "a.example.com"),
            ("machineset.machine.openshift.io/a", None, Group, "a"),
            ("MachineSet/ns/a", None, Group, "MachineSet/ns/a"),
            ("group/MachineSet/ns/a", None, Group, "MachineSet/ns/a"),
        ] {
            let parsed = Subject::parse(subject, name).unwrap();
            assert_eq!(
                (parsed.kind, [parsed.prefix, &parsed.name].concat()),
                (kind, id.into())
            );
        }
        for wrong in ["web", "pod/", "pod//web", "service/web", "deployment", ""] {
            assert!(
                Subject::parse(wrong, None)
                    .unwrap_err()
                    .to_string()
                    .contains(USAGE)
            );
        }
    }
}
