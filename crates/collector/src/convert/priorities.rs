//! The priority expander's ConfigMap.

use std::collections::BTreeMap;

use plimsoll_proto::{Labels, v1::PriorityRule, words::brief};
use serde::Deserialize;

const MAX_BYTES: usize = 64 << 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ConfigMap {
    data: Labels,
}

/// The rules, highest first.
pub(crate) fn priorities(map: ConfigMap) -> Result<Vec<PriorityRule>, String> {
    let wrong = |why: &str| {
        format!(
            "data.priorities: {}",
            brief(why.lines().next().unwrap_or_default(), 200)
        )
    };
    let text = map
        .data
        .get("priorities")
        .ok_or_else(|| wrong("is missing"))?;
    if text.len() > MAX_BYTES {
        return Err(wrong("is longer than 64 KiB"));
    }
    let table: BTreeMap<i64, Vec<String>> =
        serde_saphyr::from_str(text).map_err(|error| wrong(&error.to_string()))?;
    if table.values().flatten().map(String::len).sum::<usize>() > MAX_BYTES {
        return Err(wrong("is longer than 64 KiB once its aliases are expanded"));
    }
    for pattern in table.values().flatten() {
        regex_lite::Regex::new(pattern).map_err(|error| {
            wrong(&format!(
                "\"{}\" is not a regular expression: {error}",
                brief(pattern, 80)
            ))
        })?;
    }
    Ok(table
        .into_iter()
        .rev()
        .map(|(priority, patterns)| PriorityRule { priority, patterns })
        .collect())
}
