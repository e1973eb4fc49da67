//! One open watch: a cursor in the log of its kind.

use std::time::Duration;

use serde_json::json;

use super::Link;
use crate::server::{routes::Query, verbs::Refusal};
use crate::signal::Listener;
use crate::{Write, lock::lock};

const BOOKMARK_EVERY: Duration = Duration::from_secs(60);

pub struct Watch {
    link: Link,
    query: Query,
    /// The version of the last write that was sent or passed over.
    cursor: u64,
    ends_at: Duration,
    bookmark_at: Duration,
    unsent: String,
    is_over: bool,
    /// How often the link's watches had been cut when this one opened.
    cuts: u64,
    writes: Listener,
    troubles: Listener,
}

impl Watch {
    pub fn open(link: Link, query: Query) -> Result<Self, Refusal> {
        if query.option("sendInitialEvents") == "true" {
            return Err(Refusal::new(
                422,
                "sendInitialEvents is forbidden for watch",
            ));
        }
        let (cuts, troubles) = (link.state().cuts, link.troubles());
        let mut store = lock(link.store());
        let now = store.clock.elapsed();
        let after =
            |wait: Option<Duration>| wait.map_or(Duration::MAX, |wait| now.saturating_add(wait));
        let (cursor, unsent) = match query.option("resourceVersion").parse() {
            Ok(version) if version > 0 => (version, String::new()),
            _ => {
                let present = store
                    .objects
                    .all(&query.kind)
                    .filter(|object| query.matches(object));
                (
                    store.version,
                    present.map(|object| line("ADDED", object.json())).collect(),
                )
            }
        };
        let writes = store
            .logs
            .entry(query.kind.clone())
            .or_default()
            .signal
            .listen();
        drop(store);
        let ends_at = after(
            query
                .option("timeoutSeconds")
                .parse()
                .ok()
                .map(Duration::from_secs),
        );
        let bookmark_at =
            after((query.option("allowWatchBookmarks") == "true").then_some(BOOKMARK_EVERY));
        Ok(Self {
            link,
            query,
            cursor,
            ends_at,
            bookmark_at,
            unsent,
            is_over: false,
            cuts,
            writes,
            troubles,
        })
    }

    /// The next lines of the response, or `None` at its end.
    pub async fn next(&mut self) -> Option<String> {
        loop {
            self.link.thawed().await;
            let wait = if self.is_over {
                Duration::ZERO
            } else {
                self.read()
            };
            if !self.unsent.is_empty() {
                return Some(std::mem::take(&mut self.unsent));
            }
            if self.is_over {
                return None;
            }
            tokio::select! {
                biased;
                () = self.writes.raised() => {}
                () = self.troubles.raised() => {}
                () = tokio::time::sleep(wait) => {}
            }
        }
    }

    /// Collects what is due, and returns how long it is until more may be.
    fn read(&mut self) -> Duration {
        let state = self.link.state();
        let (lag, is_cut, is_expired) = (
            state.faults.lag_of(&self.query.kind),
            state.cuts != self.cuts,
            state.cut_expires,
        );
        drop(state);
        let store = lock(self.link.store());
        let now = store.clock.elapsed();
        let Some(log) = store.logs.get(&self.query.kind) else {
            return Duration::MAX;
        };
        if self.cursor < log.floor || (is_cut && is_expired) {
            self.unsent += &line(
                "ERROR",
                &Refusal::new(410, "too old resource version")
                    .status()
                    .to_string(),
            );
        }
        self.is_over = self.cursor < log.floor || is_cut || now >= self.ends_at;
        if self.is_over {
            return Duration::ZERO;
        }
        for write in log.writes.range(
            log.writes
                .partition_point(|write| write.version <= self.cursor)..,
        ) {
            if write.at + lag > now {
                return write.at + lag - now;
            }
            self.cursor = write.version;
            self.unsent.extend(event(&self.query, write));
        }
        if now >= self.bookmark_at {
            let (kind, version) = (&self.query.kind, store.version.to_string());
            let bookmark = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"resourceVersion": version}});
            self.unsent += &line("BOOKMARK", &bookmark.to_string());
            self.bookmark_at = now + BOOKMARK_EVERY;
        }
        self.ends_at.min(self.bookmark_at) - now
    }
}

/// An object that starts or stops matching the query is added or deleted, as far as the watch can tell.
fn event(query: &Query, write: &Write) -> Option<String> {
    let matched = write
        .before
        .as_ref()
        .is_some_and(|before| query.matches(before));
    let change = match (matched, !write.is_gone && query.matches(&write.object)) {
        (false, true) => "ADDED",
        (true, true) => "MODIFIED",
        (true, false) => "DELETED",
        (false, false) => return None,
    };
    Some(line(change, write.object.json()))
}

fn line(change: &str, object: &str) -> String {
    ["{\"type\":\"", change, "\",\"object\":", object, "}\n"].concat()
}
