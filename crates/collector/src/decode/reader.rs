//! Four rules on top of a JSON deserializer: null means absent, a list is never a struct, an error
//! names its field, and a struct's field named `*` gets the name of the first field that it lacks.
//!
//! The path is put together only as an error passes up. `serde_path_to_error` would copy every key
//! of every object, which slows the listing of pods by a third.
//!
//! The text is read in one pass, so a field's name has been handed over before its null is seen. The
//! field then gets its type's default, which is what `#[serde(default)]` gives an absent one. A field
//! without a default must be read with [`required`].

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;
use std::iter::empty;
use std::marker::PhantomData;

use plimsoll_proto::words::brief;
use serde::Deserialize;
use serde::de::value::{MapDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{
    DeserializeSeed, Deserializer, Error, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess,
    Visitor,
};
use serde_json::Value;

/// It must be the last field of its struct.
const UNKNOWN: &str = "*";

/// The error names the field and the cause.
pub(crate) fn read<'de, T: Deserialize<'de>>(
    from: impl Deserializer<'de, Error = serde_json::Error>,
) -> Result<T, String> {
    let path = Path::default();
    T::deserialize(Reader(from, &path)).map_err(|error| path.describe(&error))
}

pub(crate) fn required<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from)?.ok_or_else(|| Error::custom("is missing"))
}

/// The field at which reading failed.
#[derive(Default)]
struct Path(RefCell<String>);

impl Path {
    #[cold]
    fn prepend(&self, step: fmt::Arguments) {
        self.0.borrow_mut().insert_str(0, &step.to_string());
    }

    fn describe(self, error: &serde_json::Error) -> String {
        // The position moves whenever the object is written, and would make the problem seem new.
        let position = format!(" at line {} column {}", error.line(), error.column());
        let cause = brief(error.to_string().trim_end_matches(&position), 200);
        match self.0.into_inner().trim_start_matches('.') {
            "" => cause,
            path => format!("{}: {cause}", brief(path, 200)),
        }
    }
}

/// Wraps a deserializer, and in turn each visitor and seed that leads to a nested one.
struct Reader<'p, T>(T, &'p Path);

macro_rules! forward {
    ($($method:ident $(in $wrap:ident)?),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
            $(let visitor = $wrap(visitor, self.1);)?
            self.0.$method(visitor)
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Reader<'_, D> {
    type Error = D::Error;

    forward! {
        deserialize_any, deserialize_ignored_any, deserialize_bool, deserialize_i32, deserialize_i64,
        deserialize_str, deserialize_string, deserialize_option in Reader, deserialize_seq in Reader,
        deserialize_map in AsMap
    }

    /// Serde would also read a list as a struct, field by field.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let known = Some(names).filter(|names| names.last() == Some(&UNKNOWN));
        self.0.deserialize_map(AsStruct(visitor, self.1, known))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        visitor.visit_enum(String::deserialize(self.0)?.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct identifier
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Reader<'_, V> {
    type Value = V::Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.expecting(out)
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.0.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<V::Value, D::Error> {
        self.0.visit_some(Reader(from, self.1))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, rest: A) -> Result<V::Value, A::Error> {
        let (path, index) = (self.1, 0);
        self.0.visit_seq(Items { rest, path, index })
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Reader<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Reader(from, self.1))
    }
}

struct Items<'p, A> {
    rest: A,
    path: &'p Path,
    index: usize,
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Items<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let item = self.rest.next_element_seed(Reader(seed, self.path));
        if item.is_err() {
            self.path.prepend(format_args!("[{}]", self.index));
        }
        self.index += 1;
        item
    }
}

#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl Key<'_> {
    fn read<'de, S: DeserializeSeed<'de>, E: Error>(
        &self,
        seed: S,
        path: &Path,
    ) -> Result<Option<S::Value>, E> {
        let name = seed.deserialize(StrDeserializer::new(&self.0));
        name.map(Some).inspect_err(|_| self.blame(path))
    }

    fn blame(&self, path: &Path) {
        path.prepend(format_args!(".{}", self.0));
    }
}

