//! Who holds how much money.

use maud::{Markup, html};
use plimsoll_proto::v1::Savings;

use super::parts::{card, prose};
use crate::show::text::{SavingInWords, savings_remarks};

const MOST_ROWS: usize = 10;

pub fn savings_card(savings: &Savings) -> Markup {
    card(
        "Savings",
        html! {
            ul.plain { @for row in savings.rows.iter().take(MOST_ROWS).map(SavingInWords::of) {
                li {
                    b { (row.month) " a month" } " " code { (row.what) }
                    p { (prose(&row.remedy)) }
                    @for need in &row.needs { p { "Also " (prose(need)) } }
                    p.aside { "Frees " (row.nodes) }
                }
            } }
            p.aside {
                (savings_remarks(savings))
                @if savings.rows.len() > MOST_ROWS { " " code { "plimsoll savings" } " lists the rest." }
            }
        },
    )
}
