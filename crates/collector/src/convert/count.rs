//! A number or a percentage, as budgets, rollouts and policies give them.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Count {
    pub number: i32,
    pub is_percentage: bool,
}

impl TryFrom<Value> for Count {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), |text| text.trim().into());
        let digits = text.strip_suffix('%');
        let number = digits
            .unwrap_or(&text)
            .parse()
            .ok()
            .filter(|number| *number >= 0);
        Ok(Self {
            number: number.ok_or("is neither a count such as 2 nor a percentage such as 10%")?,
            is_percentage: digits.is_some(),
        })
    }
}

impl Count {
    /// Percentages round up.
    pub(crate) fn of(self, total: i64) -> i64 {
        match self.is_percentage {
            true => (i64::from(self.number) * total + 99) / 100,
            false => self.number.into(),
        }
    }
}
