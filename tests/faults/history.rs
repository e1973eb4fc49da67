//! Every write and every log line of a run, in order.

use std::{
    io,
    sync::{Arc, Mutex},
};

use plimsoll_sim::{Clock, Write};
use serde_json::Value;
use tracing::Subscriber;
use tracing_subscriber::EnvFilter;

#[derive(Clone)]
pub struct History {
    clock: Clock,
    lines: Arc<Mutex<Vec<String>>>,
}

impl History {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            lines: Arc::default(),
        }
    }

    pub fn add(&self, line: &str) {
        let seconds = self.clock.elapsed().as_secs_f64();
        self.lines
            .lock()
            .unwrap()
            .push(format!("{seconds:8.3} {}", line.trim_end()));
    }

    pub fn text(&self) -> String {
        self.lines.lock().unwrap().join("\n")
    }

    pub fn add_write(&self, write: &Write) {
        let (kind, object) = (&*write.kind.name, &write.object);
        let mut changes = Vec::new();
        match &write.before {
            _ if write.is_eviction => changes.push("evicted".into()),
            _ if write.is_gone => changes.push("gone".into()),
            None => changes.push("created".into()),
            Some(before) => differences("", before, object, &mut changes),
        }
        let is_commentary = kind == "Event" || object.name() == "cluster-autoscaler-status";
        if !is_commentary && !changes.is_empty() {
            self.add(&format!(
                "{} wrote {kind} {}: {}",
                write.author.name,
                object.name(),
                changes.join(", ")
            ));
        }
    }

    /// Collects logs. `RUST_LOG` chooses which.
    pub fn subscriber(&self) -> impl Subscriber + use<> {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info,kube=off".into());
        let history = self.clone();
        let format = tracing_subscriber::fmt()
            .without_time()
            .with_ansi(false)
            .with_target(false);
        format
            .with_env_filter(filter)
            .with_writer(move || history.clone())
            .finish()
    }
}

impl io::Write for History {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.add(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn differences(name: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    if old == new
        || matches!(
            name,
            "resourceVersion" | "renewTime" | "observedGeneration" | "binaryData"
        )
    {
        return;
    }
    if old.is_object() || new.is_object() {
        let keys = [old, new]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|map| map.keys());
        for key in keys.collect::<std::collections::BTreeSet<_>>() {
            differences(key, &old[key], &new[key], found);
        }
    } else if let Some(items) = new
        .as_array()
        .filter(|_| matches!(name, "taints" | "conditions"))
    {
        let word = |item: &Value, field: &str| item[field].as_str().unwrap_or_default().to_owned();
        let words: Vec<_> = items
            .iter()
            .map(|item| word(item, "key") + &word(item, "type") + &word(item, "status"))
            .collect();
        found.push(format!("{name}=[{}]", words.join(" ")));
    } else {
        found.push(format!(
            "{name}={}",
            new.as_str().map_or(new.to_string(), str::to_owned)
        ));
    }
}
