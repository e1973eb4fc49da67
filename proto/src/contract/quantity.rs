//! Kubernetes quantities, read exactly.
//!
//! The parser is written by hand because k8s-openapi keeps a quantity as text, and one that went
//! through floating point could round a request so that a pod seems to fit where it does not.

use std::{fmt, str::FromStr};

use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::words::brief;

/// The longest spelling that is read, in bytes.
pub const MAX_LENGTH: usize = 256;

/// An amount, rounded away from zero to thousandths, as the API server stores a resource list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity {
    millis: i128,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{0}\" is not a quantity such as 500m, 2, 1.5Gi or 1e3")]
pub struct QuantityError(String);

impl Quantity {
    pub fn from_units(units: i64) -> Self {
        Self {
            millis: i128::from(units) * 1000,
        }
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self {
            millis: self.millis.saturating_sub(other.millis),
        }
    }

    /// In thousandths. Amounts beyond `i64` saturate.
    pub fn millis(self) -> i64 {
        saturate(self.millis)
    }

    /// In whole units, rounded away from zero. Amounts beyond `i64` saturate.
    pub fn units(self) -> i64 {
        saturate(self.millis / 1000 + (self.millis % 1000).signum())
    }

    /// In the snapshot's unit for the resource: millicores for `cpu`, else bytes or units.
    pub fn amount(self, resource: &str) -> i64 {
        if resource == "cpu" {
            self.millis()
        } else {
            self.units()
        }
    }

    pub fn saturating_add(self, other: Self) -> Self {
        Self {
            millis: self.millis.saturating_add(other.millis),
        }
    }
}

fn saturate(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// With no suffix but `m`.
impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.millis % 1000 {
            0 => write!(out, "{}", self.millis / 1000),
            _ => write!(out, "{}m", self.millis),
        }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text.trim()).ok_or_else(|| QuantityError(brief(text, 40)))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    if text.is_empty() || text.len() > MAX_LENGTH {
        return None;
    }
    let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    let (power_of_1024, power_of_10) = scale(suffix)?;
    // Least significant first.
    let mut digits = Vec::with_capacity(text.len() + 4 * power_of_1024);
    let written = whole.bytes().chain(fraction.bytes());
    digits.extend(written.rev().map(|c| u32::from(c - b'0')));
    for _ in 0..power_of_1024 {
        multiply(&mut digits, 1024);
    }
    let shift = i64::from(power_of_10) + 3 - fraction.len() as i64;
    let dropped = usize::try_from(-shift).unwrap_or(0);
    let kept = digits.iter().skip(dropped).rev();
    let millis = kept
        .fold(0_i128, |sum, digit| {
            sum.saturating_mul(10).saturating_add((*digit).into())
        })
        .saturating_mul(10_i128.saturating_pow(shift.clamp(0, 40) as u32))
        .saturating_add(digits.iter().take(dropped).any(|digit| *digit != 0).into());
    Some(Quantity {
        millis: if text.starts_with('-') {
            -millis
        } else {
            millis
        },
    })
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn scale(suffix: &str) -> Option<(usize, i32)> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(power) = BINARY.iter().position(|known| *known == suffix) {
        Some((power, 0))
    } else if let Some(place) = DECIMAL.iter().position(|known| *known == suffix) {
        Some((0, 3 * place as i32 - 9))
    } else {
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
    }
}

fn multiply(digits: &mut Vec<u32>, factor: u32) {
    let mut carry = 0;
    for digit in digits.iter_mut() {
        carry += *digit * factor;
        *digit = carry % 10;
        carry /= 10;
    }
    while carry > 0 {
        digits.push(carry % 10);
        carry /= 10;
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Spelling)
    }
}

struct Spelling;

impl Visitor<'_> for Spelling {
    type Value = Quantity;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a quantity")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    /// The shortest spelling that gives this float is the one that the author wrote.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&format!("{number:e}"))
    }
}
