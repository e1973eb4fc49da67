use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use anyhow::{Context, ensure};
use tempfile::TempDir;

use super::eventually;

/// A program from `KUBEBUILDER_ASSETS`, else from `PATH`. A missing one fails the test.
pub fn program(name: &str) -> Command {
    let lists = ["KUBEBUILDER_ASSETS", "PATH"].map(|list| env::var_os(list).unwrap_or_default());
    let folders = lists.iter().flat_map(env::split_paths);
    let mut paths = folders.map(|folder| folder.join(name));
    match paths.find(|path| path.is_absolute() && path.is_file()) {
        Some(path) => Command::new(path),
        None => panic!("{name} is in neither KUBEBUILDER_ASSETS nor PATH; tests/run installs it"),
    }
}

/// One test's files and logs. They are kept if the test panics.
pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(TempDir::with_prefix("plimsoll-test-").expect("create a temporary folder"))
    }
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, text).expect("write to the test's folder");
        path
    }

    /// Starts a program, with all its output in `NAME.log`, or `NAME.2.log` the second time.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let log = (1..)
            .map(|run| match run {
                1 => self.path().join(format!("{name}.log")),
                _ => self.path().join(format!("{name}.{run}.log")),
            })
            .find(|log| !log.exists())
            .expect("an unused name");
        let file = File::create(&log).expect("create a log");
        command.stdin(Stdio::null());
        command.stdout(file.try_clone().expect("share the log"));
        let child = command.stderr(file).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let name = name.into();
        Process { name, child, log }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the logs are kept in {}", self.path().display());
        }
    }
}

/// A running program. Dropping it kills it, and prints the end of its log if the test has failed.
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// One of the memory figures in Linux's `/proc/PID/status`, such as `VmRSS`.
    #[allow(dead_code, reason = "only the benchmarks ask")]
    pub fn mebibytes(&self, figure: &str) -> anyhow::Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()))?;
        let line = status.lines().find(|line| line.starts_with(figure));
        let kibibytes = line.and_then(|line| line.split_whitespace().nth(1));
        Ok(kibibytes.context("no such figure")?.parse::<u64>()? / 1024)
    }

    /// Its standard output and error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The address that `plimsoll dashboard` prints.
    pub async fn dashboard_url(&mut self) -> String {
        self.until_logged("until you press").await;
        let log = self.log();
        let url = log.split(' ').find(|word| word.starts_with("http://"));
        url.expect("an address").into()
    }

    pub fn assert_running(&mut self) {
        if let Ok(Some(status)) = self.child.try_wait() {
            panic!("{} has ended: {status}", self.name);
        }
    }

    /// Waits until the log holds `text`.
    pub async fn until_logged(&mut self, text: &str) {
        eventually(&format!("{} logs {text:?}", self.name), async || {
            let ended = self.child.try_wait()?;
            let found = self.log().contains(text);
            assert!(
                found || ended.is_none(),
                "{} ended without {text:?}",
                self.name
            );
            ensure!(found, "not yet");
            Ok(())
        })
        .await;
    }

    /// Waits until the program ends by itself.
    pub async fn wait(&mut self) -> ExitStatus {
        eventually(&format!("{} ends", self.name), async || {
            self.child.try_wait()?.context("it still runs")
        })
        .await
    }

    /// Sends a signal by its name, such as `STOP`.
    pub fn signal(&mut self, signal: &str) {
        // Until it has been waited for, its id cannot pass to another process.
        self.assert_running();
        let kill = format!("kill -s {signal} {}", self.id());
        let sent = Command::new("sh").args(["-c", &kill]).status();
        assert!(sent.is_ok_and(|status| status.success()), "{kill} failed");
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.wait().await
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) {
        // Both fail only if the program has already ended.
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let wanted = if self.name.starts_with("kube-") || self.name == "etcd" {
                3
            } else {
                40
            };
            let end = lines[lines.len().saturating_sub(wanted)..].join("\n");
            eprintln!("--- the end of {}'s log\n{end}", self.name);
        }
    }
}
