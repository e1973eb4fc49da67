//! Strict reading of a timeline: each error names the field by its path.

use std::time::Duration;

use serde_json::Value;

use crate::{object::entries, resources};

/// The longest time that a timeline may state.
pub const LONGEST: Duration = Duration::from_secs(31 * 24 * 3600);

#[derive(Clone)]
pub struct Field<'a> {
    pub path: String,
    pub value: &'a Value,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self {
            path: String::new(),
            value,
        }
    }

    pub fn wrong<T>(&self, cause: &str) -> Result<T, String> {
        Err(format!("{}: {cause}", self.path))
    }

    fn child(&self, name: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self {
            path: format!("{}{dot}{name}", self.path),
            value: &self.value[name],
        }
    }

    pub fn optional(&self, name: &str) -> Option<Self> {
        Some(self.child(name)).filter(|field| !field.value.is_null())
    }

    pub fn required(&self, name: &str) -> Result<Self, String> {
        self.optional(name)
            .map_or_else(|| self.child(name).wrong("is required"), Ok)
    }

    /// Refuses anything but a map whose keys are among `known`.
    pub fn only(&self, known: &[&str]) -> Result<(), String> {
        match self
            .map()?
            .into_iter()
            .find(|(name, _)| !known.contains(name))
        {
            Some((_, field)) => field.wrong(&format!(
                "unknown field; expected one of {}",
                known.join(", ")
            )),
            None => Ok(()),
        }
    }

    pub fn map(&self) -> Result<Vec<(&'a str, Self)>, String> {
        if !self.value.is_object() {
            return self.wrong("must be a map");
        }
        Ok(entries(self.value)
            .map(|(name, _)| (name.as_str(), self.child(name)))
            .collect())
    }

    pub fn list(&self) -> Result<Vec<Self>, String> {
        let Some(items) = self.value.as_array() else {
            return self.wrong("must be a list");
        };
        let item = |(index, value)| Self {
            path: format!("{}[{index}]", self.path),
            value,
        };
        Ok(items.iter().enumerate().map(item).collect())
    }

    /// Any scalar, since YAML lets people leave quotes off or put them on.
    pub fn text(&self) -> Result<String, String> {
        match self.value {
            Value::String(text) => Ok(text.clone()),
            Value::Number(_) | Value::Bool(_) => Ok(self.value.to_string()),
            _ => self.wrong("must be text or a number"),
        }
    }

    /// A name that is safe in a URL path.
    pub fn name(&self) -> Result<String, String> {
        let name = self.text()?;
        if is_name(&name) {
            Ok(name)
        } else {
            self.wrong("must be the name of a Kubernetes object")
        }
    }

    pub fn count(&self, most: usize) -> Result<usize, String> {
        let count = self.text()?.parse().ok().filter(|count| *count <= most);
        count.map_or_else(
            || self.wrong(&format!("must be a whole number from 0 to {most}")),
            Ok,
        )
    }

    pub fn quantity(&self) -> Result<i128, String> {
        resources::quantity(self.value)
            .map_or_else(|| self.wrong("must be a quantity, such as 500m or 8Gi"), Ok)
    }

    /// A number in text, as an annotation holds it.
    pub fn seconds(&self) -> Result<Duration, String> {
        let seconds = self.value.as_str().and_then(|text| text.parse().ok());
        let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        time.map_or_else(
            || self.wrong("must be a number of seconds, such as \"600\""),
            Ok,
        )
    }

    pub fn duration(&self) -> Result<Duration, String> {
        let text = self.text()?;
        match text.parse::<kube::core::Duration>() {
            Ok(time)
                if !text.is_empty() && !time.is_negative() && Duration::from(time) <= LONGEST =>
            {
                Ok(time.into())
            }
            _ => self.wrong("must be a duration from 0s to 744h, such as 90s or 1h30m"),
        }
    }
}

pub fn is_name(name: &str) -> bool {
    (1..=253).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-.:_".contains(c))
}
