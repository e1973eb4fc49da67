//! Reasons and verdicts: the answer first, then what would change it, and when.

use std::error::Error;
use std::fmt::Debug;

use plimsoll_proto::v1::{Reason, SubjectKind, Verdict};
use plimsoll_proto::words::{duration, short_name};

use super::{Page, Tone};

const MOST_NAMES: usize = 3;

/// A reason with nothing said twice.
pub struct Wording<'a> {
    pub answer: String,
    pub details: Vec<String>,
    pub remedies: Vec<&'a str>,
    pub ends_unix_ms: Option<i64>,
    pub since_unix_ms: Option<i64>,
}

impl<'a> Wording<'a> {
    pub fn of(reason: &'a Reason) -> Self {
        let is_told = |x: &Reason| !x.message.is_empty() && reason.message.contains(&x.message);
        let mut remedies: Vec<&str> = Vec::new();
        for remedy in [reason].into_iter().chain(&reason.details) {
            if !remedy.remedy.is_empty() && !remedies.contains(&remedy.remedy.as_str()) {
                remedies.push(&remedy.remedy);
            }
        }
        let soonest = || reason.details.iter().filter_map(|x| x.until_unix_ms).min();
        Self {
            answer: message(reason),
            details: (reason
                .details
                .iter()
                .filter(|x| !is_told(x))
                .map(about_groups))
            .collect(),
            remedies,
            ends_unix_ms: reason.until_unix_ms.or_else(soonest),
            since_unix_ms: reason.numbers.get("since_unix_ms").copied(),
        }
    }
}

impl Wording<'_> {
    /// For how long it has held, if that is known and worth telling.
    pub fn age(&self, now: i64) -> Option<String> {
        let age = now.saturating_sub(self.since_unix_ms?);
        (age >= 1000).then(|| format!("for {}", duration(age / 1000 * 1000)))
    }
}

impl Page {
    /// One reason in full, under a headline such as `pod/default/web`.
    pub fn reason(&mut self, headline: &str, reason: &Reason, now: i64) {
        let words = Wording::of(reason);
        self.say(Tone::Strong, &format!("{headline}: {}", words.answer));
        for detail in &words.details {
            self.item(Tone::Plain, "  - ", detail);
        }
        if let Some(age) = words.age(now) {
            self.item(Tone::Plain, "  Waits: ", &age);
        }
        for (index, remedy) in words.remedies.into_iter().enumerate() {
            let lead = if index == 0 { "  Next: " } else { "    or: " };
            self.item(Tone::Plain, lead, remedy);
        }
        if let Some(end) = words.ends_unix_ms {
            self.item(Tone::Plain, "  Ends by itself: ", &until(end, now));
        }
    }

    /// Each reason under the names of its subjects.
    pub fn reasons<'a>(&mut self, reasons: impl IntoIterator<Item = &'a Reason>, now: i64) {
        for reason in reasons {
            let headline = match reason.kind() {
                SubjectKind::Unspecified => "cluster".into(),
                kind => {
                    let plural = if reason.subjects.len() == 1 { "" } else { "s" };
                    format!("{}{plural} {}", label(kind), subjects(reason))
                }
            };
            self.reason(&headline, reason, now);
        }
    }

    /// One line for each step, with the guard's words if it was refused.
    pub fn verdicts<'a>(&mut self, verdicts: impl IntoIterator<Item = &'a Verdict>) {
        for verdict in verdicts {
            // A refusal that is newer than this program is still a refusal.
            if verdict.refusal == 0 {
                self.item(Tone::Good, "  + ", &verdict.step);
            } else {
                let (step, kind) = (&verdict.step, label(verdict.refusal()));
                let text = format!("{step}: refused ({kind}): {}", verdict.message);
                self.item(Tone::Bad, "  x ", &text);
            }
        }
    }
}

fn message(reason: &Reason) -> String {
    match reason.message.as_str() {
        "" => label(reason.code()),
        message => message.into(),
    }
}

fn subjects(reason: &Reason) -> String {
    let ids = reason.subjects.iter().map(String::as_str);
    match reason.kind() {
        SubjectKind::Group => names(ids.map(short_name)),
        _ => names(ids),
    }
}

