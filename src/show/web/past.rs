//! The history, as charts and as a list.

use maud::{Markup, html};
use plimsoll_proto::v1::{Bill, Ending, GetStatusResponse, HistoryEntry, SubjectKind};

use super::chart::{Axis, Chart, clock};
use super::parts::{Links, class_of};
use crate::show::text::{Deed, Series, time};

/// Less than this would magnify one operation into a trend.
const SHORTEST_RANGE_S: f64 = 600.0;

fn seconds(unix_ms: i64) -> f64 {
    unix_ms as f64 / 1000.0
}

/// From shortly before the first step, or for `span_ms` if that is less, until now.
fn chart(
    title: &str,
    decimals: usize,
    steps: Vec<(i64, f64)>,
    (now, span_ms): (i64, i64),
) -> Chart<'_> {
    let (first, now) = (
        seconds(steps.iter().map(|x| x.0).min().unwrap_or(now)),
        seconds(now),
    );
    let known = ((now - first) * 1.05).max(SHORTEST_RANGE_S);
    let from = now - known.min(seconds(span_ms));
    // The first step is the state before the first operation.
    let steps = steps.into_iter().enumerate();
    let line: Series = steps
        .map(|(index, (at, x))| (if index == 0 { f64::MIN } else { seconds(at) }, x))
        .collect();
    Chart {
        title,
        decimals,
        axis: Axis::Clock,
        range: (from, now),
        lines: vec![("", line)],
    }
}

/// By how much it changed its group's replicas.
fn growth(entry: &HistoryEntry) -> f64 {
    let operation = entry.operation();
    match entry.ending() {
        Ending::Done if operation.is_removal() => -1.0,
        Ending::Done => f64::from(operation.to()) - f64::from(operation.from()),
        _ => 0.0,
    }
}

/// Entries that were stored together have the same totals, so each is taken back from those.
fn totals(
    entries: &[HistoryEntry],
    total: impl Fn(&HistoryEntry) -> Option<f64>,
    change: impl Fn(&HistoryEntry) -> f64,
) -> Vec<(i64, f64)> {
    let steps = Vec::from_iter(entries.iter().filter_map(|x| Some((x, total(x)?))));
    let before = steps.first().map(|(first, total)| {
        let together = steps.iter().take_while(|(x, _)| x.fleet == first.fleet);
        (
            first.last_unix_ms(),
            (total - together.map(|(x, _)| change(x)).sum::<f64>()).max(0.0),
        )
    });
    before
        .into_iter()
        .chain(steps.iter().map(|(x, total)| (x.last_unix_ms(), *total)))
        .collect()
}

pub(crate) fn charts(entries: &[HistoryEntry], status: &GetStatusResponse, span_ms: i64) -> Markup {
    let when = (status.now_unix_ms, span_ms);
    let replicas = totals(entries, |x| Some(x.fleet?.replicas as f64), growth);
    let part = |bill: Bill, estimated| {
        if estimated {
            bill.estimated_micros
        } else {
            bill.given_micros
        }
    };
    let bill = |estimated: bool| {
        let change = |x: &HistoryEntry| {
            x.hourly_change
                .filter(|x| x.estimated == estimated)
                .map_or(0, |x| x.hourly_micros)
        };
        let steps = totals(
            entries,
            |x| Some(part(x.fleet?.bill?, estimated) as f64 / 1e6),
            |x| change(x) as f64 / 1e6,
        );
        let title = if estimated {
            "Estimated bill an hour"
        } else {
            "Bill an hour"
        };
        steps
            .iter()
            .any(|x| x.1 > 0.0)
            .then(|| chart(title, 2, steps, when))
    };
    html! {
        @if !replicas.is_empty() {
            div.charts {
                (chart("Replicas", 0, replicas, when))
                @for chart in [false, true].into_iter().filter_map(bill) { (chart) }
            }
        }
    }
}

/// `entries` are those of one group.
pub(crate) fn group_chart(entries: &[HistoryEntry], when: (i64, i64)) -> Markup {
    let done = entries
        .iter()
        .filter(|entry| entry.ending() == Ending::Done);
    let before = done
        .clone()
        .take(1)
        .map(|x| (x.last_unix_ms(), x.operation().from().into()));
    let steps =
        Vec::from_iter(before.chain(done.map(|x| (x.last_unix_ms(), x.operation().to().into()))));
    html! { @if !steps.is_empty() { div.charts { (chart("Replicas", 0, steps, when)) } } }
}

/// The newest first, each with at most `most_pods`. `rest` tells where the earlier ones are.
pub(crate) fn log(entries: &[HistoryEntry], most: usize, most_pods: usize, rest: Markup) -> Markup {
    let links = Links::Live;
    html! {
        ol.log.dated {
            @for entry in entries.iter().rev().take(most) {
                @let (deed, operation) = (Deed::of(entry), entry.operation());
                li data-key=(operation.id) {
                    time datetime=(time(operation.started_unix_ms)) { (clock(operation.started_unix_ms)) }
                    div {
                        b { (deed.what) } " " span.badge.(class_of(deed.tone)) { (deed.result) }
                        @if let Some(bill) = &deed.bill { " " span.badge { (bill) } }
                        p { (operation.why) }
                        @if !entry.asked_by.is_empty() { p.aside { "By " (entry.asked_by) } }
                        @if !entry.message.is_empty() { p.warning { (entry.message) } }
                        p.names {
                            (links.to(SubjectKind::Group, &operation.group)) " "
                            @if !operation.node.is_empty() { (links.to(SubjectKind::Node, &operation.node)) " " }
                            @if !entry.pods.is_empty() { span.more { (deed.pods_are) } " " }
                            @for pod in entry.pods.iter().take(most_pods) { (links.to(SubjectKind::Pod, pod)) " " }
                            @if entry.pods.len() > most_pods { span.more { "and " (entry.pods.len() - most_pods) " more" } }
                        }
                        @if !entry.trace_id.is_empty() { p.aside { "Trace " code { (entry.trace_id) } } }
                    }
                }
            }
        }
        @if entries.len() > most { p.aside { (entries.len() - most) " earlier: " (rest) } }
    }
}
