//! `plimsoll simulate`: the three services on a stand-in cluster, in virtual time.

mod compare;
mod html;
mod meter;
mod outside;
mod play;
mod report;
mod rest;
mod risk;
mod run;
mod series;
mod settings;
mod source;
mod story;
mod summary;
mod tables;
mod text;
mod usage;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use serde_json::json;

use crate::flags::pasted::is_program;
use crate::show::text::{Headline, Output, Tone};
use crate::show::web::HtmlFlag;
use crate::whatif::files;
use compare::Comparison;
pub use play::explanations;
pub use report::{Ending, Judgement, Report};
use settings::Settings;
pub use source::scenario;

/// The stand-in's API server, its controllers and its watches each keep copies of an object.
const MEMORY_PER_PARSED_BYTE: usize = 8;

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
    /// Play again with these flags added, such as '--consolidate', and compare the runs; repeatable
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, value_parser = comparable)]
    compare: Vec<String>,
    /// The memory that the play may take, in GiB. Files that would need more are refused
    #[arg(long, value_name = "GIB", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    memory: u8,
    #[command(flatten)]
    html: HtmlFlag,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: Settings,
}

fn comparable(flags: &str) -> anyhow::Result<String> {
    Settings::of_comparison(flags).map(|_| flags.trim().into())
}

/// A scenario as it is given, and with each of `--compare`.
struct Played {
    report: Report,
    others: Vec<(String, Report)>,
    comparison: Option<Comparison>,
}

impl Played {
    fn new(args: &Args, documents: Vec<files::Document>) -> anyhow::Result<Self> {
        let mut scenario = scenario(documents)?;
        if scenario.name.is_empty() {
            scenario.name = files::file_names(&args.files);
        }
        args.settings.pass_to(&mut scenario);
        let engine = args.settings.engine.remote()?;
        let report = play::play(&scenario, engine.clone(), Some(&scenario.name))?;
        let again = |flags: &String| {
            let settings = Settings::of_comparison(flags)?;
            let mut scenario = scenario.clone();
            settings.overrule(&mut scenario);
            play::play(
                &scenario,
                settings.engine.remote()?.or(engine.clone()),
                Some(flags),
            )
        };
        let others = args.compare.iter().map(|flags| {
            let report = again(flags).with_context(|| format!("--compare '{flags}'"))?;
            anyhow::Ok((flags.clone(), report))
        });
        let others = others.collect::<Result<_, _>>()?;
        Ok(Self::of(report, others))
    }

    fn of(report: Report, others: Vec<(String, Report)>) -> Self {
        let comparison = (!others.is_empty()).then(|| Comparison::new(&report, &others));
        Self {
            report,
            others,
            comparison,
        }
    }

    fn headline(&self) -> &Headline {
        (self.comparison.as_ref()).map_or(&self.report.headline, |x| &x.headline)
    }

    fn reports(&self) -> impl Iterator<Item = &Report> {
        [&self.report]
            .into_iter()
            .chain(self.others.iter().map(|(_, report)| report))
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut files = args.files.clone();
    files.retain(|file| !is_program(file));
    let documents = match files.as_slice() {
        [] => BUILT_IN
            .iter()
            .map(|(name, text)| files::parse(name, text.as_bytes()))
            .collect::<Result<_, _>>()?,
        files => {
            let room = (usize::from(args.memory) << 30) / MEMORY_PER_PARSED_BYTE;
            vec![files::read_within(files, room)?]
        }
    };
    let played = documents
        .into_iter()
        .map(|documents| Played::new(args, documents));
    let played: Vec<Played> = played.collect::<Result<_, _>>()?;
    let reports = Vec::from_iter(played.iter().map(|x| &x.report));
    let comparisons = Vec::from_iter(played.iter().filter_map(|x| x.comparison.as_ref()));
    let inputs = match files.is_empty() {
        true => "the built-in examples".into(),
        false => files::file_names(&files),
    };
    let data = json!({"scenarios": reports, "comparisons": comparisons});
    args.output.print(&data, |page| {
        for played in &played {
            match &played.comparison {
                Some(comparison) => text::compare(page, &played.report, comparison),
                None => text::render(page, &played.report),
            }
        }
    })?;
    args.html
        .write("Simulation", || html::render(&played, &inputs))?;
    Ok(
        match played.iter().any(|x| x.headline().tone == Tone::Bad) {
            true => crate::show::NO.into(),
            false => ExitCode::SUCCESS,
        },
    )
}
