//! Money in words. A given price and an estimate are never added up, and an unknown is never zero.

use plimsoll_proto::v1::{Bill, GetStatusResponse, Price};

use super::{Page, count};

pub const HOURS_IN_A_MONTH: f64 = 730.0;
pub const CURRENCIES: &str = "Amounts are in the currency of your prices, and estimates are in US dollars. A month is 730 hours.";

/// `4.00 plus an estimated 0.384`. `None` if nothing costs anything.
pub fn bill_in_words(bill: Bill) -> Option<String> {
    let sums = Vec::from_iter(parts(bill).map(|price| price.to_string()));
    (!sums.is_empty()).then(|| sums.join(" plus "))
}

/// The sum of the given prices, and that of the estimates, if they are not zero.
pub fn parts(bill: Bill) -> impl Iterator<Item = Price> {
    let sums = [(bill.given_micros, false), (bill.estimated_micros, true)];
    let sums = sums.into_iter().filter(|(micros, _)| *micros > 0);
    sums.map(|(hourly_micros, estimated)| Price {
        hourly_micros,
        estimated,
    })
}

/// Why the bill cannot be told at all.
pub fn unknown_bill(status: &GetStatusResponse) -> Option<String> {
    let bill = status.bill.unwrap_or_default();
    let unbuilt: i64 = (status.groups.iter())
        .filter(|x| x.ready == 0 && x.price.is_none_or(|x| x.hourly_micros > 0))
        .map(|x| i64::from(x.arriving))
        .sum();
    match () {
        () if parts(bill).next().is_some() => None,
        () if bill.unpriced_machines > 0 => Some(format!(
            "no price is known for {}",
            count(bill.unpriced_machines, "machine")
        )),
        () => (unbuilt > 0)
            .then(|| format!("no Machine is there yet for {}", count(unbuilt, "replica"))),
    }
}

impl Page {
    pub fn bill(&mut self, status: &GetStatusResponse) {
        let bill = status.bill.unwrap_or_default();
        let unpriced = match bill.unpriced_machines {
            0 => String::new(),
            machines => format!(", without {} of unknown price", count(machines, "machine")),
        };
        if let Some(sum) = bill_in_words(bill) {
            self.line(&format!("The groups cost {sum} an hour{unpriced}."));
        } else if let Some(cause) = unknown_bill(status) {
            self.line(&format!("The bill is unknown: {cause}."));
        }
    }
}
