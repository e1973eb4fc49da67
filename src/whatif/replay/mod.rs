//! `plimsoll replay`: puts recorded decisions to an engine, and shows where its plans differ.

mod player;
mod report;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use plimsoll_actuator::recording::{self, Reader};

use crate::flags::PolicyFlags;
use crate::show::text::Output;
use crate::whatif::engine::{Decides, EngineFlags};
use player::Player;
use report::Report;

#[derive(clap::Args)]
#[command(after_help = "A setting that is not given keeps its recorded value.")]
pub struct Args {
    /// Recordings, or the folder that --record-dir named
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    policy: PolicyFlags,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = match args.engine.remote()? {
        Some(remote) => replay(&remote, &args.files, &args.policy).await?,
        None => {
            replay(
                &plimsoll_engine::Engine::default(),
                &args.files,
                &args.policy,
            )
            .await?
        }
    };
    args.output
        .print(&report.json()?, |page| report.write(page))?;
    Ok(if report.differing == 0 {
        ExitCode::SUCCESS
    } else {
        crate::show::NO.into()
    })
}

async fn replay(
    engine: &impl Decides,
    paths: &[PathBuf],
    policy: &PolicyFlags,
) -> anyhow::Result<Report> {
    let (mut player, mut report) = (Player::new(engine, policy), Report::default());
    for path in paths {
        for file in files_at(path)? {
            let played = replay_file(&file, &mut player, &mut report).await;
            played.with_context(|| format!("cannot replay {}", file.display()))?;
        }
    }
    ensure!(
        report.decisions > 0,
        "the recording holds no whole decision"
    );
    Ok(report)
}

fn files_at(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let files =
        recording::files(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        !files.is_empty(),
        "{} holds no decisions-*.rec file",
        path.display()
    );
    Ok(files)
}

async fn replay_file(
    path: &Path,
    player: &mut Player<'_, impl Decides>,
    report: &mut Report,
) -> anyhow::Result<()> {
    let mut reader = Reader::new(BufReader::new(File::open(path)?))?;
    for record in &mut reader {
        let record = record?;
        let time = record.situation.now_unix_ms;
        let (call, difference) = player.play(record).await?;
        report.note(call, time, difference);
    }
    if reader.is_torn() {
        report.torn.push(path.display().to_string());
    }
    Ok(())
}
