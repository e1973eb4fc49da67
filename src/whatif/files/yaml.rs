//! A stream of YAML documents.

use std::{fmt, thread};

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{Budget, Options, Spanned};

use super::lines::Lines;
use super::room::{self, Counted, DOCUMENT_BYTES};
use super::{Found, MAX_ALIASED_BYTES, MAX_ALIASED_VALUES, MAX_DEPTH, MAX_ITEMS, Syntax};

pub fn parse(text: &str) -> Result<Vec<Found>, Syntax> {
    let documents: Vec<Spanned<Outline>> =
        serde_saphyr::from_str_multiple_with_options(text, options(text)).map_err(|error| {
            let line = error.location().map_or(1, |place| place.line());
            (line, cause(&error, text, line))
        })?;
    let found = |document: Spanned<Outline>| Found {
        line: document.referenced.line(),
        value: document.value.value,
        item_lines: document.value.item_lines,
    };
    Ok(documents.into_iter().map(found).collect())
}

fn cause(error: &serde_saphyr::Error, text: &str, line: u64) -> String {
    let serde_saphyr::Error::DuplicateMappingKey { key, .. } = error else {
        return format!(
            "not valid YAML, or past a limit: {error}{}",
            hint(text, line)
        );
    };
    let key = key.as_deref().unwrap_or("a key");
    let mut lines = text.lines().skip((line as usize).saturating_sub(1));
    if lines.next().is_some_and(|line| line.starts_with(key)) {
        format!(
            "{key} is given twice: a second document seems to start here, as when files are joined with >> or cat; put a line of --- before it, or keep the files apart"
        )
    } else {
        format!("not valid YAML: {key} is given twice in one map")
    }
}

/// The usual traces of text that was pasted from a web page.
fn hint(text: &str, line: u64) -> &'static str {
    let mut near = text.lines().skip((line as usize).saturating_sub(2)).take(3);
    if near.clone().any(|line| line.starts_with("```")) {
        "; remove the Markdown code fence"
    } else if near.any(|line| line.contains('\u{a0}')) {
        "; there is a no-break space (U+00A0) on or next to that line"
    } else {
        ""
    }
}

/// What is written out is limited by the size of the input, so only what aliases add is limited here.
fn options(text: &str) -> Options {
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH + 2;
    budget.max_total_scalar_bytes = text.len().saturating_add(MAX_ALIASED_BYTES);
    budget.enforce_alias_anchor_ratio = false;
    budget.max_documents = MAX_ITEMS;
    (budget.max_events, budget.max_nodes) = (usize::MAX, usize::MAX);
    for limit in [
        &mut budget.max_aliases,
        &mut budget.max_anchors,
        &mut budget.max_merge_keys,
    ] {
        *limit = MAX_ALIASED_VALUES;
    }
    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_VALUES;
    options.emit_comments = false;
    options.with_snippet = false;
    // `no` and `007` stay text. Where a field needs a switch or a number, they become one later.
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options
}

/// A value, with the lines of its items.
#[derive(Default)]
struct Outline {
    value: Value,
    item_lines: Vec<u64>,
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        room::count(DOCUMENT_BYTES)?;
        deserializer.deserialize_any(Outline::default())
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Self, E> {
            let Counted(value) = Counted::default().$method(value)?;
            Ok(Self { value, ..self })
        }
    )*};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a Kubernetes object")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_none<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element::<Spanned<Counted>>()? {
            self.item_lines.push(item.referenced.line());
            room::push(&mut items, item.value.0)?;
        }
        Ok(Self {
            value: items.into(),
            ..self
        })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            let value = if key == "items" {
                let items: Self = access.next_value()?;
                self.item_lines = items.item_lines;
                items.value
            } else {
                access.next_value::<Counted>()?.0
            };
            room::insert(&mut fields, key, value)?;
        }
        Ok(Self {
            value: fields.into(),
            ..self
        })
    }
}

/// With a span at every level, the deepest nesting outgrows a thread's usual stack in a debug build.
const STACK_BYTES: usize = 32 << 20;

/// The lines of every document's parts.
pub fn lines(text: &str) -> Option<Vec<Lines>> {
    let parse = || serde_saphyr::from_str_multiple_with_options(text, options(text)).ok();
    let documents: Vec<_> = thread::scope(|scope| {
        let roomy = thread::Builder::new().stack_size(STACK_BYTES);
        roomy.spawn_scoped(scope, parse).ok()?.join().ok()?
    })?;
    Some(documents.into_iter().map(starting).collect())
}

fn starting(part: Spanned<Lines>) -> Lines {
    Lines {
        line: part.referenced.line(),
        ..part.value
    }
}

impl<'de> Deserialize<'de> for Lines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Lines::default())
    }
}

macro_rules! leaves {
    ($($method:ident($($type:ty)?)),*) => {$(
        fn $method<E: de::Error>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Lines {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    leaves!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );
    leaves!(visit_str(&str), visit_unit(), visit_none());

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        while let Some(item) = access.next_element()? {
            self.items.push(starting(item));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = access.next_entry::<Spanned<String>, Self>()? {
            // Behind an alias, the line to mend is the anchor's.
            let line = key.defined.line();
            self.fields.push((key.value, Self { line, ..value }));
        }
        Ok(self)
    }
}
