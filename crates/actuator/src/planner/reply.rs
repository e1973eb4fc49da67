//! An engine's reply, whose items are counted before any is built: two bytes on the wire can stand
//! for hundreds in memory.

use plimsoll_proto::v1::Decision;
use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use tonic::Status;

/// On the wire, a `ScaleUpResponse` or a `ScaleDownResponse`.
#[derive(Message)]
pub struct Reply {
    #[prost(bytes = "bytes", tag = "1")]
    decision: Bytes,
}

impl Reply {
    /// The decision, unless it passes a limit or cannot be read.
    pub fn decision(self) -> Result<Decision, Status> {
        count(&self.decision)?;
        Decision::decode(self.decision).map_err(garbled)
    }
}

/// What a reply has a limited number of.
#[derive(Clone, Copy)]
enum Item {
    Step,
    Reason,
    Entry,
    Id,
}

impl Item {
    /// Each leaves room for a cluster of 150,000 pods.
    fn limit(self) -> (usize, &'static str) {
        match self {
            Self::Step => (20_000, "steps"),
            Self::Reason => (200_000, "reasons"),
            Self::Entry => (300_000, "numbers and names in its reasons"),
            Self::Id => (1_000_000, "ids of subjects, pods and nodes"),
        }
    }
}

/// The messages that hold lists or maps.
#[derive(Clone, Copy)]
enum Holder {
    Decision,
    Plan,
    Resize,
    Replacement,
    Reason,
}

impl Holder {
    /// What the field of this number counts as, and whether it holds more.
    fn field(self, number: u32) -> (Option<Item>, Option<Self>) {
        match (self, number) {
            (Self::Decision, 1) => (None, Some(Self::Plan)),
            (Self::Decision, 2) | (Self::Reason, 9) => (Some(Item::Reason), Some(Self::Reason)),
            (Self::Plan, 1) | (Self::Replacement, 2) => (Some(Item::Step), Some(Self::Resize)),
            (Self::Plan, 4) => (Some(Item::Step), Some(Self::Replacement)),
            (Self::Plan, 2 | 3) | (Self::Decision, 7 | 9 | 10) => (Some(Item::Step), None),
            (Self::Reason, 7 | 8) => (Some(Item::Entry), None),
            (Self::Decision, 6 | 8 | 11 | 12)
            | (Self::Resize, 5)
            | (Self::Replacement, 1)
            | (Self::Reason, 2) => (Some(Item::Id), None),
            _ => (None, None),
        }
    }
}

fn count(decision: &[u8]) -> Result<(), Status> {
    let (mut counts, mut open) = ([0; 4], vec![(Holder::Decision, decision)]);
    while let Some((holder, rest)) = open.last_mut() {
        if rest.is_empty() {
            open.pop();
            continue;
        }
        let (number, content) = next_field(rest)?;
        let (item, inner) = holder.field(number);
        if let Some(item) = item {
            counts[item as usize] += 1;
            let (most, what) = item.limit();
            if counts[item as usize] > most {
                let why = format!("its reply is refused: it has more than {most} {what}");
                return Err(Status::resource_exhausted(why));
            }
        }
        open.extend(inner.map(|inner| (inner, content)));
    }
    Ok(())
}

/// Its number, and its content if it has a length.
fn next_field<'a>(input: &mut &'a [u8]) -> Result<(u32, &'a [u8]), Status> {
    let (number, wire_type) = decode_key(input).map_err(garbled)?;
    if wire_type != WireType::LengthDelimited {
        skip_field(wire_type, number, input, DecodeContext::default()).map_err(garbled)?;
        return Ok((number, &[]));
    }
    let length = usize::try_from(decode_varint(input).map_err(garbled)?).map_err(garbled)?;
    let content = input.split_off(..length);
    Ok((number, content.ok_or_else(|| garbled("it ends too soon"))?))
}

fn garbled(cause: impl std::fmt::Display) -> Status {
    Status::internal(format!("its reply cannot be read: {cause}"))
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::*;

    use super::*;

    fn read(decision: Vec<u8>) -> Result<Decision, String> {
        let decision = decision.into();
        let read = Reply { decision }.decision();
        read.map_err(|status| status.message().into())
    }

    /// The content, inside the fields of these numbers, the outermost first.
    fn within(path: &[u32], content: Vec<u8>) -> Vec<u8> {
        path.iter().rev().fold(content, |content, number| {
            let mut field = Vec::new();
            prost::encoding::bytes::encode(*number, &content, &mut field);
            field
        })
    }

    #[test]
    fn a_flood_of_empty_items_is_refused_in_every_list_and_map() {
        let places: [(&[u32], u32, &str); 19] = [
            (&[], 11, "1000000 ids"),
            (&[], 8, "1000000 ids"),
            (&[1], 4, "20000 steps"),
            (&[1, 4], 2, "20000 steps"),
            (&[1, 4], 1, "1000000 ids"),
            (&[], 7, "20000 steps"),
            (&[], 9, "20000 steps"),
            (&[], 10, "20000 steps"),
            (&[], 2, "200000 reasons"),
            (&[2], 9, "200000 reasons"),
            (&[2, 9, 9], 9, "200000 reasons"),
            (&[], 6, "1000000 ids"),
            (&[2], 2, "1000000 ids"),
            (&[1, 1], 5, "1000000 ids"),
            (&[2], 7, "300000 numbers"),
            (&[2, 9], 8, "300000 numbers"),
            (&[1], 1, "20000 steps"),
            (&[1], 2, "20000 steps"),
            (&[1], 3, "20000 steps"),
        ];
        for (path, number, limit) in places {
            let flood = within(&[number], Vec::new()).repeat(8 << 20);
            let refusal = read(within(path, flood)).map(drop).unwrap_err();
            assert!(refusal.contains(limit), "{path:?} {number}: {refusal}");
        }
    }

    #[test]
    fn a_reason_for_each_of_150_000_pods_passes() {
        let reason = Reason::new(ReasonCode::Gated, "a gate").about(SubjectKind::Pod, ["a/b"]);
        let decision = Decision {
            plan: Some(Plan {
                resizes: vec![Resize::default()],
                ..Plan::default()
            }),
            reasons: vec![reason.with_name("gate", "g").until(7); 150_000],
            wake_unix_ms: Some(-1),
            ..Decision::default()
        };
        let response = ScaleUpResponse {
            decision: Some(decision),
        };
        let reply = Reply::decode(response.encode_to_vec().as_slice()).unwrap();
        assert!(reply.decision().ok() == response.decision);
    }

    #[test]
    fn a_damaged_or_endlessly_nested_reply_is_an_error() {
        let whole = within(&[2, 9, 4], b"words".to_vec());
        assert!(read(whole.clone()).is_ok());
        for length in 1..whole.len() {
            assert!(read(whole[..length].to_vec()).is_err(), "{length}");
        }
        assert!(read(within(&[2], within(&[9; 5000], Vec::new()))).is_err());
    }
}
