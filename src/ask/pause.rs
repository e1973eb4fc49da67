//! `plimsoll pause` and `plimsoll resume`.

use std::process::ExitCode;
use std::time::Duration;

use plimsoll_proto::v1::SetPausedRequest;

use crate::ask::client::Target;
use crate::flags::values;
use crate::show::text::{Output, json_of, pause_in_words};

#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args, Debug)]
pub struct PauseArgs {
    /// Stop only removals and replacements; groups still grow
    #[arg(long, visible_alias = "removals")]
    removals_only: bool,
    /// Why, for `status` to show
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// End the pause by itself after this time, such as 2h
    #[arg(long = "for", value_name = "DURATION", value_parser = length)]
    length: Option<Duration>,
    #[command(flatten)]
    common: Args,
}

fn length(text: &str) -> Result<Duration, String> {
    let length = Some(values::duration(text)?).filter(|x| x.as_millis() > 0);
    length.ok_or("expected a time above zero".into())
}

pub async fn pause(args: PauseArgs) -> anyhow::Result<ExitCode> {
    let request = SetPausedRequest {
        paused: true,
        removals_only: args.removals_only,
        reason: args.reason.unwrap_or_default(),
        duration_ms: args.length.map_or(0, |x| x.as_millis() as i64),
    };
    send(args.common, request).await
}

pub async fn resume(args: Args) -> anyhow::Result<ExitCode> {
    send(args, SetPausedRequest::default()).await
}

async fn send(args: Args, request: SetPausedRequest) -> anyhow::Result<ExitCode> {
    let (actuator, paused) = (args.target.connect_as_operator().await?, request.paused);
    let call = actuator.call(async |client| client.set_paused(request).await);
    let answer = call.await.map_err(|status| actuator.failure(&status))?;
    let text = match (answer.was_paused, paused) {
        (was_paused, true) => format!(
            "{}{}",
            if was_paused {
                "Already paused; this pause replaces that one. "
            } else {
                ""
            },
            pause_in_words(&answer.pause.clone().unwrap_or_default()),
        ),
        (_, false) if !answer.lifted_limits.is_empty() => format!(
            "Resumed, without these limits of the deleted ClusterAutoscaler: {}.",
            answer.lifted_limits.join(", ")
        ),
        (true, false) => "Resumed.".into(),
        (false, false) => "It was not paused.".into(),
    };
    args.output.print(&json_of(&answer)?, |page| {
        page.line(&text);
        if paused {
            page.line("It outlasts restarts. No more pods are evicted. Other work in flight goes on; `plimsoll status` lists it.");
        }
    })?;
    Ok(ExitCode::SUCCESS)
}
