//! One JSON value, or several in a row as `jq` writes them.

use serde::Deserialize;
use serde_json::{Deserializer, Value, value::RawValue};

use super::{Found, Syntax};

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

pub fn parse(text: &str) -> Result<Vec<Found>, Syntax> {
    let (mut counted, mut line) = (0, 1);
    // Parts are asked for in the order of the text, so each byte is counted once.
    let mut line_of = |part: &RawValue| {
        let start = part
            .get()
            .as_ptr()
            .addr()
            .saturating_sub(text.as_ptr().addr());
        line += text
            .get(counted..start)
            .unwrap_or_default()
            .matches('\n')
            .count() as u64;
        counted = start;
        line
    };
    let mut found = Vec::new();
    for raw in Deserializer::from_str(text).into_iter::<&RawValue>() {
        let raw = raw.map_err(|error| syntax(&error, 1))?;
        let line = line_of(raw);
        let value: Value = serde_json::from_str(raw.get()).map_err(|error| syntax(&error, line))?;
        let items = match value {
            Value::Array(_) => serde_json::from_str(raw.get()),
            _ => serde_json::from_str::<List>(raw.get()).map(|list| list.items),
        };
        let item_lines = items
            .unwrap_or_default()
            .into_iter()
            .map(&mut line_of)
            .collect();
        found.push(Found {
            value,
            line,
            item_lines,
        });
    }
    Ok(found)
}

fn syntax(error: &serde_json::Error, first_line: u64) -> Syntax {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let line = first_line + error.line().saturating_sub(1) as u64;
    (line, format!("not valid JSON: {cause}"))
}
