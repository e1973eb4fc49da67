//! A simulation, as a page.

use maud::{Markup, html};

use super::Played;
use super::report::{Judgement, Report};
use super::tables::{GROUPS, WORKLOADS, percent, time};
use super::usage::Usage;
use crate::show::text::{Grid, Series, count};
use crate::show::web::{Axis, Chart, Links, banner, card, notes, prose, table, tile};

const MOST_EVENTS: usize = 2000;
const MOST_WORKLOADS: usize = 100;
const OPEN_EVENTS: usize = 12;

pub(super) fn render(played: &[Played], inputs: &str) -> Markup {
    html! {
        @if played.len() > 1 {
            nav.tabs aria-label="Scenarios" {
                @for (index, x) in played.iter().enumerate() { a href={ "#scenario-" (index) } { (x.report.name) } }
            }
        }
        @for (index, played) in played.iter().enumerate() {
            article id={ "scenario-" (index) } { (scenario(played, inputs)) }
        }
    }
}

fn scenario(played: &Played, inputs: &str) -> Markup {
    let (report, comparison) = (&played.report, &played.comparison);
    let seconds = comparison.as_ref().map_or(report.seconds, |x| x.seconds);
    let over_time = html! { (charts(played, seconds)) p.aside { (report.axis.legend()) } };
    html! {
        h1 { (report.name) }
        p.lead {
            (prose(&report.description)) " Played from " (inputs) ", with "
            @if report.flags.is_empty() { "no flags" } @else { code { (report.flags.join(" ")) } } "."
        }
        (banner(played.headline()))
        (notes(&report.notes))
        @if let Some(comparison) = comparison {
            (card("Compared runs", html! { div.runs { (table(&comparison.grid())) } }))
            (card("Over time", over_time))
            @for (run, report) in comparison.runs.iter().zip(played.reports()) {
                h2.run { "The run " (run.name()) }
                (notes(&run.notes))
                (details(report, &run.usage))
            }
        } @else {
            (tiles(report))
            (card("Over time", over_time))
            (details(report, &report.usage))
        }
    }
}

fn tiles(report: &Report) -> Markup {
    let (usage, waiting) = (&report.usage, &report.waiting);
    let bill = usage.bill.in_words();
    let (figure, rest) = bill.split_once([' ', ',']).unwrap_or((&bill, ""));
    html! {
        div.tiles {
            (tile(&format!("Bill over {}", time(report.seconds)), figure, rest))
            (tile("Core-hours", &format!("{:.1}", usage.core_hours), &format!("{:.1} node-hours", report.node_hours)))
            (tile("CPU requested", &percent(usage.utilisation.cpu), &format!("memory {}", percent(usage.utilisation.memory))))
            (tile("Evictions", &usage.evictions.to_string(), "without DaemonSets"))
            (tile("Mean wait", &waiting.mean(), &format!("{}, {} at most", count(waiting.pods, "pod"), time(waiting.longest_seconds))))
        }
    }
}

/// In a comparison, `usage` reaches to the common end.
fn details(report: &Report, usage: &Usage) -> Markup {
    let look = &report.last_look;
    html! {
        div.columns {
            div {
                (card("What happened", events(report)))
                (look.pending_card("Pods that still wait", Links::None))
                (card("Promises", promises(report)))
            }
            div {
                (card("The bill by group", table(&Grid::new(GROUPS, usage.bill.groups.iter().map(|x| x.row())))))
                (card("Risk", html! {
                    p { (percent(usage.risk.spot_share)) " of the core-hours on spot; " (usage.risk.failed_jobs_in_words()) "." }
                    (table(&Grid::new(WORKLOADS, usage.risk.rows().take(MOST_WORKLOADS))))
                }))
                (look.groups_card(Links::None))
                (look.limits_card())
                (look.nodes_card(Links::None))
            }
        }
    }
}

fn promises(report: &Report) -> Markup {
    html! {
        ul.plain { @for verdict in &report.promises {
            @let (class, word) = match verdict.verdict {
                Judgement::Kept => ("good", "kept"),
                Judgement::Broken => ("bad", "broken"),
                Judgement::NotJudged => ("warning", "unjudged"),
            };
            li { span.badge.(class) { (word) } " " b { (verdict.promise) "." } " " (verdict.promise.meaning()) }
        } }
    }
}

fn charts(played: &Played, seconds: f64) -> Markup {
    let others = played.others.iter().map(|(flags, _)| flags.as_str());
    let names = Vec::from_iter(["as given"].into_iter().chain(others));
    let chart = |title, decimals, series: &dyn Fn(&Report) -> Series| Chart {
        title,
        decimals,
        axis: played.report.axis.clone(),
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
            ol.log.dated[matches!(report.axis, Axis::Calendar(_))] {
                @for event in report.events.iter().take(take).skip(skip) {
                    li { time { (report.axis.time(event.at)) } div { b { (event.what) } p { (event.why) } } }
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
