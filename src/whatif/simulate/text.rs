//! A report, for a terminal.

use super::compare::Comparison;
use super::report::{Judgement, Report, Sample};
use super::tables::{GROUPS, WORKLOADS, percent, time};
use crate::show::text::{Page, Tone, count, names};
use crate::show::web::Axis;

const CHART_COLUMNS: usize = 60;
/// What the labels and the axis take.
const CHART_MARGIN: usize = 15;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// `-o json` has the rest.
const MOST_EVENTS: usize = 200;
const MOST_WORKLOADS: usize = 10;
const MOST_REASONS: usize = 20;

pub fn compare(page: &mut Page, base: &Report, comparison: &Comparison) {
    introduce(page, base);
    for run in &comparison.runs {
        for note in &run.notes {
            page.item(
                Tone::Warning,
                "Note: ",
                &format!("with {}: {note}", run.name()),
            );
        }
    }
    page.headline(&comparison.headline);
    page.grid(&comparison.grid());
}

fn introduce(page: &mut Page, report: &Report) {
    page.heading(&format!("Scenario: {}", report.name));
    if !report.description.is_empty() {
        page.line(report.description.trim_end());
    }
    for note in &report.notes {
        page.item(Tone::Warning, "Note: ", note);
    }
}

pub fn render(page: &mut Page, report: &Report) {
    introduce(page, report);
    if let Axis::Calendar(_) = report.axis {
        page.line(&report.axis.legend());
    }
    page.gap();
    for event in report.events.iter().take(MOST_EVENTS) {
        let why = if event.why.is_empty() {
            String::new()
        } else {
            format!(": {}", event.why)
        };
        page.item(
            Tone::Plain,
            &format!("{:>8}  ", report.axis.time(event.at)),
            &format!("{}{why}", event.what),
        );
    }
    more(
        page,
        report.events.len().saturating_sub(MOST_EVENTS),
        "events",
    );
    page.gap();
    chart(page, report, "nodes", 3, |sample| sample.nodes);
    chart(page, report, "pending", 2, |sample| sample.pending_pods);
    page.unwrapped(
        Tone::Plain,
        &format!(
            "{:14}└0s{:─>rest$}",
            "",
            time(report.seconds),
            rest = chart_columns(page) - 2
        ),
    );
    page.table(GROUPS, report.usage.bill.groups.iter().map(|x| x.row()));
    page.table(WORKLOADS, report.usage.risk.rows().take(MOST_WORKLOADS));
    page.gap();
    totals(page, report);
    for reason in report.reasons.iter().take(MOST_REASONS) {
        let verb = if reason.kind == "pod" {
            "Waiting"
        } else {
            "Staying"
        };
        page.item(
            Tone::Plain,
            &format!("{verb}   "),
            &format!("{}: {}", some_of(&reason.subjects), reason.message),
        );
        for detail in reason
            .details
            .iter()
            .filter(|detail| !is_said(&reason.message, detail))
        {
            page.item(Tone::Plain, "          - ", detail);
        }
    }
    more(
        page,
        report.reasons.len().saturating_sub(MOST_REASONS),
        "reasons",
    );
    verdicts(page, report);
}

/// A detail may start with the groups that it is about, which the main sentence leaves out.
fn is_said(message: &str, detail: &str) -> bool {
    message.contains(
        detail
            .split_once(": ")
            .map_or(detail, |(_, sentence)| sentence),
    )
}

fn chart_columns(page: &Page) -> usize {
    CHART_COLUMNS.min(page.width() - CHART_MARGIN)
}

/// Each column shows the highest value in its slice of time.
fn chart(page: &mut Page, report: &Report, title: &str, rows: usize, value: fn(&Sample) -> usize) {
    let width = chart_columns(page);
    let columns = report.series(value).peaks((0.0, report.seconds), width);
    let columns = Vec::from_iter(columns.into_iter().map(|peak| peak as usize));
    let peak = columns.iter().copied().max().unwrap_or(0);
    let rows = if peak == 0 { 1 } else { rows };
    for row in (0..rows).rev() {
        let bar = |count: &usize| {
            BARS[(count * rows * 8)
                .div_ceil(peak.max(1))
                .saturating_sub(row * 8)
                .min(8)]
        };
        let label = if row + 1 == rows {
            format!("{title:<7}{peak:>6} ┤")
        } else {
            format!("{:14}│", "")
        };
        page.unwrapped(
            Tone::Plain,
            &(label + &columns.iter().map(bar).collect::<String>()),
        );
    }
}

fn totals(page: &mut Page, report: &Report) {
    let (ending, waiting) = (&report.ending, &report.waiting);
    let waits = match waiting.pods {
        0 => "no pod waited".into(),
        1 => format!("1 pod waited {}", time(waiting.longest_seconds)),
        pods => {
            let (mean, longest) = (waiting.mean(), time(waiting.longest_seconds));
            format!("{pods} pods waited {mean} on average, {longest} at most")
        }
    };
    page.item(
        Tone::Plain,
        "Cost      ",
        &format!(
            "{:.2} node-hours in {}; {waits}",
            report.node_hours,
            time(report.seconds)
        ),
    );
    let usage = &report.usage;
    page.item(Tone::Plain, "Bill      ", &usage.bill.in_words());
    let (cpu, memory) = (
        percent(usage.utilisation.cpu),
        percent(usage.utilisation.memory),
    );
    let (hours, evictions) = (usage.core_hours, count(usage.evictions, "eviction"));
    let used = format!(
        "{hours:.1} core-hours; pods requested {cpu} of the CPU and {memory} of the memory; {evictions}"
    );
    page.item(Tone::Plain, "Use       ", &used);
    let (spot, jobs) = (
        percent(usage.risk.spot_share),
        usage.risk.failed_jobs_in_words(),
    );
    page.item(
        Tone::Plain,
        "Risk      ",
        &format!("{spot} of the core-hours on spot; {jobs}"),
    );
    let sizes: Vec<_> = ending
        .replicas
        .iter()
        .map(|(group, replicas)| format!("{group} {replicas}"))
        .collect();
    let (nodes, running, pending) = (ending.nodes, ending.running_pods, ending.pending_pods);
    page.item(
        Tone::Plain,
        "End       ",
        &format!(
            "nodes {nodes} ({}); pods running {running}, pending {pending}",
            sizes.join(", ")
        ),
    );
}

fn verdicts(page: &mut Page, report: &Report) {
    let kept = Vec::from_iter(
        report
            .judged(Judgement::Kept)
            .iter()
            .map(ToString::to_string),
    );
    page.item(Tone::Good, "Kept      ", &kept.join(", "));
    page.gap();
    page.headline(&report.headline);
}

fn some_of(all: &[String]) -> String {
    names(all.iter().map(String::as_str))
}

fn more(page: &mut Page, rest: usize, what: &str) {
    if rest > 0 {
        page.item(
            Tone::Plain,
            "          ",
            &format!("and {rest} more {what}, which -o json shows"),
        );
    }
}
