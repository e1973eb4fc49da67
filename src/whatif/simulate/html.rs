//! A simulation, as a page.

use maud::{Markup, html};

use super::Played;
use super::report::{Judgement, Report};
use super::tables::{GROUPS, RUNS, WORKLOADS, percent, time};
use crate::show::text::{Series, Tone, count};
use crate::show::web::{Axis, Chart, Links, banner, card, notes, table, tile};

const MOST_EVENTS: usize = 2000;
const MOST_WORKLOADS: usize = 100;
const OPEN_EVENTS: usize = 12;

pub(super) fn render(played: &[Played]) -> Markup {
    html! {
        @if played.len() > 1 {
            nav.tabs aria-label="Scenarios" {
                @for (index, x) in played.iter().enumerate() { a href={ "#scenario-" (index) } { (x.report.name) } }
            }
        }
        @for (index, played) in played.iter().enumerate() {
            article id={ "scenario-" (index) } { (scenario(played)) }
        }
    }
}

fn scenario(played: &Played) -> Markup {
    let (report, comparison) = (&played.report, played.comparison());
    let (usage, look) = (&report.usage, &report.last_look);
    let seconds = comparison.as_ref().map_or(report.seconds, |x| x.seconds);
    let bill = usage.bill.in_words();
    let (figure, rest) = bill.split_once([' ', ',']).unwrap_or((&bill, ""));
    html! {
        h1 { (report.name) }
        p.lead { (report.description) }
        (verdict(report))
        (notes(&report.notes))
        div.tiles {
            (tile("Bill", figure, &format!("{rest} in {}", time(report.seconds))))
            (tile("Core-hours", &format!("{:.1}", usage.core_hours), &format!("{:.1} node-hours", report.node_hours)))
            (tile("CPU requested", &percent(usage.utilisation.cpu), &format!("memory {}", percent(usage.utilisation.memory))))
            (tile("Evictions", &usage.evictions.to_string(), "without DaemonSets"))
            (tile("Mean wait", &report.waiting.mean(), &format!("{}, {} at most", count(report.waiting.pods, "pod"), time(report.waiting.longest_seconds))))
        }
        @if let Some(comparison) = &comparison {
            (card("Compared runs", html! {
                (table(RUNS, comparison.rows()))
                p.aside { "Each run is counted over " (time(seconds)) "." }
                @for run in &comparison.runs { (notes(&run.notes)) }
            }))
        }
        (card("Over time", charts(played, seconds)))
        div.columns {
            div {
                (card("What happened", events(report)))
                (look.pending_card("Pods that still wait", Links::None))
            }
            div {
                (card("The bill by group", table(GROUPS, usage.bill.groups.iter().map(|x| x.row()))))
                (card("Risk", html! {
                    p { (percent(usage.risk.spot_share)) " of the core-hours on spot; " (usage.risk.failed_jobs_in_words()) "." }
                    @if usage.risk.rows().next().is_some() { (table(WORKLOADS, usage.risk.rows().take(MOST_WORKLOADS))) }
                }))
                (look.groups_card(Links::None))
                (look.limits_card())
                (look.nodes_card(Links::None))
            }
        }
    }
}

fn verdict(report: &Report) -> Markup {
    let open = report
        .promises
        .iter()
        .filter(|x| x.verdict != Judgement::Kept);
    let open = Vec::from_iter(open.map(|x| format!("{}: {}", x.promise, x.details.join("; "))));
    let kept = report
        .promises
        .iter()
        .filter(|x| x.verdict == Judgement::Kept);
    let kept = Vec::from_iter(kept.map(|x| x.promise.to_string())).join(" · ");
    match open.is_empty() {
        true => banner(Tone::Good, "Every promise was kept", &[kept]),
        false if report.has_broken_promise() => banner(Tone::Bad, "A promise was broken", &open),
        false => banner(Tone::Warning, "Some promises could not be judged", &open),
    }
}

fn charts(played: &Played, seconds: f64) -> Markup {
    let others = played.others.iter().map(|(flags, _)| flags.as_str());
    let names = Vec::from_iter(["as given"].into_iter().chain(others));
    let chart = |title, decimals, series: &dyn Fn(&Report) -> Series| Chart {
        title,
        decimals,
        axis: Axis::Elapsed,
        range: (0.0, seconds),
        lines: names
            .iter()
            .copied()
            .zip(played.reports().map(series))
            .collect(),
    };
    let has = |estimated| {
        played.reports().any(|x| {
            x.usage
                .bill
                .groups
                .iter()
                .any(|x| x.cost.is_some() && x.estimated == estimated)
        })
    };
    html! {
        div.charts {
            (chart("Nodes", 0, &|x| x.series(|x| x.nodes)))
            (chart("Pending pods", 0, &|x| x.series(|x| x.pending_pods)))
            @if has(false) { (chart("Bill an hour", 2, &|x| x.meter.hourly(false))) }
            @if has(true) { (chart("Estimated bill an hour", 2, &|x| x.meter.hourly(true))) }
        }
    }
}

fn events(report: &Report) -> Markup {
    let list = |skip: usize, take: usize| {
        html! {
            ol.log {
                @for event in report.events.iter().take(take).skip(skip) {
                    li { time { (time(event.at)) } div { b { (event.what) } p { (event.why) } } }
                }
            }
        }
    };
    let events = report.events.len();
    html! {
        @if events == 0 { p.empty { "Nothing happened." } }
        (list(0, OPEN_EVENTS))
        @if events > OPEN_EVENTS {
            details { summary { (count(events - OPEN_EVENTS, "later event")) } (list(OPEN_EVENTS, MOST_EVENTS)) }
        }
        @if events > MOST_EVENTS { p.aside { "The first " (MOST_EVENTS) " are here; -o json has them all." } }
    }
}
