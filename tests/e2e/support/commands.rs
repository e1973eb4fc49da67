//! Commands, as a person types them.

use std::process::Command;

use anyhow::ensure;

use super::{eventually, plimsoll};

/// The exit code, and standard output followed by standard error.
pub async fn run(mut command: Command, args: &[&str]) -> (i32, String) {
    command.args(args);
    let output = tokio::process::Command::from(command)
        .kill_on_drop(true)
        .output();
    let output = output.await.expect("run a command");
    let text = String::from_utf8([output.stdout, output.stderr].concat()).expect("UTF-8");
    (output.status.code().expect("an exit code"), text)
}

/// Waits until the command exits with `code` and prints `text`. Gives all that it printed.
pub async fn until(args: &[&str], code: i32, text: &str) -> String {
    eventually(&format!("{args:?} prints {text:?}"), async || {
        let answer = run(plimsoll(), args).await;
        ensure!(answer.0 == code && answer.1.contains(text), "{answer:?}");
        Ok(answer.1)
    })
    .await
}
