//! Entries of the history.

use plimsoll_proto::v1::{Ending, HistoryEntry, Price, SetPausedResponse};
use plimsoll_proto::words::{duration, short_name};

use super::{Page, Tone, label, step, time};

/// An entry in words.
pub struct Deed {
    pub what: String,
    pub result: String,
    pub tone: Tone,
    /// What its pods had to do with it.
    pub pods_are: &'static str,
    /// Its effect on the hourly bill. `None` if it had none, or that is not known.
    pub bill: Option<String>,
}

impl Deed {
    pub fn of(entry: &HistoryEntry) -> Self {
        let (operation, ending) = (entry.operation(), entry.ending());
        let took = duration(
            entry
                .last_unix_ms()
                .saturating_sub(operation.started_unix_ms),
        );
        let (result, tone) = match ending {
            Ending::Unspecified => ("no end is recorded yet".into(), Tone::Plain),
            Ending::Done => (format!("done in {took}"), Tone::Good),
            Ending::Failed => (format!("failed after {took}"), Tone::Bad),
            Ending::Abandoned => (format!("abandoned after {took}"), Tone::Warning),
        };
        let group = short_name(&operation.group);
        let what = match operation.node.as_str() {
            _ if !operation.is_removal() => step(operation),
            "" => format!("{} from {group}", step(operation)),
            node => format!("remove node {node} from {group}"),
        };
        let bill = |change: Price| {
            // A replacement's saving is the sum of its parts, which its `why` tells.
            let verb = match (change.hourly_micros < 0, operation.replacement.is_empty()) {
                (true, true) => "saves",
                (true, false) => "this node cost",
                (false, _) => "adds",
            };
            let hourly_micros = change.hourly_micros.saturating_abs();
            format!(
                "{verb} {} an hour",
                Price {
                    hourly_micros,
                    ..change
                }
            )
        };
        Self {
            what,
            result,
            tone,
            pods_are: match operation.is_removal() {
                false => "For",
                true if ending == Ending::Done => "Moved",
                true if entry.pods_were_evicted => "Evicted",
                true => "To move",
            },
            bill: (entry.hourly_change.filter(|x| x.hourly_micros != 0)).map(bill),
        }
    }
}

fn pause_change(change: &SetPausedResponse) -> String {
    let Some(pause) = &change.pause else {
        return match change.lifted_limits.join(", ") {
            none if none.is_empty() => "resumed".into(),
            limits => format!("resumed, without these limits: {limits}"),
        };
    };
    let what = if pause.removals_only {
        "removals"
    } else {
        "all new work"
    };
    let until = pause
        .until_unix_ms
        .map(|end| format!(" until {}", time(end)));
    let reason = (!pause.reason.is_empty()).then(|| format!(": {}", pause.reason));
    format!(
        "paused {what}{}{}",
        until.unwrap_or_default(),
        reason.unwrap_or_default()
    )
}

impl Page {
    pub fn history_entry(&mut self, entry: &HistoryEntry) {
        let (deed, operation) = (Deed::of(entry), entry.operation());
        let lead = format!("{}  ", time(operation.started_unix_ms));
        let order = Some(entry.order.clone()).filter(|x| !x.is_empty());
        if let Some(what) = entry.pause_change.as_ref().map(pause_change).or(order) {
            return self.item(Tone::Plain, &lead, &format!("{} {what}", entry.asked_by));
        }
        self.item(deed.tone, &lead, &format!("{}: {}", deed.what, deed.result));
        let cause = (operation.cause != 0).then(|| format!(" ({})", label(operation.cause())));
        let why = format!("{}{}", operation.why, cause.unwrap_or_default());
        for (name, text) in [
            ("Why", why.trim()),
            ("By", &entry.asked_by),
            ("Note", &entry.message),
            (deed.pods_are, &entry.pods.join(", ")),
            ("Bill", &deed.bill.unwrap_or_default()),
            ("Trace", &entry.trace_id),
        ] {
            if !text.is_empty() {
                self.item(Tone::Plain, &format!("  {:9}", format!("{name}:")), text);
            }
        }
    }
}
