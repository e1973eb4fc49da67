//! Kubernetes quantities, and what a pod asks of its node.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::object::{Object, entries, items};

/// Amounts by resource name, in thousandths: a core is 1,000, and so is a byte.
pub type Amounts = BTreeMap<String, i128>;

pub const UNIT: i128 = 1000;
pub const GIB: i128 = UNIT << 30;
pub const GPU: &str = "nvidia.com/gpu";

/// A quantity in thousandths, rounded up. `None` if it is malformed, negative or past 2^63.
pub fn quantity(value: &Value) -> Option<i128> {
    match value {
        Value::String(text) => parse(text),
        Value::Number(number) => parse(&number.to_string()),
        _ => None,
    }
}

/// As [`quantity`], from text.
pub fn parse(text: &str) -> Option<i128> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    let (number, suffix) = text.split_at_checked(end)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let position = |names: &[&str]| names.iter().position(|name| *name == suffix);
    let (twos, tens) = if let Some(at) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * (at + 1), 0)
    } else if let Some(at) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * at as i32 - 9)
    } else {
        (
            0,
            i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?),
        )
    };
    let tens = tens + 3 - i32::from(u8::try_from(fraction.len()).ok()?);
    let (scaled, power) = (
        digits.checked_mul(1 << twos)?,
        10u128.checked_pow(tens.unsigned_abs())?,
    );
    let amount = if tens < 0 {
        scaled.div_ceil(power)
    } else {
        scaled.checked_mul(power)?
    };
    i128::try_from(amount)
        .ok()
        .filter(|amount| *amount <= UNIT << 63)
}

/// Reads a resource list, leaving out what is no quantity.
pub fn amounts(list: &Value) -> Amounts {
    entries(list)
        .filter_map(|(name, value)| Some((name.clone(), quantity(value)?)))
        .collect()
}

pub(crate) fn format(amount: i128) -> String {
    if amount % UNIT == 0 {
        (amount / UNIT).to_string()
    } else {
        format!("{amount}m")
    }
}

pub(crate) fn list(amounts: &Amounts) -> Value {
    amounts
        .iter()
        .map(|(name, amount)| (name.clone(), format(*amount)))
        .collect()
}

pub(crate) fn add(total: &mut Amounts, more: &Amounts) {
    for (name, amount) in more {
        *total.entry(name.clone()).or_default() += amount;
    }
}

/// What the scheduler reserves for a pod with this `spec`, its own slot included.
pub fn requests(spec: &Value) -> Amounts {
    let of = |container: &Value| amounts(&container["resources"]["requests"]);
    let (mut total, mut peaks) = (Amounts::new(), Vec::new());
    for container in items(&spec["initContainers"]) {
        if container["restartPolicy"] == "Always" {
            add(&mut total, &of(container));
        } else {
            let mut peak = of(container);
            add(&mut peak, &total);
            peaks.push(peak);
        }
    }
    for container in items(&spec["containers"]) {
        add(&mut total, &of(container));
    }
    for (name, peak) in peaks.into_iter().flatten() {
        let amount = total.entry(name).or_default();
        *amount = peak.max(*amount);
    }
    total.extend(of(spec));
    add(&mut total, &amounts(&spec["overhead"]));
    total.insert("pods".into(), UNIT);
    total
}

impl Object {
    /// Of a Pod.
    pub fn requests(&self) -> &Amounts {
        self.amounts(|| requests(&self["spec"]))
    }

    /// Of a Node.
    pub(crate) fn capacity(&self) -> &Amounts {
        self.amounts(|| amounts(&self["status"]["capacity"]))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_every_spelling() {
        for (text, amount) in [
            ("2", 2000),
            ("+.5", 500),
            ("250m", 250),
            ("1.5Gi", 3 * GIB / 2),
            ("1e3", 1_000_000),
            ("12E-1", 1200),
            ("1k", 1_000_000),
            ("100u", 1),
            ("1E", 10i128.pow(21)),
        ] {
            assert_eq!(parse(text), Some(amount), "{text}");
        }
        for text in ["", "Gi", "-1", "1.2.3", "1gi", "1e99", "9999Ei", "1é"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn an_init_container_runs_beside_earlier_sidecars() {
        let container =
            |cpu, policy| json!({"restartPolicy": policy, "resources": {"requests": {"cpu": cpu}}});
        let spec = json!({"initContainers": [container(1, "Always"), container(3, "")], "containers": [container(2, "")]});
        assert_eq!(requests(&spec)["cpu"], 4000);
    }
}
