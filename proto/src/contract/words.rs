//! Amounts, times and other people's text, as a person reads them.

use std::fmt;

use super::v1::Price;

/// The most characters of an engine's words that are repeated.
pub(super) const MOST_WORDS: usize = 400;

/// An amount of a resource: `1500m`, `4`, `6Gi`.
pub fn amount(resource: &str, value: i64) -> String {
    match resource {
        "cpu" if value % 1000 == 0 => (value / 1000).to_string(),
        "cpu" => format!("{value}m"),
        "memory" | "ephemeral-storage" => bytes(value),
        _ if resource.starts_with("hugepages-") => bytes(value),
        _ => value.to_string(),
    }
}

fn bytes(value: i64) -> String {
    let units = [
        ("Ti", 1 << 40),
        ("Gi", 1 << 30),
        ("Mi", 1 << 20),
        ("Ki", 1 << 10),
    ];
    match units.into_iter().find(|(_, size)| value >= *size) {
        Some((unit, size)) => {
            let number = format!("{:.2}", value as f64 / size as f64);
            format!(
                "{}{unit}",
                number.trim_end_matches('0').trim_end_matches('.')
            )
        }
        None => value.to_string(),
    }
}

/// A duration in Go's syntax, rounded up to whole seconds: `1h30m`, `45s`.
pub fn duration(ms: i64) -> String {
    let seconds = ms.max(0).unsigned_abs().div_ceil(1000);
    let parts = [
        (seconds / 3600, 'h'),
        (seconds / 60 % 60, 'm'),
        (seconds % 60, 's'),
    ];
    let shown = parts.iter().filter(|(count, _)| *count > 0);
    let text: String = shown
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    if text.is_empty() { "0s".into() } else { text }
}

/// Millionths of a currency, with two to six decimals: `4.00`, `0.384`.
pub fn money(micros: i64) -> String {
    let text = format!("{:.6}", micros as f64 / 1e6);
    let kept = text.trim_end_matches('0').len().max(text.len() - 4);
    text[..kept].to_owned()
}

impl fmt::Display for Price {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.estimated {
            // Further digits would claim too much.
            true => write!(
                out,
                "an estimated {}",
                money(self.hourly_micros / 1000 * 1000)
            ),
            false => out.write_str(&money(self.hourly_micros)),
        }
    }
}

/// The last part of an id such as `MachineSet/namespace/name`.
pub fn short_name(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

/// A workload's id in a sentence: `Deployment shop/web`.
pub fn workload_name(id: &str) -> String {
    id.replacen('/', " ", 1)
}

/// The text with control and direction characters escaped, so that it is safe in a terminal or a log.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// [`printable`], and cut to about `most` characters.
pub fn brief(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_and_durations_read_as_in_manifests() {
        assert_eq!(amount("cpu", 1500), "1500m");
        assert_eq!(amount("cpu", 4000), "4");
        assert_eq!(amount("memory", 10 << 30), "10Gi");
        assert_eq!(amount("memory", 1536 << 20), "1.5Gi");
        assert_eq!(duration(5_400_000), "1h30m");
        assert_eq!(duration(1), "1s");
        assert_eq!(duration(-5), "0s");
        assert_eq!(
            [4_000_000, 384_000, 0, 1].map(money),
            ["4.00", "0.384", "0.00", "0.000001"]
        );
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("a\u{1b}[2J\nü"), "a\\u{1b}[2J\\nü");
        assert_eq!(brief("üüüü", 2), "üü…");
    }
}
