//! Price lists: a CSV file, or the ConfigMap that holds one.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_proto::Labels;
use plimsoll_proto::rules::{parse_price, price_key};
use plimsoll_proto::words::brief;
use serde::Deserialize;

use crate::decode::sheet::{Row, Sheet};

const MOST_BYTES: u64 = 1 << 20;
const CURRENCIES: [char; 4] = ['$', '€', '£', '¥'];

/// As `Policy.prices`.
pub type Prices = BTreeMap<String, i64>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ConfigMap {
    data: Labels,
    /// Where kubectl puts a file that is not UTF-8.
    binary_data: Labels,
}

/// Its one entry may have any key.
pub(crate) fn in_config_map(map: ConfigMap) -> Result<Prices, String> {
    let texts = map
        .data
        .iter()
        .map(|(key, text)| (format!("data.{key}"), Ok(text.clone().into_bytes())));
    let files = map
        .binary_data
        .iter()
        .map(|(key, x)| (format!("binaryData.{key}"), BASE64_STANDARD.decode(x)));
    let Ok([(field, bytes)]) = <[_; 1]>::try_from(Vec::from_iter(texts.chain(files))) else {
        return Err("data: must have just one entry, with the prices as CSV".into());
    };
    let prices = bytes
        .map_err(|error| error.to_string())
        .and_then(|x| read_prices(x.as_slice()));
    prices.map_err(|why| format!("{field}: {why}"))
}

/// Both lists in one. A price of `upper` for all zones also holds over those of `lower` for single zones.
pub fn overlaid(mut lower: Prices, upper: Prices) -> Prices {
    lower.retain(|key, _| {
        !key.split_once('@')
            .is_some_and(|(everywhere, _)| upper.contains_key(everywhere))
    });
    lower.extend(upper);
    lower
}

/// CSV with the columns `type` and `price`, and maybe `market` and `zone`. Others are passed over.
pub fn read_prices(input: impl Read) -> Result<Prices, String> {
    let sheet = Sheet::parse(&Sheet::text(input, MOST_BYTES)?)?;
    let required = |name: &str| {
        let header = brief(&sheet.header.join(", "), 120);
        (sheet.column(name)?).ok_or(format!("has no column {name}; its header is: {header}"))
    };
    let (kind, price) = (required("type")?, required("price")?);
    let (market, zone) = (sheet.column("market")?, sheet.column("zone")?);
    let (mut prices, mut currencies) = (Prices::new(), BTreeSet::new());
    let mut add = |row: &Row| {
        let optional = |column: Option<usize>| column.map_or("", |x| row.cell(x));
        let (name, amount) = (row.cell(kind), row.cell(price));
        if name.is_empty() || name.contains(|x: char| x.is_whitespace() || "/@\"".contains(x)) {
            return Err(format!(
                "type: \"{}\" is not an instance type",
                brief(name, 80)
            ));
        }
        currencies.extend(amount.matches(CURRENCIES).map(String::from));
        if currencies.len() > 1 {
            return Err("price: is in another currency than an earlier one".into());
        }
        let amount = sheet.with_a_point(amount.trim_matches(CURRENCIES).trim());
        let micros = amount
            .and_then(|x| parse_price(&x))
            .map_err(|why| format!("price: {why}"))?;
        let key = price_key(name, is_spot(optional(market))?, optional(zone));
        match prices.insert(key.clone(), micros) {
            Some(earlier) if earlier != micros => {
                Err(format!("{} has another price further up", brief(&key, 120)))
            }
            _ => Ok(()),
        }
    };
    (sheet.rows.iter()).try_for_each(|row| add(row).map_err(|why| row.error(why)))?;
    if prices.is_empty() {
        return Err("has no prices under its header".into());
    }
    Ok(prices)
}

fn is_spot(market: &str) -> Result<bool, String> {
    match market.to_lowercase().replace(['-', '_', ' '], "").as_str() {
        "spot" | "preemptible" => Ok(true),
        "" | "ondemand" => Ok(false),
        _ => Err(format!(
            "market: \"{}\" is neither spot nor on-demand",
            brief(market, 40)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "type,price,market,zone\nm6i.large,0.096,,\nm6i.large,1.25,spot,us-east-1a\n";

    #[test]
    fn a_list_is_the_same_however_it_was_saved() {
        let expected = Prices::from([
            ("m6i.large".into(), 96_000),
            ("m6i.large/spot@us-east-1a".into(), 1_250_000),
        ]);
        let tabs = format!("\u{feff}{}", CLEAN.replace(',', "\t"));
        let saved = [
            CLEAN.into(),
            format!("\u{feff}{}\r\n,,,\r\n", CLEAN.replace('\n', "\r\n")).into_bytes(),
            CLEAN.replace('\n', "\r").into(),
            tabs.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "sep=;\nType;Note;Price ;Market;Zone;\nM6i.large;a, b;0,096 €;On-Demand\nm6i.large;;1,250 €;Spot;us-east-1a;\n".into(),
            "\"price\",\"type\",zone,market\n\"0,096\",m6i.large\n $1.25 , m6i.large,us-east-1a,spot".into(),
        ];
        for bytes in saved {
            let bytes: Vec<u8> = bytes;
            assert_eq!(
                read_prices(bytes.as_slice()),
                Ok(expected.clone()),
                "{bytes:?}"
            );
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused_with_its_line_and_cause() {
        for (text, expected) in [
            ("", "is empty"),
            ("a,0.1\n", "has no column type"),
            ("type,price\n", "has no prices"),
            ("type,price,Price\na,1,2", "two columns named price"),
            ("type,price\na,0,384", "line 2: has more cells"),
            ("type,price\na,\"1,234\"", "line 2: price: the \",\""),
            ("type;price\na;1.234", "may part thousands"),
            ("type,price\na,1\nb,", "line 3: price: \"\" is not a price"),
            ("type,price\na,1\nA,2", "line 3: a has another price"),
            ("type,price\na,$1\nb,€2", "another currency"),
            ("type,price,market\na,0,384", "\"384\" is neither spot"),
        ] {
            let error = read_prices(text.as_bytes()).unwrap_err();
            assert!(error.contains(expected), "{text:?}: {error}");
        }
    }

    #[test]
    fn a_flag_for_all_zones_holds_over_a_listed_zone() {
        let listed = read_prices(CLEAN.as_bytes()).unwrap();
        let both = overlaid(listed, [("m6i.large/spot".into(), 7)].into());
        assert_eq!(Vec::from_iter(both.into_values()), [96_000, 7]);
    }
}
