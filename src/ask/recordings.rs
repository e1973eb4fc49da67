//! `plimsoll recordings`: fetches an actuator's recorded decisions.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use plimsoll_actuator::recording::{file_name, files};
use plimsoll_proto::v1::ReadRecordingsRequest;
use plimsoll_proto::words::amount;
use serde_json::json;

use crate::ask::client::Target;
use crate::connect::PATIENCE;
use crate::show::text::{Output, count};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The folder to fill. It must hold no recording yet
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (folder, shown) = (&args.folder, args.folder.display());
    let unwritable = || format!("cannot write to {shown}");
    ensure!(
        files(folder).unwrap_or_default().is_empty(),
        "{shown} holds recordings already; name another folder"
    );
    let actuator = args.target.connect_as_operator().await?;
    let pieces = actuator.recall(async |x| x.read_recordings(ReadRecordingsRequest {}).await);
    let mut pieces = pieces.await?;
    fs::create_dir_all(folder).with_context(unwritable)?;
    let (mut open, mut written, mut bytes) = (None::<(u64, File)>, Vec::new(), 0);
    loop {
        let piece = tokio::time::timeout(PATIENCE, pieces.message()).await;
        let piece = piece.context("the actuator stopped sending")?;
        let Some(piece) = piece.map_err(|status| actuator.failure(&status))? else {
            break;
        };
        let (_, file) = match open.take().filter(|(number, _)| *number == piece.file) {
            Some(same) => open.insert(same),
            None => {
                let path = written.push_mut(folder.join(file_name(piece.file)));
                open.insert((piece.file, File::create_new(path).with_context(unwritable)?))
            }
        };
        file.write_all(&piece.content).with_context(unwritable)?;
        bytes += piece.content.len() as i64;
    }
    ensure!(bytes > 0, "the actuator has recorded nothing yet");
    let names = Vec::from_iter(written.iter().map(|path| path.to_string_lossy()));
    args.output
        .print(&json!({"files": names, "bytes": bytes}), |page| {
            let (files, size) = (count(names.len(), "file"), amount("memory", bytes));
            page.line(&format!(
                "Fetched {files} of {size} in all. Next: plimsoll replay {shown}"
            ));
        })?;
    Ok(ExitCode::SUCCESS)
}
