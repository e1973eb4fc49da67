//! Running the `plimsoll` binary, or any other command, to its end.

use std::process::{Command, Output};

use serde_json::Value;

/// The `plimsoll` binary, out of reach of the developer's own cluster and trace backend.
pub fn plimsoll() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command.env_clear().env("HOME", "/nonexistent");
    command.env("KUBECONFIG", "/nonexistent/kubeconfig");
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

/// The exit code, standard output and standard error.
#[derive(Debug)]
pub struct Finished {
    pub code: i32,
    pub output: String,
    pub errors: String,
}

pub fn finish(command: &mut Command) -> Finished {
    Finished::new(command.output())
}

/// As [`finish`], for a command that talks to a server on the test's own thread.
pub async fn finish_async(command: Command) -> Finished {
    let mut command = tokio::process::Command::from(command);
    Finished::new(command.kill_on_drop(true).output().await)
}

impl Finished {
    fn new(output: std::io::Result<Output>) -> Self {
        let output = output.expect("run a command");
        let text = |bytes| String::from_utf8(bytes).expect("UTF-8");
        Self {
            code: output.status.code().expect("an exit code"),
            output: text(output.stdout),
            errors: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn require_success(self) -> Self {
        assert_eq!(self.code, 0, "{}{}", self.output, self.errors);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.output).unwrap_or_else(|_| panic!("no JSON: {self:?}"))
    }
}
