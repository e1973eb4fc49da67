//! Reads the command line, and runs its subcommand.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use plimsoll_proto::words::printable;

use crate::ask::{abort, dashboard, drain, explain, history, pause, recordings, status};
use crate::flags::{ActuatorArgs, CleanUpArgs, CollectorArgs, EngineArgs, RunArgs};
use crate::savings;
use crate::serve::{keys, services};
use crate::show::text::describe;
use crate::whatif::{check_engine, plan, replay, simulate};

/// With two, a long decision holds up neither the watches nor the Lease. More only cost memory.
const WORKER_THREADS: usize = 2;

/// A node autoscaler for OpenShift Machine API and Cluster API
#[derive(Parser)]
#[command(
    name = "plimsoll",
    version,
    args_override_self = true,
    max_term_width = 100
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a process makes one")]
pub enum Command {
    /// Run the collector, the engine and the actuator in one process
    Run(RunArgs),
    /// Watch the cluster, and stream snapshots of it
    Collector(CollectorArgs),
    /// Decide which groups grow and which machines go
    Engine(EngineArgs),
    /// Ask an engine, check its plans, and carry them out
    Actuator(ActuatorArgs),
    /// Play a scenario on a stand-in cluster, in virtual time
    Simulate(simulate::Args),
    /// Remove the taints, cordons and delete marks that a stopped autoscaler left
    CleanUp(CleanUpArgs),
    /// Make the chart's TLS Secrets, if any is missing
    Keys(keys::Args),
    /// Show groups, limits, operations in flight and problems
    Status(status::Args),
    /// Say why a pod waits, a node stays or a group does not move
    Explain(explain::Args),
    /// List past operations with their causes, also while Plimsoll is down
    History(history::Args),
    /// Serve a read-only page about the running autoscaler, on this machine
    Dashboard(dashboard::Args),
    /// Show who holds how much money, and what would free it
    Savings(savings::Args),
    /// Take nodes out, buying first what their pods need
    Drain(drain::Args),
    /// Undo drains, removals and replacements that can still be undone
    Abort(abort::Args),
    /// Stop new work, or only removals, across restarts
    Pause(pause::PauseArgs),
    /// Start new work again
    Resume(pause::Args),
    /// Fetch the leader's recorded decisions, for `replay`
    Recordings(recordings::Args),
    /// Put recorded decisions to an engine, and show the differences
    Replay(replay::Args),
    /// Test whether an engine keeps the contract and the promises
    CheckEngine(check_engine::Args),
    /// Show what Plimsoll would do now, and why, on a cluster or on files; writes nothing
    Plan(plan::Args),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => services::run(args).await,
            Self::Collector(args) => services::collector(args).await,
            Self::Engine(args) => services::engine(args).await,
            Self::Actuator(args) => services::actuator(args).await,
            Self::Simulate(args) => simulate::run(&args),
            Self::CleanUp(args) => services::clean_up(args).await,
            Self::Keys(args) => keys::run(args).await,
            Self::Status(args) => status::run(args).await,
            Self::Explain(args) => explain::run(args).await,
            Self::History(args) => history::run(args).await,
            Self::Dashboard(args) => dashboard::run(args).await,
            Self::Recordings(args) => recordings::run(args).await,
            Self::Savings(args) => savings::run(args).await,
            Self::Drain(args) => drain::run(args).await,
            Self::Abort(args) => abort::run(args).await,
            Self::Pause(args) => pause::pause(args).await,
            Self::Resume(args) => pause::resume(args).await,
            Self::Replay(args) => replay::run(args).await,
            Self::CheckEngine(args) => check_engine::run(args).await,
            Self::Plan(args) => plan::run(args).await,
            Self::Completions { shell } => completions(shell),
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = parse(std::env::args_os()).unwrap_or_else(|error| exit_with_usage(&error));
    run(cli.command).unwrap_or_else(|error| {
        // A line break in it comes from a file or a peer, and must not start a line of its own.
        report(&format!("error: {}", printable(&describe(error.as_ref()))));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(WORKER_THREADS)
        .enable_all()
        .build()
        .context("cannot start threads")?;
    let outcome = runtime.block_on(command.run());
    // A name lookup or a read of standard input cannot be cancelled, and must not delay the exit.
    runtime.shutdown_background();
    outcome
}

/// Reads a command line, the program's name first.
pub fn parse(args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Cli, clap::Error> {
    let args: Vec<OsString> = args.into_iter().map(|arg| dashed(arg.into())).collect();
    let program = args.first().and_then(|arg| Path::new(arg).file_stem());
    let mut command = Cli::command();
    if program.is_some_and(|name| name == "kubectl-plimsoll") {
        command = command.bin_name("kubectl plimsoll");
    }
    Cli::from_arg_matches(&command.try_get_matches_from(args)?)
}

/// Kubernetes programs read `--log_dir` as `--log-dir`.
fn dashed(arg: OsString) -> OsString {
    let Some(flag) = arg.to_str().filter(|text| text.starts_with("--")) else {
        return arg;
    };
    let (name, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
    (name.replace('_', "-") + value).into()
}

fn exit_with_usage(error: &clap::Error) -> ! {
    if !error.use_stderr() {
        error.exit();
    }
    report(&error.render().to_string());
    std::process::exit(error.exit_code())
}

fn report(text: &str) {
    let mut stderr = std::io::stderr().lock();
    for line in text.lines() {
        // Nowhere is left to report a failure of standard error.
        let _ = writeln!(stderr, "{}", printable(line));
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "plimsoll", &mut script);
    std::io::stdout()
        .write_all(&script)
        .context("cannot write the script")?;
    Ok(ExitCode::SUCCESS)
}
