//! `plimsoll drain`.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use plimsoll_proto::v1::{
    DrainPreview, DrainRequest, DrainResponse, ExplainRequest, SubjectKind, Verdict,
};
use plimsoll_proto::words::short_name;
use tokio::time::{Instant, sleep};
use tonic::Code;

use crate::ask::client::{Actuator, Target};
use crate::flags::values;
use crate::show::text::{Format, Output, Page, Tone, count, json_of};

const PACE: Duration = Duration::from_secs(1);
/// For the snapshot to show an order, before its absence means that it was withdrawn.
const ORDER_PATIENCE: Duration = Duration::from_secs(15);
/// For another actuator to lead.
const LEADER_PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args, Debug)]
#[command(
    after_help = "Exits with 3 if a node is refused, would stay, or has not gone when the wait ends."
)]
pub struct Args {
    /// node/NAME, or just the name
    #[arg(value_name = "NODE", required = true, value_parser = node)]
    nodes: Vec<String>,
    /// Tell what would be bought and moved, and what stands in the way
    #[arg(long)]
    dry_run: bool,
    /// Override what protects the nodes and their pods; budgets and local volumes still hold
    #[arg(long)]
    force: bool,
    /// Follow the drain until the nodes are gone
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// Stop following after this time, such as 30m; the drain goes on
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = values::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

fn node(text: &str) -> Result<String, String> {
    match text.split_once('/') {
        Some(("node" | "nodes" | "no" | "Node", name)) => values::object_name(name),
        Some(_) => Err("expected node/NAME".into()),
        None => values::object_name(text),
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let actuator = args.target.connect_as_operator().await?;
    let request = DrainRequest {
        nodes: args.nodes.clone(),
        force: args.force,
        dry_run: args.dry_run,
    };
    let call = actuator.call(async |client| client.drain(request).await);
    let answer = call.await.map_err(|status| actuator.failure(&status))?;
    args.output
        .print(&json_of(&answer)?, |page| write(page, &args, &answer))?;
    let mut is_done = answer.verdicts.iter().all(Verdict::is_accepted)
        && answer.previews.iter().all(|x| x.obstacle.is_none());
    if args.wait {
        let accepted = args
            .nodes
            .iter()
            .zip(&answer.verdicts)
            .filter(|(_, x)| x.is_accepted());
        let following = follow(
            &args,
            actuator,
            accepted
                .map(|(node, _)| (node.as_str(), String::new()))
                .collect(),
        );
        is_done &= tokio::time::timeout(args.timeout.unwrap_or(Duration::MAX), following)
            .await
            .unwrap_or(Ok(false))?;
    }
    Ok(if is_done {
        ExitCode::SUCCESS
    } else {
        crate::show::NO.into()
    })
}

fn write(page: &mut Page, args: &Args, answer: &DrainResponse) {
    page.verdicts(&answer.verdicts);
    answer.previews.iter().for_each(|x| preview(page, x));
    page.waiting_for(&answer.waiting_for);
    if args.dry_run {
        page.gap();
        page.line("This was a dry run: nothing has changed.");
    } else if answer.verdicts.iter().any(Verdict::is_accepted) {
        page.line("No new pods go there. `plimsoll explain node/NAME` tells how far it is, and `plimsoll abort node/NAME` undoes it.");
    }
}

fn preview(page: &mut Page, preview: &DrainPreview) {
    page.heading(&format!("node/{}", preview.node));
    for purchase in &preview.purchases {
        let nodes = count(purchase.to.saturating_sub(purchase.from), "node");
        page.item(
            Tone::Plain,
            "  Buys:  ",
            &format!("{nodes} of {}, first", short_name(&purchase.group)),
        );
    }
    let pods = if preview.pods.is_empty() {
        "no pod".into()
    } else {
        preview.pods.join(", ")
    };
    page.item(Tone::Plain, "  Moves: ", &pods);
    if let Some(obstacle) = &preview.obstacle {
        page.item(Tone::Warning, "  Waits: ", &obstacle.message);
        page.item(Tone::Plain, "  Next:  ", &obstacle.remedy);
    }
}

/// Each node comes with what was last said of it. Tells whether all have gone.
async fn follow(
    args: &Args,
    mut actuator: Actuator,
    mut nodes: BTreeMap<&str, String>,
) -> anyhow::Result<bool> {
    let (began, mut last_heard, mut all_went) = (Instant::now(), Instant::now(), true);
    while !nodes.is_empty() {
        sleep(PACE).await;
        for node in Vec::from_iter(nodes.keys().copied()) {
            let (words, went) = match progress(&actuator, node).await {
                Ok(Progress::Gone) => ("it is gone".into(), Some(true)),
                Ok(Progress::Unordered) if began.elapsed() < ORDER_PATIENCE => continue,
                Ok(Progress::Unordered) => ("its drain was aborted".into(), Some(false)),
                Ok(Progress::UnderWay(words)) => (words, None),
                Err(error) if last_heard.elapsed() > LEADER_PATIENCE => return Err(error),
                Err(_) => {
                    actuator = args.target.connect_as_operator().await.unwrap_or(actuator);
                    break;
                }
            };
            last_heard = Instant::now();
            if nodes.insert(node, words.clone()).as_ref() != Some(&words)
                && args.output.format == Format::Text
            {
                args.output
                    .print(&(), |page| page.line(&format!("node/{node}: {words}")))?;
            }
            if let Some(went) = went {
                nodes.remove(node);
                all_went &= went;
            }
        }
    }
    Ok(all_went)
}

enum Progress {
    UnderWay(String),
    Unordered,
    Gone,
}

async fn progress(actuator: &Actuator, node: &str) -> anyhow::Result<Progress> {
    // Asked first, so that a node which goes between the two calls does not seem to stay.
    let is_ordered = actuator
        .status()
        .await?
        .draining_nodes
        .iter()
        .any(|x| x == node);
    let request = ExplainRequest {
        kind: SubjectKind::Node.into(),
        subject: node.into(),
        ..Default::default()
    };
    Ok(
        match actuator
            .call(async |client| client.explain(request).await)
            .await
        {
            Err(status) if status.code() == Code::NotFound => Progress::Gone,
            Err(status) => return Err(actuator.failure(&status)),
            Ok(answer) if answer.gone => Progress::Gone,
            Ok(_) if !is_ordered => Progress::Unordered,
            Ok(answer) if !answer.waiting_for.is_empty() => Progress::UnderWay(answer.waiting_for),
            Ok(answer) => Progress::UnderWay(
                answer
                    .reasons
                    .into_iter()
                    .next()
                    .unwrap_or_default()
                    .message,
            ),
        },
    )
}
