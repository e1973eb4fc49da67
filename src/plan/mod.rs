//! `plimsoll plan`: what Plimsoll would do now, and why. It writes nothing.

mod audit;
mod chart;
mod report;
mod source;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use jiff::Timestamp;
use plimsoll_proto::Cluster;
use plimsoll_proto::words::printable;

use crate::cli::{ClusterFlags, CollectorFlags, ForeignFlags, with_environment};
use crate::print::{self, Format, Output};
use report::Report;
use source::Source;

/// The exit code for findings under `--strict`, and for settings that halt scaling.
const FINDINGS: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Read a file, a folder, a must-gather tree or - (standard input) instead of a cluster; repeatable
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// The time to plan at, such as 2026-01-31T09:15:00Z [default: now, or the latest time in the files]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// Give every reason, not only the first twenty of each kind
    #[arg(long)]
    all: bool,
    /// Exit with 3 if the audit finds anything
    #[arg(long)]
    strict: bool,
    /// Print the ClusterAutoscaler as values for the Helm chart, instead of a plan
    #[arg(long, visible_alias = "values")]
    chart_values: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    settings: CollectorFlags,
    #[command(flatten)]
    foreign: ForeignFlags,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let source = Source::open(&args.files, &args.cluster).await?;
    let namespace = match &args.cluster.kube.namespace {
        Some(namespace) => namespace.clone(),
        None => source
            .home()
            .await
            .unwrap_or(args.cluster.kube.namespace().into()),
    };
    let mut settings = with_environment(args.settings.settings(&namespace))?;
    settings.require_cluster_autoscaler |= args.chart_values;
    let mut view = source.read(&settings).await?;
    // A running collector lets the ClusterAutoscaler win. Here the flags are what is being tried.
    let policy = view.snapshot.policy.get_or_insert_default();
    args.settings.policy.apply_to(policy);

    if args.chart_values {
        for (object, message) in &view.slips {
            let warning = printable(&view.places.blame(object, message));
            // Nowhere is left to report a failure of standard error.
            let _ = writeln!(std::io::stderr(), "warning: {warning}");
        }
        if !policy.halted.is_empty() {
            bail!("there are no settings to convert: {}", policy.halted);
        }
        let values = chart::values(policy, &args.settings.policy);
        print::emit(&match args.output.format {
            Format::Json => print::render(&values, Format::Json)?,
            _ => chart::yaml(&values)?,
        })?;
        return Ok(ExitCode::SUCCESS);
    }

    let cluster = Cluster::from(view.snapshot);
    view.notes.extend_from_slice(args.foreign.warnings());
    let report = Report::new(
        &cluster,
        args.at.unwrap_or(view.time).as_millisecond(),
        &view.places,
        &view.slips,
        view.notes,
    );
    args.output
        .print(&report.data()?, |page| report.write(page, args.all))?;
    let fails = !cluster.policy().halted.is_empty() || (args.strict && !report.findings.is_empty());
    Ok(if fails {
        ExitCode::from(FINDINGS)
    } else {
        ExitCode::SUCCESS
    })
}
