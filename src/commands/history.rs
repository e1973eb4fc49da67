//! `plimsoll history`.

use std::process::ExitCode;
use std::time::Duration;

use plimsoll_proto::v1::{GetHistoryRequest, GetHistoryResponse, SubjectKind};

use super::subject::{Subject, WRONG_USAGE, fail};
use crate::client::{Target, stored_history};
use crate::flags::values;
use crate::print::{Output, Page, Tone, json_of};

const MOST_SHOWN: usize = 50;

#[derive(clap::Args, Debug)]
#[command(after_help = "With the NAME of a pod, -n is its namespace. Otherwise it is Plimsoll's.")]
pub struct Args {
    /// node/NAME, group/NAME or pod/NAME [default: every operation]
    #[arg(value_name = "KIND/NAME")]
    subject: Option<String>,
    /// The name, if it follows the kind as a word of its own
    name: Option<String>,
    /// Only what ended within this time, such as 24h or 7d
    #[arg(long, value_name = "DURATION", value_parser = span)]
    since: Option<Duration>,
    /// Print every operation, not only the last 50
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

/// Go's durations have no days.
fn span(text: &str) -> Result<Duration, String> {
    match text.strip_suffix('d').map(str::parse::<u16>) {
        Some(Ok(days)) => Ok(Duration::from_hours(24 * u64::from(days))),
        _ => values::duration(text),
    }
}

pub async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let mut request = GetHistoryRequest::default();
    if let Some(subject) = &args.subject {
        let subject = match Subject::parse(subject, args.name.as_deref()) {
            Ok(subject) => subject,
            Err(error) => return Ok(fail(&error.to_string(), WRONG_USAGE)),
        };
        request.subject = subject.id(&mut args.target.kube).await;
        request.set_kind(subject.kind);
        let is_kept = matches!(
            subject.kind,
            SubjectKind::Node | SubjectKind::Group | SubjectKind::Pod
        );
        if !is_kept || request.subject.is_empty() {
            return Ok(fail(
                "name a node/NAME, group/NAME or pod/NAME, or nothing",
                WRONG_USAGE,
            ));
        }
    }
    if let Some(since) = args.since {
        #[expect(clippy::disallowed_methods, reason = "a person asks, in real time")]
        let now = jiff::Timestamp::now().as_millisecond();
        request.since_unix_ms = now.saturating_sub(since.as_millis() as i64);
    }
    let answer = fetch(&args.target, request).await?;
    let most = if args.all { usize::MAX } else { MOST_SHOWN };
    args.output
        .print(&json_of(&answer)?, |page| write(page, &answer, most))?;
    Ok(ExitCode::SUCCESS)
}

/// An actuator is asked only if the ConfigMaps are out of reach: in another cluster, or forbidden.
async fn fetch(target: &Target, request: GetHistoryRequest) -> anyhow::Result<GetHistoryResponse> {
    if target.actuator.is_some() || target.release.is_some() {
        return target.connect().await?.history(request).await;
    }
    let stored = stored_history(target, &request).await;
    if let Ok((Some(answer), _)) = stored {
        return Ok(answer);
    }
    match target.connect().await {
        Ok(actuator) => actuator.history(request).await,
        Err(unreached) => Ok(GetHistoryResponse {
            entries: Vec::new(),
            notes: vec![format!(
                "no history is stored {}, and {unreached:#}",
                stored?.1
            )],
        }),
    }
}

fn write(page: &mut Page, answer: &GetHistoryResponse, most: usize) {
    for note in &answer.notes {
        page.item(Tone::Warning, "Note: ", note);
    }
    let earlier = answer.entries.len().saturating_sub(most);
    if answer.entries.is_empty() {
        page.line("No operation was found.");
    } else if earlier > 0 {
        page.line(&format!(
            "{earlier} earlier operations are left out; --all gives them."
        ));
    }
    for entry in &answer.entries[earlier..] {
        page.history_entry(entry);
    }
}