/// What some groups said, led by their names unless the sentence has them.
fn about_groups(detail: &Reason) -> String {
    let message = message(detail);
    let is_named = |id: &String| message.split([' ', ',']).any(|word| word == short_name(id));
    if detail.subjects.iter().all(is_named) {
        message
    } else {
        format!("{}: {message}", subjects(detail))
    }
}

/// `a, b, c and 7 more`.
pub fn names<'a>(all: impl IntoIterator<Item = &'a str>) -> String {
    let mut all = all.into_iter();
    let shown = all.by_ref().take(MOST_NAMES).collect::<Vec<_>>().join(", ");
    match all.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `1 node`, `2 nodes`.
pub fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// An enum's value in words: `WrongMachine` is `wrong machine`.
pub fn label(value: impl Debug) -> String {
    let mut words = String::new();
    for c in format!("{value:?}").chars() {
        if c.is_uppercase() && !words.is_empty() {
            words.push(' ');
        }
        words.push(c.to_ascii_lowercase());
    }
    words
}

/// Why a gRPC call failed: the transport's own words, or else the server's.
pub fn cause(status: &tonic::Status) -> String {
    let deepest = std::iter::successors(status.source(), |&error| error.source()).last();
    match (deepest, status.message()) {
        (Some(error), _) => error.to_string(),
        (None, "") => label(status.code()),
        (None, message) => message.into(),
    }
}

/// The text with a full stop.
pub fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end_matches('.'))
}

/// `2026-01-31T09:15:00Z`.
pub fn time(unix_ms: i64) -> String {
    match jiff::Timestamp::from_millisecond(unix_ms) {
        Ok(time) => format!("{time:.0}"),
        Err(_) => format!("Unix millisecond {unix_ms}"),
    }
}

/// `in 4m30s, at 2026-01-31T09:15:00Z`.
pub fn until(end: i64, now: i64) -> String {
    match end.saturating_sub(now) {
        ..=0 => "now".into(),
        left => format!("in {}, at {}", duration(left), time(end)),
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::{ReasonCode, Refusal};

    use super::*;

    #[test]
    fn the_answer_comes_first_then_remedies_then_the_time() {
        let group = |name: &str, code, message: &str| {
            Reason::new(code, message).about(SubjectKind::Group, [format!("MachineSet/ns/{name}")])
        };
        let mut reason = Reason::new(ReasonCode::NoGroupFits, "no group can take it")
            .about(SubjectKind::Pod, ["d/1", "d/2", "d/3", "d/4", "d/5"]);
        reason.details = vec![
            group("a", ReasonCode::InsufficientResource, "needs 6Gi").with_remedy("Ask for less."),
            group("b", ReasonCode::GroupAtMax, "b is at its maximum").with_remedy("Raise it."),
            group("c", ReasonCode::GroupBackedOff, "").until(90_000),
        ];
        let mut page = Page::default();
        page.reasons([&reason], 0);
        assert_eq!(
            page.into_text(),
            "pods d/1, d/2, d/3 and 2 more: no group can take it
  - a: needs 6Gi
  - b is at its maximum
  - c: group backed off
  Next: Ask for less.
    or: Raise it.
  Ends by itself: in 1m30s, at 1970-01-01T00:01:30Z
"
        );
    }

    #[test]
    fn a_detail_that_the_answer_quotes_is_not_said_again() {
        let mut reason = Reason::new(ReasonCode::NoGroupFits, "no group fits: a is full");
        for (detail, rest) in [("a is full", ""), ("b is frozen", "  - b is frozen\n")] {
            reason
                .details
                .push(Reason::new(ReasonCode::GroupAtMax, detail));
            let mut page = Page::default();
            page.reason("pod p", &reason, 0);
            assert_eq!(
                page.into_text(),
                format!("pod p: no group fits: a is full\n{rest}")
            );
        }
    }

    #[test]
    fn a_refused_step_says_why() {
        let mut page = Page::default();
        page.verdicts([&Verdict {
            step: "remove m".into(),
            refusal: Refusal::WrongMachine.into(),
            message: "n might go".into(),
            ..Verdict::default()
        }]);
        assert_eq!(
            page.into_text(),
            "  x remove m: refused (wrong machine): n might go\n"
        );
    }

    #[test]
    fn absurd_times_are_printed() {
        assert!(until(i64::MAX, i64::MIN).contains("Unix millisecond"));
        assert_eq!(until(i64::MIN, i64::MAX), "now");
    }
}
