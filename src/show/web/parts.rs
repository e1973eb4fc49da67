//! The pieces that every page is made of.

use maud::{DOCTYPE, Markup, html};
use plimsoll_proto::v1::{Bill, SubjectKind};
use plimsoll_proto::words::{printable, short_name};

use crate::show::text::{HOURS_IN_A_MONTH, Tone, count, label};

pub(crate) const STYLE: &str = include_str!("style.css");

/// Whether names lead anywhere. In a file they do not, so it holds more of each list.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    None,
    Live,
}

impl Links {
    pub(crate) fn to(self, kind: SubjectKind, id: &str) -> Markup {
        let name = if kind == SubjectKind::Group {
            short_name(id)
        } else {
            id
        };
        match self {
            Self::None => html! { span.name { (name) } },
            Self::Live => {
                html! { a.name href=(address("why", &[("kind", &label(kind)), ("name", id)])) { (name) } }
            }
        }
    }
}

pub(crate) fn address(path: &str, query: &[(&str, &str)]) -> String {
    let mut serializer = form_urlencoded::Serializer::new(String::new());
    format!("{path}?{}", serializer.extend_pairs(query).finish())
}

/// A whole page. Characters that could reorder or hide its text are escaped, as in a terminal.
pub(crate) fn document(title: &str, head: Markup, bar: Markup, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                (head)
                title { (title) " · Plimsoll" }
                link rel="icon" href="data:,";
            }
            body { header { div.bar { (bar) } } main { (body) } }
        }
    };
    Vec::from_iter(page.0.split('\n').map(printable)).join("\n")
}

/// The load line on a ship's hull, and the name.
pub(crate) fn brand() -> Markup {
    html! {
        svg viewBox="0 0 32 24" width="32" height="24" aria-hidden="true" {
            circle cx="16" cy="12" r="9" {}
            path d="M1 12h30" {}
        }
        "Plimsoll"
    }
}

pub(crate) fn class_of(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Warning => "warning",
        Tone::Bad => "bad",
        Tone::Plain | Tone::Strong => "neutral",
    }
}

/// The page's answer, and what else must be known at once.
pub fn banner(tone: Tone, headline: &str, lines: &[String]) -> Markup {
    let sign = match tone {
        Tone::Good => "✓",
        Tone::Warning | Tone::Bad => "!",
        Tone::Plain | Tone::Strong => "i",
    };
    html! {
        section.banner.(class_of(tone)) role="status" {
            span.sign aria-hidden="true" { (sign) }
            div { h2 { (headline) } @for line in lines { p { (line) } } }
        }
    }
}

pub fn notes(notes: &[String]) -> Markup {
    html! { @if !notes.is_empty() { ul.notes { @for note in notes { li { (note) } } } } }
}

pub fn card(title: &str, content: Markup) -> Markup {
    html! { section.card { h2 { (title) } (content) } }
}

pub fn tile(name: &str, figure: &str, note: &str) -> Markup {
    html! { div.tile { span { (name) } b { (figure) } small { (note) } } }
}

/// Without a `remark`, it tells what a month would cost.
pub fn bill_tile(name: &str, bill: Bill, remark: Option<String>) -> Markup {
    let [given, estimated] = [bill.given_micros, bill.estimated_micros].map(|x| x as f64 / 1e6);
    let (hourly, sign, caveat) = match (given > 0.0, estimated > 0.0) {
        (false, true) => (estimated, "≈ ", Some("estimated, in US dollars".into())),
        (_, more) => (
            given,
            "",
            more.then(|| format!("plus an estimated {estimated:.2}")),
        ),
    };
    let month = (hourly > 0.0).then(|| format!("{:.0} a month", hourly * HOURS_IN_A_MONTH));
    let unpriced = (bill.unpriced_machines > 0).then(|| {
        format!(
            "{} without a price",
            count(bill.unpriced_machines, "machine")
        )
    });
    let note = Vec::from_iter([remark.or(month), caveat, unpriced].into_iter().flatten());
    tile(name, &format!("{sign}{hourly:.2}"), &note.join("; "))
}

/// The first column names each row. It scrolls by itself on a narrow screen.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Markup {
    html! {
        div.scroll tabindex="0" { table {
            thead { tr { @for name in header { th scope="col" { (name) } } } }
            tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
        } }
    }
}
