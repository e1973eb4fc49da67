//! One JSON value, or several in a row as `jq` writes them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Deserializer, Value, value::RawValue};

use super::lines::Lines;
use super::room::{Counted, DOCUMENT_BYTES, count};
use super::{Found, MAX_DEPTH, Syntax};

/// In a longer file, the list of line breaks would itself take too much memory.
const MOST_LINES: usize = 8 << 20;

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

pub fn parse(text: &str) -> Result<Vec<Found>, Syntax> {
    let (mut counted, mut line) = (0, 1);
    // Parts are asked for in the order of the text, so each byte is counted once.
    let mut line_of = |part: &RawValue| {
        let start = offset(part, text);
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
        let counted = count(DOCUMENT_BYTES).and_then(|()| serde_json::from_str(raw.get()));
        let Counted(value) = counted.map_err(|error| syntax(&error, line))?;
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
    match error.is_data() {
        // The syntax is sound, and a limit was passed.
        true => (line, cause.into()),
        false => (line, format!("not valid JSON: {cause}")),
    }
}

/// The lines of every value's parts. `None` if the text is not JSON, or has too many lines.
pub fn lines(text: &str) -> Option<Vec<Lines>> {
    let breaks = text.match_indices('\n').map(|(at, _)| at);
    let breaks = Some(Vec::from_iter(breaks.take(MOST_LINES))).filter(|x| x.len() < MOST_LINES)?;
    Deserializer::from_str(text)
        .into_iter::<&RawValue>()
        .map(|raw| Some(lines_of(raw.ok()?, text, &breaks, 0)))
        .collect()
}

fn lines_of(raw: &RawValue, text: &str, breaks: &[usize], depth: usize) -> Lines {
    let line_at = |offset: usize| breaks.partition_point(|at| *at < offset) as u64 + 1;
    let part = |raw| lines_of(raw, text, breaks, depth + 1);
    let mut lines = Lines {
        line: line_at(offset(raw, text)),
        ..Lines::default()
    };
    match raw.get().as_bytes().first() {
        _ if depth > MAX_DEPTH => {}
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(raw.get()).unwrap_or_default();
            lines.items = items.into_iter().map(part).collect();
        }
        Some(b'{') => {
            let fields: BTreeMap<String, &RawValue> =
                serde_json::from_str(raw.get()).unwrap_or_default();
            for (key, value) in fields {
                // The last quote before a value ends its key.
                let before = text.get(..offset(value, text)).unwrap_or_default();
                let line = line_at(before.rfind('"').unwrap_or_default());
                let value = part(value);
                lines.fields.push((key, Lines { line, ..value }));
            }
        }
        _ => {}
    }
    lines
}

fn offset(part: &RawValue, text: &str) -> usize {
    let start = part.get().as_ptr().addr();
    start.saturating_sub(text.as_ptr().addr())
}
