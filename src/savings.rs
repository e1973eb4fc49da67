//! `plimsoll savings`: who holds how much money.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{GetSavingsRequest, Savings};

use crate::ask::client::Target;
use crate::flags::CollectorFlags;
use crate::show::text::{Output, Tone, json_of};
use crate::whatif::{files, plan::source::Source};

#[derive(clap::Args)]
pub struct Args {
    /// Read a file, a folder, a must-gather tree or - (standard input) instead of asking Plimsoll; repeatable
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1.., conflicts_with_all = ["actuator", "release"])]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    settings: CollectorFlags,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (savings, notes) = match args.files.is_empty() {
        true => (of_the_leader(&args).await?, Vec::new()),
        false => of_files(&args).await?,
    };
    let mut data = json_of(&savings)?;
    data["notes"] = notes.clone().into();
    args.output.print(&data, |page| {
        notes
            .iter()
            .for_each(|note| page.item(Tone::Warning, "Note: ", note));
        page.savings(&savings, usize::MAX);
    })?;
    Ok(ExitCode::SUCCESS)
}

async fn of_the_leader(args: &Args) -> anyhow::Result<Savings> {
    ensure!(
        args.settings.policy.given().next().is_none() && args.settings.prices.price_file.is_none(),
        "a running Plimsoll answers by its own settings and prices; to try others, give files with -f, or use `plimsoll plan`"
    );
    let actuator = args.target.connect().await?;
    let call = actuator.call(async |client| client.get_savings(GetSavingsRequest::default()).await);
    Ok(call
        .await
        .map_err(|status| actuator.failure(&status))?
        .savings
        .unwrap_or_default())
}

async fn of_files(args: &Args) -> anyhow::Result<(Savings, Vec<String>)> {
    let source = Source::Files(files::read(&args.files)?);
    let mut view = source.view(&args.target.kube, &args.settings).await?;
    let cluster = Cluster::from(view.snapshot);
    let halted = &cluster.policy().halted;
    ensure!(halted.is_empty(), "scaling would be halted: {halted}");
    let problems = cluster.problems().len();
    view.notes.extend((problems > 0).then(|| {
        format!("`plimsoll plan` lists what is not understood in these files ({problems})")
    }));
    Ok((
        plimsoll_engine::savings(cluster.into(), view.time.as_millisecond()),
        view.notes,
    ))
}
