//! `plimsoll abort`.

use std::process::ExitCode;

use plimsoll_proto::v1::{AbortRequest, Verdict};

use crate::ask::client::Target;
use crate::show::text::{Output, json_of};

#[derive(clap::Args, Debug)]
#[command(after_help = "Exits with 3 if it was too late for anything.")]
pub struct Args {
    /// node/NAME, or an id from `status -o json` [default: all]
    #[arg(value_name = "OPERATION", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    operation: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let actuator = args.target.connect_as_operator().await?;
    let request = AbortRequest {
        operation: args.operation.unwrap_or_default(),
    };
    let call = actuator.call(async |client| client.abort(request).await);
    let answer = call.await.map_err(|status| actuator.failure(&status))?;
    args.output.print(&json_of(&answer)?, |page| {
        if answer.verdicts.is_empty() {
            return page.line("Nothing is in flight that could be undone.");
        }
        page.line("Aborted:");
        page.verdicts(&answer.verdicts);
        page.line("Pods that were evicted stay where they went. Plimsoll may try again after a rest; `plimsoll pause --removals-only` prevents that.");
    })?;
    Ok(if answer.verdicts.iter().all(Verdict::is_accepted) {
        ExitCode::SUCCESS
    } else {
        crate::show::NO.into()
    })
}
