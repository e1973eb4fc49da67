//! Kubernetes' protobuf encoding, read into the JSON of the fields that a table names.
//!
//! It is written by hand because kube speaks only JSON, in which a list of every pod costs the API
//! server far more. Generated types would also build the many fields that are never read.

use std::borrow::Cow;

use jiff::Timestamp;
use prost::encoding::decode_varint;
use serde::Serialize;

pub(crate) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
/// What comes before the envelope of each reply.
pub(crate) const MAGIC: &[u8] = b"k8s\0";
/// The envelope's field that holds the object.
pub(crate) const PAYLOAD: u64 = 2;

/// A message's fields: number, JSON name and type. A table never leads back to itself, so the
/// depth of reading does not depend on the input.
pub(crate) type Fields = &'static [(u64, &'static str, Type)];

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Text,
    Number,
    Flag,
    Time,
    Quantity,
    Message(Fields),
    /// A message of which the table knows every field. Any other is told by its number.
    Closed(Fields),
    /// A message whose fields stand in its parent's JSON.
    Inline(Fields),
    List(&'static Type),
    Map(&'static Type),
}

#[derive(Debug, thiserror::Error)]
#[error("it is not valid protobuf")]
pub(crate) struct Malformed;

#[derive(Clone, Copy)]
enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

pub(crate) fn to_json(message: &[u8], fields: Fields) -> Result<String, Malformed> {
    let mut json = Json(Vec::with_capacity(1024));
    json.value(Wire::Bytes(message), Type::Message(fields))?;
    String::from_utf8(json.0).map_err(|_| Malformed)
}

/// The message of a whole reply that is a Status.
pub(crate) fn status_message(reply: &[u8]) -> Option<String> {
    let status = part(reply.strip_prefix(MAGIC)?, PAYLOAD).ok()??;
    let message = part(status.bytes().ok()?, 3).ok()??;
    Some(message.text().ok()?.into())
}

/// JSON text, which costs half as much as a tree of values.
struct Json(Vec<u8>);

impl Json {
    fn members(&mut self, mut message: &[u8], fields: Fields) -> Result<(), Malformed> {
        let mut present = Vec::with_capacity(32);
        while !message.is_empty() {
            present.push(next_field(&mut message)?);
        }
        for &(number, name, kind) in fields {
            let mut all = present.iter().filter(|x| x.0 == number).map(|x| x.1);
            let Some(last) = all.clone().next_back() else {
                continue;
            };
            if let Type::Inline(fields) = kind {
                self.members(last.bytes()?, fields)?;
                continue;
            }
            self.name(name);
            match kind {
                Type::List(item) => {
                    self.within(b"[]", |json| all.try_for_each(|x| json.value(x, *item)))?
                }
                Type::Map(item) => {
                    self.within(b"{}", |json| all.try_for_each(|x| json.entry(x, *item)))?
                }
                _ => self.value(last, kind)?,
            }
        }
        Ok(())
    }

    fn unknown_members(&mut self, mut message: &[u8], fields: Fields) -> Result<(), Malformed> {
        while !message.is_empty() {
            let (number, wire) = next_field(&mut message)?;
            // Go also writes the fields that are not set.
            let is_set = !matches!(wire, Wire::Number(0) | Wire::Bytes([]));
            if is_set && fields.iter().all(|known| known.0 != number) {
                self.name(&format!("number {number}"));
                return self.scalar(true);
            }
        }
        Ok(())
    }

    fn entry(&mut self, entry: Wire, kind: Type) -> Result<(), Malformed> {
        let half = |number| Ok(part(entry.bytes()?, number)?.unwrap_or(Wire::Bytes(&[])));
        self.scalar(half(1)?.text()?)?;
        self.0.push(b':');
        self.value(half(2)?, kind)
    }

    fn value(&mut self, wire: Wire, kind: Type) -> Result<(), Malformed> {
        match (kind, wire) {
            (Type::Text, _) => self.scalar(wire.text()?),
            (Type::Number, Wire::Number(number)) => self.scalar(number.cast_signed()),
            (Type::Flag, Wire::Number(number)) => self.scalar(number != 0),
            (Type::Message(fields), Wire::Bytes(bytes)) => {
                self.within(b"{}", |json| json.members(bytes, fields))
            }
            (Type::Closed(fields), Wire::Bytes(bytes)) => self.within(b"{}", |json| {
                json.members(bytes, fields)?;
                json.unknown_members(bytes, fields)
            }),
            (Type::Quantity, Wire::Bytes(bytes)) => {
                self.scalar(part(bytes, 1)?.map_or(Ok("0".into()), Wire::text)?)
            }
            (Type::Time, Wire::Bytes(bytes)) => match part(bytes, 1)? {
                Some(Wire::Number(seconds)) => {
                    match Timestamp::from_second(seconds.cast_signed()) {
                        Ok(time) => self.scalar(time),
                        // As a number it makes only its own object unreadable, and not the list.
                        Err(_) => self.scalar(seconds),
                    }
                }
                _ => self.scalar(()),
            },
            _ => Err(Malformed),
        }
    }

    fn within(
        &mut self,
        [open, close]: &[u8; 2],
        content: impl FnOnce(&mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.separate();
        self.0.push(*open);
        content(self)?;
        self.0.push(*close);
        Ok(())
    }

    /// A table's names need no escaping.
    fn name(&mut self, name: &str) {
        self.separate();
        for part in ["\"", name, "\":"] {
            self.0.extend_from_slice(part.as_bytes());
        }
    }

    fn scalar(&mut self, value: impl Serialize) -> Result<(), Malformed> {
        self.separate();
        serde_json::to_writer(&mut self.0, &value).map_err(|_| Malformed)
    }

    fn separate(&mut self) {
        if self.0.last().is_some_and(|last| !b"[{:".contains(last)) {
            self.0.push(b',');
        }
    }
}

fn part(mut message: &[u8], wanted: u64) -> Result<Option<Wire<'_>>, Malformed> {
    while !message.is_empty() {
        let (number, wire) = next_field(&mut message)?;
        if number == wanted {
            return Ok(Some(wire));
        }
    }
    Ok(None)
}

fn next_field<'a>(message: &mut &'a [u8]) -> Result<(u64, Wire<'a>), Malformed> {
    let varint = |message: &mut &[u8]| decode_varint(message).map_err(|_| Malformed);
    let key = varint(message)?;
    let length = match key & 7 {
        0 => return Ok((key >> 3, Wire::Number(varint(message)?))),
        1 => 8,
        2 => usize::try_from(varint(message)?).map_err(|_| Malformed)?,
        5 => 4,
        _ => return Err(Malformed),
    };
    let bytes = message.split_off(..length).ok_or(Malformed)?;
    Ok((key >> 3, Wire::Bytes(bytes)))
}

impl<'a> Wire<'a> {
    fn bytes(self) -> Result<&'a [u8], Malformed> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Number(_) => Err(Malformed),
        }
    }

    fn text(self) -> Result<Cow<'a, str>, Malformed> {
        let bytes = self.bytes()?;
        // The lossy conversion is slow even on valid text.
        Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from))
    }
}

#[cfg(test)]
mod tests;
