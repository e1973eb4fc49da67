//! `plimsoll history`.

use std::process::ExitCode;
use std::time::Duration;

use plimsoll_proto::v1::{GetHistoryRequest, GetHistoryResponse, HistoryEntry, SubjectKind};
use serde::Serialize;

use super::subject::{Subject, WRONG_USAGE, fail};
use crate::ask::client::{Target, stored_history};
use crate::flags::values;
use crate::show::text::{Messages, Output, Page, Tone};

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

/// The answer as canonical JSON, made an entry at a time.
#[derive(Serialize)]
struct Data<'a> {
    entries: Messages<'a, HistoryEntry>,
    notes: &'a [String],
    pauses: Messages<'a, HistoryEntry>,
}

impl<'a> Data<'a> {
    fn of(
        GetHistoryResponse {
            entries,
            notes,
            pauses,
        }: &'a GetHistoryResponse,
    ) -> Self {
        let (entries, pauses) = (Messages(entries), Messages(pauses));
        Self {
            entries,
            notes,
            pauses,
        }
    }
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
        .print(&Data::of(&answer), |page| write(page, &answer, most))?;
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
            pauses: Vec::new(),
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
    let mut entries = Vec::from_iter(answer.entries.iter().chain(&answer.pauses));
    entries.sort_by_key(|entry| entry.operation().started_unix_ms);
    let earlier = entries.len().saturating_sub(most);
    if entries.is_empty() {
        page.line("No operation was found.");
    } else if earlier > 0 {
        page.line(&format!(
            "{earlier} earlier operations are left out; --all gives them."
        ));
    }
    for entry in &entries[earlier..] {
        page.history_entry(entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::show::text::{Format, json_of, render};

    #[test]
    fn entry_by_entry_it_prints_as_the_whole_message_does() {
        let entry = HistoryEntry {
            pods: vec!["shop/web".into()],
            ended_unix_ms: Some(5),
            ..HistoryEntry::default()
        };
        for count in [0, 2] {
            let answer = GetHistoryResponse {
                entries: vec![entry.clone(); count],
                pauses: vec![entry.clone(); count],
                notes: vec!["a page is lost".into(); count],
            };
            for format in [Format::Json, Format::Yaml] {
                assert_eq!(
                    render(&Data::of(&answer), format).unwrap(),
                    render(&json_of(&answer).unwrap(), format).unwrap()
                );
            }
        }
    }
}
