//! `plimsoll explain`.

use std::process::ExitCode;

use plimsoll_proto::v1::{ExplainRequest, ExplainResponse, Reason, SubjectKind};
use plimsoll_proto::words::short_name;

use super::subject::{Subject, WRONG_USAGE, fail};
use crate::ask::client::Target;
use crate::show::text::{Output, Page, count, json_of, label};

/// Of a list. `-o json` has them all.
const MOST_REASONS: usize = 100;

#[derive(clap::Args, Debug)]
#[command(
    after_help = "With the NAME of a pod, a workload, a buffer or a request, -n is its namespace. Otherwise it is Plimsoll's."
)]
pub struct Args {
    /// pod/NAME, pod/NAMESPACE/NAME, deployment/NAME, node/NAME, group/NAME, buffer/NAME or request/NAME;
    /// or pods, nodes or groups, for all of them by reason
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
    let subject = match Subject::parse(&args.subject, args.name.as_deref()) {
        Ok(parsed) => parsed,
        Err(error) => return Ok(fail(&error.to_string(), WRONG_USAGE)),
    };
    let (kind, subject) = (subject.kind, subject.id(&mut args.target.kube).await);
    let actuator = args.target.connect().await?;
    let request = ExplainRequest {
        kind: kind.into(),
        subject,
        ..Default::default()
    };
    let answer = match actuator
        .call(async |client| client.explain(request).await)
        .await
    {
        Ok(answer) => answer,
        Err(status) if status.code() == tonic::Code::NotFound => {
            return Ok(fail(status.message(), crate::show::NO));
        }
        Err(status) => return Err(actuator.failure(&status)),
    };
    args.output
        .print(&json_of(&answer)?, |page| write(page, kind, &answer))?;
    Ok(ExitCode::SUCCESS)
}

/// The answer first, then what would change it and when, then what else stands in the way.
pub fn write(page: &mut Page, kind: SubjectKind, answer: &ExplainResponse) {
    if answer.subject.is_empty() || kind == SubjectKind::Workload {
        return write_list(page, kind, answer);
    }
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

fn write_list(page: &mut Page, kind: SubjectKind, answer: &ExplainResponse) {
    let reasons = &answer.reasons;
    let subjects: usize = reasons.iter().map(|reason| reason.subjects.len()).sum();
    match kind {
        SubjectKind::Pod if reasons.is_empty() => page.line("No pod is pending."),
        SubjectKind::Pod => {
            let (pods, reasons) = (
                count(subjects, "pending pod"),
                count(reasons.len(), "reason"),
            );
            page.line(&format!("{pods}, for {reasons}."));
        }
        _ if reasons.is_empty() => page.line(&format!("Nothing holds any {}.", label(kind))),
        _ => {}
    }
    page.reasons(reasons.iter().take(MOST_REASONS), answer.now_unix_ms);
    if let more @ 1.. = reasons.len().saturating_sub(MOST_REASONS) {
        page.line(&format!("… and {more} more reasons, which -o json shows."));
    }
    page.waiting_for(&answer.waiting_for);
}