struct AsStruct<'p, V>(V, &'p Path, Option<&'static [&'static str]>);

impl<'de, V: Visitor<'de>> Visitor<'de> for AsStruct<'_, V> {
    type Value = V::Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, rest: A) -> Result<V::Value, A::Error> {
        let (path, key) = (self.1, Key::default());
        self.0.visit_map(Fields {
            rest,
            path,
            key,
            known: self.2,
            is_unknown: false,
        })
    }
}

struct Fields<'de, 'p, A> {
    rest: A,
    path: &'p Path,
    key: Key<'de>,
    /// Set until an unknown field has been told, in a struct that asks for one.
    known: Option<&'static [&'static str]>,
    is_unknown: bool,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Fields<'de, '_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        while let Some(key) = self.rest.next_key()? {
            self.key = key;
            if self.known.is_none_or(|known| known.contains(&&*self.key.0)) {
                return self.key.read(seed, self.path);
            } else if self.rest.next_value::<Option<IgnoredAny>>()?.is_some() {
                (self.known, self.is_unknown) = (None, true);
                return Key(UNKNOWN.into()).read(seed, self.path);
            }
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        if std::mem::take(&mut self.is_unknown) {
            return seed.deserialize(StrDeserializer::new(&self.key.0));
        }
        let value = self.rest.next_value_seed(Field(seed, self.path));
        if value.is_err() {
            self.key.blame(self.path);
        }
        value
    }
}

/// A field's value, which may be null.
struct Field<'p, S>(S, &'p Path);

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Field<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<S::Value, D::Error> {
        from.deserialize_option(self)
    }
}

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for Field<'_, S> {
    type Value = S::Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    fn visit_none<E: Error>(self) -> Result<S::Value, E> {
        self.0.deserialize(Absent(PhantomData))
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Reader(from, self.1))
    }
}

/// Gives the default of whatever type is asked for.
struct Absent<E>(PhantomData<E>);

macro_rules! defaults {
    ($($method:ident($($ignored:ty),*) => $visit:ident($($value:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $ignored,)* visitor: V) -> Result<V::Value, E> {
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de, E: Error> Deserializer<'de> for Absent<E> {
    type Error = E;

    defaults! {
        deserialize_any() => visit_unit();
        deserialize_option() => visit_none();
        deserialize_bool() => visit_bool(false);
        deserialize_i32() => visit_i32(0);
        deserialize_i64() => visit_i64(0);
        deserialize_string() => visit_str("");
        deserialize_enum(&str, &[&str]) => visit_enum("".into_deserializer());
        deserialize_seq() => visit_seq(SeqDeserializer::new(empty::<()>()));
        deserialize_map() => visit_map(MapDeserializer::new(empty::<((), ())>()));
        deserialize_struct(&str, &[&str]) => visit_map(MapDeserializer::new(empty::<((), ())>()));
    }

    serde::forward_to_deserialize_any! {
        i8 i16 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct identifier ignored_any
    }
}

struct AsMap<'p, V>(V, &'p Path);

impl<'de, V: Visitor<'de>> Visitor<'de> for AsMap<'_, V> {
    type Value = V::Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.expecting(out)
    }

    fn visit_map<A: MapAccess<'de>>(self, rest: A) -> Result<V::Value, A::Error> {
        let (path, entry) = (self.1, Default::default());
        self.0.visit_map(Entries { rest, path, entry })
    }
}

/// A map of scalars, such as labels. Each entry is read whole, so that a null one can be left out.
struct Entries<'de, 'p, A> {
    rest: A,
    path: &'p Path,
    entry: (Key<'de>, Value),
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Entries<'de, '_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        while let Some(entry) = self.rest.next_entry()? {
            self.entry = entry;
            if !self.entry.1.is_null() {
                return self.entry.0.read(seed, self.path);
            }
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let (key, value) = &mut self.entry;
        let value = seed.deserialize(value.take()).map_err(Error::custom);
        value.inspect_err(|_| key.blame(self.path))
    }
}
