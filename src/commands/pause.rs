//! `plimsoll pause` and `plimsoll resume`.

use std::process::ExitCode;

use plimsoll_proto::v1::SetPausedRequest;

use crate::client::Target;
use crate::print::{Output, json_of};

#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args, paused: bool) -> anyhow::Result<ExitCode> {
    let actuator = args.target.connect().await?;
    let call = actuator.call(async |client| client.set_paused(SetPausedRequest { paused }).await);
    let answer = call.await.map_err(|status| actuator.failure(&status))?;
    let text = match (answer.was_paused, paused) {
        (false, true) => {
            "Paused, across restarts, until `plimsoll resume`. \
             Operations in flight and clean-up go on; `plimsoll status` lists them."
        }
        (true, true) => "Already paused.",
        (true, false) => "Resumed.",
        (false, false) => "It was not paused.",
    };
    args.output
        .print(&json_of(&answer)?, |page| page.line(text))?;
    Ok(ExitCode::SUCCESS)
}
