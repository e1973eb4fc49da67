//! `plimsoll check-engine`: tells an engine's author whether it keeps the contract and the promises.

mod cases;
mod contract;
pub(crate) mod fake_cluster;
mod play;
#[cfg(test)]
mod tests;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::ExitCode;

use anyhow::bail;
use clap::builder::PossibleValuesParser;
use serde::Serialize;

use crate::client::{Call, Decides, Remote};
use crate::flags::TlsFlags;
use crate::print::{Output, Page, Tone, count, label};
use cases::CASES;
use contract::Rule;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The engine, as http://HOST:PORT or https://HOST:PORT
    url: String,
    /// Play only this situation; may be repeated
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(CASES.iter().map(|x| x.name)))]
    only: Vec<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    tls: TlsFlags,
}

#[derive(Debug, Serialize)]
struct Report {
    name: &'static str,
    about: &'static str,
    findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
struct Finding {
    rule: Rule,
    /// Made-up time since the situation began.
    after: String,
    message: String,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let engine = Remote::new(&args.url, &args.tls)?;
    reach(&engine, &args.url).await?;
    let reports = check(&engine, &args.only).await;
    let passed = reports.iter().all(|report| report.findings.is_empty());
    let data = serde_json::json!({"passed": passed, "situations": reports});
    args.output.print(&data, |page| write(page, &reports))?;
    Ok(if passed {
        ExitCode::SUCCESS
    } else {
        super::NO.into()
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
            crate::print::cause(&status)
        );
    }
    Ok(())
}

async fn check(engine: &impl Decides, only: &[String]) -> Vec<Report> {
    let mut reports = Vec::new();
    for case in CASES {
        if only.is_empty() || only.iter().any(|name| name == case.name) {
            reports.push(Report {
                name: case.name,
                about: case.about,
                findings: play::play(engine, case).await,
            });
        }
    }
    reports
}

fn write(page: &mut Page, reports: &[Report]) {
    for report in reports {
        let (tone, lead) = match report.findings.len() {
            0 => (Tone::Good, "ok    "),
            _ => (Tone::Bad, "FAIL  "),
        };
        page.item(tone, lead, &format!("{}: {}", report.name, report.about));
        for Finding {
            rule,
            after,
            message,
        } in &report.findings
        {
            page.item(
                Tone::Plain,
                "      - ",
                &format!("{}, after {after}: {message}", label(rule)),
            );
        }
    }
    let passed = reports.iter().filter(|x| x.findings.is_empty()).count();
    page.heading(&format!(
        "{passed} of {} passed.",
        count(reports.len(), "situation")
    ));
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
