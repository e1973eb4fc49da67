//! `plimsoll simulate`: the three services on a stand-in cluster, in virtual time.

mod play;
mod report;
mod rest;
mod source;
mod story;
mod text;

use std::{path::PathBuf, process::ExitCode};

use plimsoll_sim::{Kind, scenario::Scenario};
use serde_json::json;

use crate::flags::pasted::{PastedFlags, is_program};
use crate::flags::{ForeignFlags, PolicyFlags};
use crate::{input, print::Output};
pub use play::{explanations, play};
pub use report::{Ending, Judgement, Report};
pub use source::scenario;

/// The three faults that Plimsoll starts from.
const BUILT_IN: [(&str, &str); 3] = [
    (
        "ceiling.yaml",
        include_str!("../../../examples/ceiling.yaml"),
    ),
    (
        "stale-mark.yaml",
        include_str!("../../../examples/stale-mark.yaml"),
    ),
    (
        "above-max.yaml",
        include_str!("../../../examples/above-max.yaml"),
    ),
];

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if every promise that was judged was kept, 3 if one was broken, and 1 or 2 on an error."
)]
pub struct Args {
    /// Manifests or a dump, and at most one Timeline: files, folders, or - for standard input.
    /// Without any, three built-in scenarios play
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    foreign: ForeignFlags,
    #[command(flatten)]
    pasted: PastedFlags,
}

impl Args {
    /// Passes on the flags that say what is scaled and how, and notes the others.
    fn pass_flags_to(&self, scenario: &mut Scenario) {
        let (discovery, others): (Vec<_>, Vec<_>) =
            (self.pasted.given()).partition(|(name, _)| *name == "node-group-auto-discovery");
        let flag = |(name, value): (&str, &str)| format!("--{name}={value}");
        scenario.flags.extend(self.policy.given().map(flag));
        scenario.flags.extend(discovery.into_iter().map(flag));
        scenario.notes.extend_from_slice(self.foreign.warnings());
        scenario.notes.extend(others.iter().map(|(name, _)| {
            format!("--{name} has no effect: the files make the cluster, and nothing is served")
        }));
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut files = args.files.clone();
    files.retain(|file| !is_program(file));
    let inputs = match files.as_slice() {
        [] => BUILT_IN
            .iter()
            .map(|(name, text)| input::parse(name, text.as_bytes()))
            .collect::<Result<_, _>>()?,
        files => vec![input::read(files)?],
    };
    let mut reports = Vec::new();
    for documents in inputs {
        let mut scenario = scenario(documents)?;
        args.pass_flags_to(&mut scenario);
        if !scenario.flags.is_empty() && scenario.kinds().contains(&Kind::CLUSTER_AUTOSCALER) {
            scenario
                .notes
                .push("a field that the ClusterAutoscaler sets overrides its flag".into());
        }
        reports.push(play(&scenario)?);
    }
    args.output.print(&json!({"scenarios": reports}), |page| {
        reports.iter().for_each(|report| text::render(page, report))
    })?;
    Ok(if reports.iter().any(Report::has_broken_promise) {
        super::NO.into()
    } else {
        ExitCode::SUCCESS
    })
}
