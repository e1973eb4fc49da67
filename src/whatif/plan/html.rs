//! A plan, as a page.

use maud::{Markup, html};
use plimsoll_engine::Outlook;

use super::report::Report;
use crate::show::text::{Tone, count, time};
use crate::show::web::{Links, Look, banner, bill_tile, card, notes, savings_card};

pub(super) fn render(report: &Report) -> Markup {
    let look = Look {
        status: report.status.clone(),
        reasons: report.reasons().cloned().collect(),
    };
    let steps = Vec::from_iter(report.steps());
    let saving = report.saving.as_ref();
    let outlook = |name: &str, outlook: &Outlook| {
        let fall = saving.and_then(|saving| saving.fall(outlook));
        bill_tile(name, outlook.bill, Some(fall.unwrap_or("no saving".into())))
    };
    let (tone, headline) = match (report.status.waiting_for.as_str(), steps.len()) {
        ("", 0) => (Tone::Good, "Plimsoll would change nothing now".into()),
        ("", steps) => (
            Tone::Strong,
            format!("Plimsoll would take {} now", count(steps, "step")),
        ),
        (why, _) => (Tone::Bad, format!("No new work would start: {why}")),
    };
    html! {
        h1 { "The cluster at " (time(report.status.now_unix_ms)) }
        (banner(tone, &headline, &saving.map(|x| x.sentences()).unwrap_or_default()))
        (notes(&report.notes))
        div.tiles {
            (bill_tile("Bill an hour", report.status.bill.unwrap_or_default(), None))
            @if let Some(saving) = saving {
                @if let Some(plain) = &saving.plain { (outlook("Without unneeded nodes", plain)) }
                (outlook("With --consolidate", &saving.consolidated))
            }
            (look.count_tiles())
        }
        div.columns {
            div {
                @if !steps.is_empty() {
                    (card("Steps", html! { ul.plain { @for step in &steps {
                        li { (step.step) @if !step.is_accepted() { p.bad { "Refused: " (step.message) } } }
                    } } }))
                }
                (look.pending_card("What waits, and why", Links::None))
                (look.nodes_card(Links::None))
                @if let Some(savings) = &report.savings { (savings_card(savings)) }
            }
            div {
                (look.groups_card(Links::None))
                (look.limits_card())
                (card("Audit", html! {
                    @if report.findings.is_empty() { p.empty { "Nothing was found." } }
                    ul.plain { @for finding in &report.findings {
                        li { code { (finding.object) } p { (finding.message) } p.aside { (finding.place.as_deref().unwrap_or_default()) } }
                    } }
                }))
            }
        }
    }
}
