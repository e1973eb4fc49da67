//! Structured logs on standard error, one line for each event.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Context;
use plimsoll_proto::words::printable;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

const FOLLOW_INTERVAL: Duration = Duration::from_secs(2);

use crate::flags::LogFormat;

/// Changes the level of the running process's logs.
#[derive(Clone)]
pub(crate) struct Logs(reload::Handle<Targets, Registry>);

impl Logs {
    pub fn start(format: LogFormat, verbosity: i32) -> anyhow::Result<Self> {
        let lines = fmt::layer()
            .with_ansi(false)
            .with_writer(|| Escaping(io::stderr()));
        let lines = match format {
            LogFormat::Text => lines.with_target(false).boxed(),
            LogFormat::Json => lines
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .boxed(),
        };
        let (filter, handle) = reload::Layer::new(levels(verbosity));
        tracing_subscriber::registry()
            .with(lines.with_filter(filter))
            .try_init()
            .context("cannot start logging")?;
        Ok(Self(handle))
    }

    /// Follows the policy's level, which a ClusterAutoscaler may change, once it leaves `known`.
    pub async fn follow(
        self,
        mut known: i32,
        wanted: impl Fn() -> Option<i32>,
    ) -> anyhow::Result<()> {
        loop {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
            if let Some(verbosity) = wanted().filter(|verbosity| *verbosity != known) {
                self.0.reload(levels(verbosity))?;
                tracing::info!(verbosity, "changed the log level");
                known = verbosity;
            }
        }
    }
}

/// Libraries are quiet at first, because we report their errors ourselves, with the context.
fn levels(verbosity: i32) -> Targets {
    let (ours, libraries) = match verbosity {
        ..=0 => (LevelFilter::WARN, LevelFilter::OFF),
        1..=3 => (LevelFilter::INFO, LevelFilter::OFF),
        4..=5 => (LevelFilter::DEBUG, LevelFilter::WARN),
        6.. => (LevelFilter::TRACE, LevelFilter::DEBUG),
    };
    Targets::new()
        .with_target("plimsoll", ours)
        .with_default(libraries)
}

/// The formatter writes each event whole, so every newline but the last is someone's text.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = escaped(text.strip_suffix('\n').unwrap_or(&text));
        // The formatter would report a closed standard error by a panicking print to it.
        let _ = self.0.write_all(format!("{line}\n").as_bytes());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Escapes what [`printable`] does, in a form that is also valid inside a JSON string.
fn escaped(line: &str) -> Cow<'_, str> {
    if printable(line) == line {
        return line.into();
    }
    let escape = |c: char| match c.to_string() {
        text if printable(&text) == text => text,
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    line.chars().map(escape).collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_stays_one_line_without_control_characters() {
        let mut log = Escaping(Vec::new());
        log.write_all("pod=a\nERROR forged\u{1b}[2J\u{202e}ü\n".as_bytes())
            .unwrap();
        assert_eq!(
            log.0,
            "pod=a\\u000aERROR forged\\u001b[2J\\u202eü\n".as_bytes()
        );
    }

    #[test]
    fn escaped_json_means_the_same() {
        let event = serde_json::json!({"pod": "a\n\u{7f}\u{9b}\u{202e}"});
        let line = escaped(&event.to_string()).into_owned();
        assert!(line.is_ascii());
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&line).unwrap(),
            event
        );
    }
}
