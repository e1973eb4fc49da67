//! A plan, as a page.

use maud::{Markup, html};
use plimsoll_engine::Outlook;

use super::report::Report;
use crate::show::web::{Links, banner, bill_tile, card, hourly_tile, notes, prose, savings_card};

pub(super) fn render(report: &Report, inputs: &str) -> Markup {
    let (look, steps) = (report.look(), Vec::from_iter(report.steps()));
    let saving = report.saving.as_ref();
    let outlook = |name: &str, outlook: &Outlook| {
        let fall = saving.and_then(|saving| saving.fall(outlook));
        hourly_tile(name, outlook.bill, Some(fall.unwrap_or("no saving".into())))
    };
    html! {
        h1 { "What Plimsoll would do" }
        p.lead { "Read from " (inputs) "." }
        (banner(&report.headline()))
        (notes(&report.notes))
        div.tiles {
            (bill_tile(&report.status))
            @if let Some(saving) = saving {
                @if let Some(plain) = &saving.plain { (outlook("Bill without unneeded nodes", plain)) }
                (outlook("Bill after consolidation", &saving.consolidated))
            }
            (look.count_tiles())
        }
        @if !report.findings.is_empty() {
            (card("Audit", html! { ul.plain { @for finding in &report.findings {
                li { code { (finding.object) } p.warning { (prose(&finding.message)) } p.aside { (finding.place.as_deref().unwrap_or_default()) } }
            } } }))
        }
        div.columns {
            div {
                @if !steps.is_empty() {
                    (card("Steps", html! { ul.plain { @for step in &steps {
                        li { (step.step) @if !step.is_accepted() { p.bad { "Refused: " (step.message) } } }
                    } } }))
                }
                (look.pending_card("What waits, and why", Links::None))
                (look.others_card())
                (look.nodes_card(Links::None))
                @if let Some(saving) = saving { (card("If demand stood still", html! { @for sentence in saving.sentences() { p { (sentence) } } })) }
                @if let Some(savings) = &report.savings { (savings_card(savings)) }
            }
            div {
                (look.groups_card(Links::None))
                (look.limits_card())
                (look.wishes_card())
            }
        }
    }
}
