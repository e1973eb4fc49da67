//! `plimsoll check-engine`: tells an engine's author whether it keeps the contract and the promises.

mod cases;
mod contract;
mod deltas;
pub(crate) mod fake_cluster;
mod play;
#[cfg(test)]
mod tests;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use clap::builder::PossibleValuesParser;
use jiff::Timestamp;
use serde::Serialize;

use super::plan::source::Source;
use crate::flags::{TlsFlags, with_environment};
use crate::show::text::{Output, Page, Tone, count, label};
use crate::whatif::engine::{Call, Decides, Remote};
use cases::CASES;
use contract::Rule;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The engine, as http://HOST:PORT or https://HOST:PORT
    url: String,
    /// Play only this situation; may be repeated
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(CASES.iter().map(|x| x.name)))]
    only: Vec<String>,
    /// Also compare its answers with and without deltas on this saved cluster, as `plan` reads it; repeatable
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// When each situation begins, for an engine that goes by the clock
    #[arg(long, value_name = "TIME", default_value = "2026-01-01T00:00:00Z")]
    at: Timestamp,
    /// Also fail an engine that scales less than a situation allows, and says why
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    tls: TlsFlags,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    name: &'static str,
    about: &'static str,
    findings: Vec<Finding>,
    /// How far it went and why, if the engine chose to stop short.
    scales_less: Option<String>,
}

#[derive(Debug, Serialize)]
struct Finding {
    rule: Rule,
    #[serde(rename = "unsafe")]
    is_unsafe: bool,
    /// Made-up time since the situation began.
    after: String,
    message: String,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let engine = Remote::new(&args.url, &args.tls)?;
    let mut saved = None;
    if !args.files.is_empty() {
        let source = Source::Files(crate::whatif::files::read(&args.files)?);
        saved = Some(source.read(&with_environment(Default::default())?).await?);
    }
    reach(&engine, &args.url).await?;
    let mut reports = check(&engine, &args.only, args.at.as_millisecond()).await;
    if let Some(view) = saved {
        reports.push(deltas::on_files(&engine, view.snapshot, view.time.as_millisecond()).await);
    }
    let passes = |x: &Report| x.findings.is_empty() && !(args.strict && x.scales_less.is_some());
    let passed = reports.iter().all(passes);
    let data = serde_json::json!({"passed": passed, "situations": reports});
    args.output.print(&data, |page| write(page, &reports))?;
    Ok(if passed {
        ExitCode::SUCCESS
    } else {
        crate::show::NO.into()
    })
}

/// Fails if no engine is there at all. Any answer of an engine's own, even an error, will do.
async fn reach(engine: &Remote, url: &str) -> anyhow::Result<()> {
    use tonic::Code::{DeadlineExceeded, PermissionDenied, Unauthenticated, Unimplemented};
    let empty = plimsoll_proto::v1::Situation {
        snapshot: Some(fake_cluster::FakeCluster::default().snapshot),
        ..Default::default()
    };
    if let Err(status) = engine.decide(Call::ScaleUp, empty).await
        && (std::error::Error::source(&status).is_some()
            || [
                DeadlineExceeded,
                PermissionDenied,
                Unauthenticated,
                Unimplemented,
            ]
            .contains(&status.code()))
    {
        bail!(
            "no engine answers at {url}: {}",
            crate::show::text::cause(&status)
        );
    }
    Ok(())
}

async fn check(engine: &impl Decides, only: &[String], at: i64) -> Vec<Report> {
    let mut reports = Vec::new();
    for case in CASES {
        if only.is_empty() || only.iter().any(|name| name == case.name) {
            reports.push(play::play(engine, case, at).await);
        }
    }
    reports
}

fn write(page: &mut Page, reports: &[Report]) {
    for report in reports {
        let (tone, lead) = match report.findings.len() {
            0 if report.scales_less.is_some() => (Tone::Warning, "less  "),
            0 => (Tone::Good, "ok    "),
            _ => (Tone::Bad, "FAIL  "),
        };
        page.item(tone, lead, &format!("{}: {}", report.name, report.about));
        let findings = report.findings.iter().map(|x| {
            let kind = if x.is_unsafe { " (unsafe)" } else { "" };
            format!("{}{kind}, after {}: {}", label(x.rule), x.after, x.message)
        });
        for text in findings.chain(report.scales_less.clone()) {
            page.item(Tone::Plain, "      - ", &text);
        }
    }
    let number = |test: fn(&&Report) -> bool| reports.iter().filter(test).count();
    let passed = number(|x| x.findings.is_empty());
    page.heading(&format!(
        "{passed} of {} passed.",
        count(reports.len(), "situation")
    ));
    if let less @ 1.. = number(|x| x.scales_less.is_some()) {
        page.line(&format!(
            "In {less} of those the engine chose to scale less, which only --strict fails."
        ));
    }
    if let breached @ 1.. = number(|x| x.findings.iter().any(|x| x.is_unsafe)) {
        page.say(
            Tone::Bad,
            &format!("In {breached} it breached a rule of safety."),
        );
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
