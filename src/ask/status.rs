//! `plimsoll status`.

use std::process::ExitCode;

use plimsoll_proto::v1::GetStatusResponse;

use crate::ask::client::Target;
use crate::show::text::{Output, json_of};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Exit with 3 unless the actuator is leading, is free to work, and has no problem
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let status = args.target.connect().await?.status().await?;
    args.output
        .print(&json_of(&status)?, |page| page.status(&status))?;
    Ok(if args.check && !is_well(&status) {
        crate::show::NO.into()
    } else {
        ExitCode::SUCCESS
    })
}

fn is_well(status: &GetStatusResponse) -> bool {
    status.leading && !status.paused && status.waiting_for.is_empty() && status.problems.is_empty()
}
