//! Commands, as a person types them.

use std::process::Command;

use anyhow::ensure;

use super::{eventually, finish_async, plimsoll};

/// The exit code, and standard output followed by standard error.
pub async fn run(mut command: Command, args: &[&str]) -> (i32, String) {
    command.args(args);
    let done = finish_async(command).await;
    (done.code, done.output + &done.errors)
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
