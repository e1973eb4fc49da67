//! `plimsoll plan`: what Plimsoll would do now, and why. It writes nothing.

mod audit;
mod chart;
mod html;
mod migration;
mod report;
mod saving;
pub(crate) mod source;

use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;
use plimsoll_proto::Cluster;

use crate::flags::pasted::{self, PastedFlags};
use crate::flags::{ClusterFlags, CollectorFlags, ForeignFlags};
use crate::show::text::Output;
use crate::show::web::HtmlFlag;
use crate::whatif::engine::EngineFlags;
use crate::whatif::files::file_names;
use report::Report;
use saving::Saving;
use source::{Source, View};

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
    /// Print the ClusterAutoscaler and the flags as values for the Helm chart, instead of a plan
    #[arg(long, visible_alias = "values", conflicts_with = "html")]
    chart_values: bool,
    /// Most moves of consolidation to try for the saving; 0 leaves it out [default: 3 to 30, by the cluster's size]
    #[arg(long, value_name = "N", conflicts_with = "engine")]
    moves: Option<usize>,
    #[command(flatten)]
    html: HtmlFlag,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    settings: CollectorFlags,
    #[command(flatten)]
    foreign: ForeignFlags,
    #[arg(hide = true, value_parser = pasted::program)]
    program: Option<()>,
    #[command(flatten)]
    pasted: PastedFlags,
}

impl Args {
    /// The cluster or the files, under the settings that are being tried.
    async fn view(&self) -> anyhow::Result<View> {
        let mut files = self.files.clone();
        if files.len() > 1 {
            files.pop_if(|last| pasted::is_program(last));
        }
        let source = Source::open(&files, &self.cluster).await?;
        let mut settings = self.settings.clone();
        settings.require_cluster_autoscaler |= self.chart_values;
        source.view(&self.cluster.kube, &settings).await
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.chart_values {
        migration::print_values(&args).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut view = args.view().await?;
    let cluster = Cluster::from(view.snapshot);
    view.notes.extend_from_slice(args.foreign.warnings());
    view.notes.extend(args.pasted.given().map(|(name, _)| {
        format!("--{name} has no effect on a plan: it concerns a running autoscaler")
    }));
    let (now, engine) = (
        args.at.unwrap_or(view.time).as_millisecond(),
        args.engine.remote()?,
    );
    let mut report = Report::new(
        &cluster,
        now,
        engine.as_ref(),
        &view.places,
        &view.slips,
        view.notes,
    )
    .await?;
    if engine.is_none() {
        report.saving = Saving::find(&cluster, now, args.moves);
        report.savings = (report.saving.is_some())
            .then(|| plimsoll_engine::savings(cluster.clone().into(), now));
    }
    args.output
        .print(&report.data()?, |page| report.write(page, args.all))?;
    let inputs = match args.files.is_empty() {
        true => "the cluster of the kubeconfig".into(),
        false => file_names(&args.files),
    };
    args.html.write("Plan", || html::render(&report, &inputs))?;
    let fails = !cluster.policy().halted.is_empty() || (args.strict && !report.findings.is_empty());
    Ok(if fails {
        ExitCode::from(FINDINGS)
    } else {
        ExitCode::SUCCESS
    })
}
