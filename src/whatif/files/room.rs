//! The memory that parsed input may take. The size of a file does not bound it: `{"":0},` is seven
//! bytes of text and hundreds as a value. So values are counted while they are built.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{MAX_ITEMS, MAX_PARSED_BYTES, overlong};

/// An item of a list, with the spare capacity and the copy that a growing list needs.
const ITEM_BYTES: usize = 4 * size_of::<Value>();
/// What the allocator adds to a text.
const TEXT_BYTES: usize = 16;
/// A map is a B-tree. Its nodes hold up to eleven fields, and at least five once there are several.
const NODE_BYTES: usize = 680;
/// What is kept about a document besides its value, such as its place and its id.
pub(super) const DOCUMENT_BYTES: usize = 512;

thread_local! {
    /// What the parse in progress may still take, or `None` once it has asked for more. Serde has
    /// no way to hand this to a value inside a `Spanned`.
    static LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The bytes that are left, for all the files of one command.
#[derive(Clone)]
pub(super) struct Room {
    left: Arc<AtomicUsize>,
    limit: usize,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the input is over the limit of {} MiB of memory once parsed; leave out objects or fields that do not bear on scaling, or give `simulate` more --memory",
    .0 >> 20
)]
pub(super) struct Full(usize);

impl Default for Room {
    fn default() -> Self {
        Self::new(MAX_PARSED_BYTES)
    }
}

impl Room {
    pub fn new(bytes: usize) -> Self {
        Self {
            left: Arc::new(bytes.into()),
            limit: bytes,
        }
    }

    pub fn take(&self, bytes: usize) -> Result<(), Full> {
        let less = |left: usize| left.checked_sub(bytes);
        let taken = (self.left).try_update(Ordering::Relaxed, Ordering::Relaxed, less);
        taken.map(drop).map_err(|_| Full(self.limit))
    }

    /// Runs a parse that counts its values, and gives its outcome with the bytes that they need.
    /// The caller takes those if it keeps the values.
    pub fn try_out<T>(&self, parse: impl FnOnce() -> T) -> Result<(T, usize), Full> {
        let before = self.left.load(Ordering::Relaxed);
        LEFT.set(Some(before));
        let outcome = parse();
        Ok((outcome, before - LEFT.take().ok_or(Full(self.limit))?))
    }
}

/// Fails the parse in progress if it has no room for these bytes.
pub(super) fn count<E: de::Error>(bytes: usize) -> Result<(), E> {
    LEFT.set(LEFT.get().and_then(|left| left.checked_sub(bytes)));
    LEFT.get()
        .map(drop)
        .ok_or_else(|| E::custom("there is no room for more values"))
}

pub(super) fn push<E: de::Error>(items: &mut Vec<Value>, item: Value) -> Result<(), E> {
    if items.len() == MAX_ITEMS {
        return Err(E::custom(format!(
            "a list is over the limit of {MAX_ITEMS} items"
        )));
    }
    count(ITEM_BYTES).map(|()| items.push(item))
}

pub(super) fn insert<E: de::Error>(
    fields: &mut Map<String, Value>,
    key: String,
    mut value: Value,
) -> Result<(), E> {
    overlong::shorten(&key, &mut value);
    let nodes = |fields: usize| match fields {
        0..=11 => fields.min(1),
        _ => fields / 5 + 1,
    };
    let new_nodes = nodes(fields.len() + 1) - nodes(fields.len());
    count(new_nodes * NODE_BYTES + TEXT_BYTES + key.len())?;
    fields.insert(key, value);
    Ok(())
}

/// A value that is counted as it is parsed, within [`Room::try_out`].
#[derive(Default)]
pub(super) struct Counted(pub Value);

impl<'de> Deserialize<'de> for Counted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Self, E> {
            Ok(Self(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Counted {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        count(TEXT_BYTES + text.len()).map(|()| Self(text.into()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_none<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Self, A::Error> {
        let mut items = Vec::new();
        while let Some(Self(item)) = access.next_element()? {
            push(&mut items, item)?;
        }
        Ok(Self(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Self, A::Error> {
        let mut fields = Map::new();
        while let Some((key, Self(value))) = access.next_entry()? {
            insert(&mut fields, key, value)?;
        }
        Ok(Self(fields.into()))
    }
}
