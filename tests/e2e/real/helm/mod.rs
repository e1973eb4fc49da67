//! The chart: what it renders, and what it does on a real kubelet.

mod chart;
mod images;
mod install;
mod keys;
mod node;
mod plain;
mod release;
mod rights;
mod values;
mod viewer;

use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/helm/plimsoll");

/// The standard output of a command that must succeed.
fn output(command: &mut Command) -> String {
    let done = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [out, errors] =
        [done.stdout, done.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(done.status.success(), "{command:?} failed:\n{out}{errors}");
    out
}
