//! Who holds how much money.

use plimsoll_proto::v1::{Saving, Savings};

use super::{HOURS_IN_A_MONTH, Page, Tone, count, names};

pub struct SavingInWords {
    pub month: String,
    /// The owner and the obstacle.
    pub what: String,
    pub nodes: String,
    pub remedy: String,
    /// The other cures without which it saves less, or nothing.
    pub needs: Vec<String>,
}

impl SavingInWords {
    pub fn of(saving: &Saving) -> Self {
        let cure = saving.cure.clone().unwrap_or_default();
        let month = saving.hourly_micros as f64 / 1e6 * HOURS_IN_A_MONTH;
        Self {
            month: format!("{}{month:.0}", if saving.estimated { "~" } else { "" }),
            what: format!("{}: {}", cure.owner, cure.obstacle),
            nodes: format!(
                "{}: {}",
                count(saving.nodes.len(), "node"),
                names(saving.nodes.iter().map(String::as_str))
            ),
            remedy: cure.remedy,
            needs: saving
                .needs
                .iter()
                .map(|x| format!("{} ({}): {}", x.owner, x.obstacle, x.remedy))
                .collect(),
        }
    }
}

/// How to read the rows.
pub fn savings_remarks(savings: &Savings) -> String {
    let mut remarks = vec![match savings.rows.is_empty() {
        true => "No annotation or setting was found that holds any money.".to_owned(),
        false => "Each figure is for a month of 730 hours, beyond what scale-down saves by itself. Rows may free the same nodes, so they do not add up.".into(),
    }];
    if savings.rows.iter().any(|x| x.estimated) {
        remarks.push("~ marks an estimate in US dollars; --prices gives the real ones.".into());
    }
    if savings.untried > 0 {
        remarks.push(format!(
            "Not tried: {} that hold less.",
            count(savings.untried, "obstacle")
        ));
    }
    remarks.join(" ")
}

impl Page {
    pub fn savings(&mut self, savings: &Savings, most: usize) {
        let indent = " ".repeat(10);
        for row in savings.rows.iter().take(most).map(SavingInWords::of) {
            self.item(Tone::Strong, &format!("{:>8}  ", row.month), &row.what);
            self.item(Tone::Plain, &format!("{indent}Frees: "), &row.nodes);
            self.item(Tone::Plain, &format!("{indent}Cure:  "), &row.remedy);
            (row.needs.iter())
                .for_each(|need| self.item(Tone::Plain, &format!("{indent}Also:  "), need));
        }
        if savings.rows.len() > most {
            self.line(&format!(
                "… and {} more; --all gives them.",
                savings.rows.len() - most
            ));
        }
        self.line(&savings_remarks(savings));
    }
}
