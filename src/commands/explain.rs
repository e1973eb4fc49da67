//! `plimsoll explain`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, bail};
use plimsoll_proto::v1::{ExplainRequest, ExplainResponse, Reason, SubjectKind};
use plimsoll_proto::words::{printable, short_name};

use crate::client::Target;
use crate::print::{Output, Page, json_of, label};

const WRONG_USAGE: u8 = 2;
const USAGE: &str =
    "name a pod/NAME, pod/NAMESPACE/NAME, node/NAME, group/NAME, buffer/NAME or request/NAME";

#[derive(clap::Args, Debug)]
#[command(
    after_help = "With the NAME of a pod, a buffer or a request, -n is its namespace. Otherwise it is Plimsoll's."
)]
pub struct Args {
    /// pod/NAME, pod/NAMESPACE/NAME, node/NAME, group/NAME, buffer/NAME or request/NAME
    #[arg(value_name = "KIND/NAME")]
    subject: String,
    /// The name, if it follows the kind as a word of its own
    name: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

pub async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let (kind, mut subject) = match parse(&args.subject, args.name.as_deref()) {
        Ok(parsed) => parsed,
        Err(error) => return Ok(fail(&error.to_string(), WRONG_USAGE)),
    };
    if matches!(
        kind,
        SubjectKind::Pod | SubjectKind::Buffer | SubjectKind::Request
    ) && !subject.contains('/')
    {
        let kube = &mut args.target.kube;
        let namespace = match kube.namespace.take() {
            Some(namespace) => namespace,
            // With --actuator, there need be no kubeconfig.
            None => kube
                .config()
                .await
                .map_or("default".into(), |x| x.default_namespace),
        };
        subject = format!("{namespace}/{subject}");
    }
    let actuator = args.target.connect().await?;
    let request = ExplainRequest {
        kind: kind.into(),
        subject,
    };
    let answer = match actuator
        .call(async |client| client.explain(request).await)
        .await
    {
        Ok(answer) => answer,
        Err(status) if status.code() == tonic::Code::NotFound => {
            return Ok(fail(status.message(), super::NO));
        }
        Err(status) => return Err(actuator.failure(&status)),
    };
    args.output
        .print(&json_of(&answer)?, |page| write(page, kind, &answer))?;
    Ok(ExitCode::SUCCESS)
}

fn fail(message: &str, code: u8) -> ExitCode {
    // Nowhere is left to report a failure of standard error.
    let _ = writeln!(std::io::stderr(), "error: {}", printable(message));
    code.into()
}

/// Takes kubectl's spellings, so that the output of `kubectl get -o name` can be pasted.
fn parse(subject: &str, name: Option<&str>) -> anyhow::Result<(SubjectKind, String)> {
    let (kind, name) = match name {
        Some(name) => (subject, name),
        None => subject.split_once('/').context(USAGE)?,
    };
    let lowered = kind.to_ascii_lowercase();
    let resource = lowered.split('.').next().unwrap_or_default();
    let kind = match resource.strip_suffix('s').unwrap_or(resource) {
        "pod" | "po" => SubjectKind::Pod,
        "node" | "no" => SubjectKind::Node,
        "buffer" | "capacitybuffer" | "cb" => SubjectKind::Buffer,
        "request" | "provisioningrequest" | "provreq" => SubjectKind::Request,
        "group" | "machineset" | "machinedeployment" | "machinepool" => SubjectKind::Group,
        _ => bail!("cannot explain a {kind:?}: {USAGE}"),
    };
    if name.split('/').any(str::is_empty) {
        bail!(USAGE);
    }
    // `MachineSet/NAMESPACE/NAME` is a group's id as it stands.
    let is_id = kind == SubjectKind::Group && name.matches('/').count() == 1;
    Ok((
        kind,
        if is_id && subject.ends_with(name) {
            subject
        } else {
            name
        }
        .into(),
    ))
}

/// The answer first, then what would change it and when, then what else stands in the way.
pub fn write(page: &mut Page, kind: SubjectKind, answer: &ExplainResponse) {
    let name = match kind {
        SubjectKind::Group => short_name(&answer.subject),
        _ => &answer.subject,
    };
    let mut headline = format!("{} {name}", label(kind));
    let repeats = |short: &Reason, long: &Reason| {
        long.message.len() > short.message.len()
            && long.message.contains(&short.message)
            && (&long.remedy, long.until_unix_ms) == (&short.remedy, short.until_unix_ms)
    };
    for reason in &answer.reasons {
        if reason.details.is_empty() && answer.reasons.iter().any(|x| repeats(reason, x)) {
            continue;
        }
        page.reason(&headline, reason, answer.now_unix_ms);
        headline = "Also".into();
    }
    if !answer.refusals.is_empty() {
        page.line("The guard refused the engine's plan:");
        page.verdicts(&answer.refusals);
    }
    page.waiting_for(&answer.waiting_for);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subjects_are_spelt_as_for_kubectl() {
        use SubjectKind::{Group, Node, Pod};
        for (subject, name, kind, id) in [
            ("pod/web", None, Pod, "web"),
            ("pods/shop/web", None, Pod, "shop/web"),
            ("po", Some("web"), Pod, "web"),
            ("Node/a.example.com", None, Node, "a.example.com"),
            ("machineset.machine.openshift.io/a", None, Group, "a"),
            ("MachineSet/ns/a", None, Group, "MachineSet/ns/a"),
            ("group/MachineSet/ns/a", None, Group, "MachineSet/ns/a"),
        ] {
            assert_eq!(parse(subject, name).unwrap(), (kind, id.into()));
        }
        for wrong in ["web", "pod/", "pod//web", "service/web", ""] {
            assert!(parse(wrong, None).unwrap_err().to_string().contains(USAGE));
        }
    }
}
