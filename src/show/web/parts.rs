//! The pieces that every page is made of.

use maud::{DOCTYPE, Markup, html};
use plimsoll_proto::v1::{Bill, GetStatusResponse, SubjectKind};
use plimsoll_proto::words::{printable, short_name};

use crate::show::text::{
    CURRENCIES, Grid, HOURS_IN_A_MONTH, Headline, Tone, count, label, parts, unknown_bill,
};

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
            body { header { div.bar { (bar) } } main { (body) footer { (CURRENCIES) } } }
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

/// Text in which `this` is code.
pub fn prose(text: &str) -> Markup {
    let has_pairs = text.matches('`').count().is_multiple_of(2);
    html! {
        @if has_pairs {
            @for (index, part) in text.split('`').enumerate() { @if index % 2 == 0 { (part) } @else { code { (part) } } }
        } @else { (text) }
    }
}

/// The page's answer, and what else must be known at once.
pub fn banner(Headline { tone, text, more }: &Headline) -> Markup {
    let sign = match tone {
        Tone::Good => "✓",
        Tone::Warning | Tone::Bad => "!",
        Tone::Plain | Tone::Strong => "i",
    };
    html! {
        section.banner.(class_of(*tone)) role="status" {
            span.sign aria-hidden="true" { (sign) }
            div { h2 { (prose(text)) } @for line in more { p { (prose(line)) } } }
        }
    }
}

pub fn notes(notes: &[String]) -> Markup {
    html! { @if !notes.is_empty() { ul.notes { @for note in notes { li { (prose(note)) } } } } }
}

pub fn card(title: &str, content: Markup) -> Markup {
    html! { section.card data-key=(title) { h2 { (title) } (content) } }
}

pub fn tile(name: &str, figure: &str, note: &str) -> Markup {
    html! { div.tile { span { (name) } b { (figure) } small { (note) } } }
}

/// An hourly bill. Without a `remark`, it tells what a month would cost.
pub fn hourly_tile(name: &str, bill: Bill, remark: Option<String>) -> Markup {
    let sum = |hours: f64, decimals: usize| {
        let shown = parts(bill).map(|part| {
            let amount = part.hourly_micros as f64 / 1e6 * hours;
            let sign = if part.estimated { "≈\u{a0}" } else { "" };
            format!("{sign}{amount:.decimals$}")
        });
        Some(Vec::from_iter(shown).join(" + ")).filter(|sum| !sum.is_empty())
    };
    let month = sum(HOURS_IN_A_MONTH, 0).map(|sum| format!("{sum} a month"));
    let caveat = (bill.estimated_micros > 0).then(|| "≈ is an estimate, in US dollars".into());
    let unpriced = (bill.unpriced_machines > 0).then(|| {
        format!(
            "{} without a price",
            count(bill.unpriced_machines, "machine")
        )
    });
    let note = Vec::from_iter([remark.or(month), caveat, unpriced].into_iter().flatten());
    tile(
        name,
        &sum(1.0, 2).unwrap_or("0.00".into()),
        &note.join("; "),
    )
}

pub fn bill_tile(status: &GetStatusResponse) -> Markup {
    const NAME: &str = "Bill an hour";
    match unknown_bill(status) {
        Some(cause) => tile(NAME, "Unknown", &cause),
        None => hourly_tile(NAME, status.bill.unwrap_or_default(), None),
    }
}

/// A table without rows shows nothing. One that is too wide for the screen scrolls by itself.
pub fn table(Grid { header, rows }: &Grid) -> Markup {
    html! {
        @if !rows.is_empty() { div.scroll tabindex="0" { table {
            thead { tr { @for name in header { th scope="col" { (name) } } } }
            tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
        } } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_is_never_mixed_with_an_hour() {
        let bill = Bill {
            given_micros: 1_000_000,
            estimated_micros: 2_000_000,
            unpriced_machines: 1,
        };
        let tile = hourly_tile("Bill", bill, None).0.replace('\u{a0}', " ");
        for words in [
            "<b>1.00 + ≈ 2.00</b>",
            "730 + ≈ 1460 a month",
            "1 machine without a price",
        ] {
            assert!(tile.contains(words), "{tile}");
        }
    }

    #[test]
    fn only_paired_backticks_make_code() {
        assert_eq!(prose("run `a<b` now").0, "run <code>a&lt;b</code> now");
        assert_eq!(prose("it`s").0, "it`s");
    }
}
