//! The reader on random pods, on damaged ones, and on bytes that never were one.

use fastrand::Rng;
use prost::encoding::{bytes, int64};
use serde_json::{Map, Value, json};

use super::*;
use crate::convert::pod::pod;
use crate::decode::{Raw, pod_fields::POD};

/// A number that no table has.
const UNKNOWN: u32 = 999;

fn text(random: &mut Rng) -> String {
    let letters = ['a', '1', ':', '{', '[', ',', '"', '\\', '\n', 'é'];
    (0..random.usize(..4))
        .filter_map(|_| random.choice(letters))
        .collect()
}

/// Some of the fields, and the JSON that they stand for.
fn message(fields: Fields, random: &mut Rng) -> (Vec<u8>, Map<String, Value>) {
    let (mut encoded, mut members) = (Vec::new(), Map::new());
    let mut fields = fields.to_vec();
    random.shuffle(&mut fields);
    fields.retain(|_| random.u8(..3) > 0);
    for (number, name, kind) in fields {
        match (kind, field(number as u32, kind, random, &mut encoded)) {
            (Type::Inline(_), Value::Object(inner)) => members.extend(inner),
            (_, value) => drop(members.insert(name.into(), value)),
        }
    }
    int64::encode(UNKNOWN, &random.i64(..), &mut encoded);
    (encoded, members)
}

fn field(number: u32, kind: Type, random: &mut Rng, out: &mut Vec<u8>) -> Value {
    let mut inner = Vec::new();
    let value = match kind {
        Type::Number | Type::Flag => {
            let amount = random.i64(-1..300);
            int64::encode(number, &amount, out);
            return if matches!(kind, Type::Flag) {
                json!(amount != 0)
            } else {
                json!(amount)
            };
        }
        Type::List(item) => {
            let items = 0..random.usize(1..3);
            return items.map(|_| field(number, *item, random, out)).collect();
        }
        Type::Text => {
            let text = text(random);
            inner.extend(text.bytes());
            text.into()
        }
        Type::Closed(fields) => {
            let (encoded, mut members) = message(fields, random);
            members.insert(format!("number {UNKNOWN}"), true.into());
            inner = encoded;
            members.into()
        }
        Type::Quantity => field(1, Type::Text, random, &mut inner),
        Type::Time => {
            let seconds = random.i64(0..1 << 32);
            int64::encode(1, &seconds, &mut inner);
            json!(Timestamp::from_second(seconds).unwrap())
        }
        Type::Map(item) => {
            let key = field(1, Type::Text, random, &mut inner);
            json!({key.as_str().unwrap(): field(2, *item, random, &mut inner)})
        }
        Type::Message(fields) | Type::Inline(fields) => {
            let members;
            (inner, members) = message(fields, random);
            members.into()
        }
    };
    bytes::encode(number, &inner, out);
    value
}

/// Whatever is accepted must be a JSON object, and must not make a later step panic.
fn is_accepted(bytes: &[u8]) -> bool {
    status_message(&[MAGIC, bytes].concat());
    let Ok(text) = to_json(bytes, POD) else {
        return false;
    };
    let parsed = serde_json::from_str::<Map<_, _>>(&text);
    assert!(parsed.is_ok(), "{bytes:?} gave {text}");
    let _ = Raw::Text(&text).decode().map(pod);
    true
}

#[test]
fn a_message_gives_the_json_of_its_known_fields() {
    for seed in 0..200 {
        let (encoded, expected) = message(POD, &mut Rng::with_seed(seed));
        let read: Map<_, _> = serde_json::from_str(&to_json(&encoded, POD).unwrap()).unwrap();
        assert_eq!(read, expected, "seed {seed}");
    }
}

#[test]
fn a_damaged_message_is_refused_or_gives_valid_json() {
    let mut outcomes = [0; 2];
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let (whole, _) = message(POD, random);
        // Its last field is then incomplete.
        assert!(!is_accepted(&whole[..whole.len() - 1]), "seed {seed}");
        for _ in 0..10 {
            let (mut damaged, place) = (whole.clone(), random.usize(..whole.len()));
            match random.u8(..5) {
                0 => damaged.truncate(place),
                1 => damaged.insert(place, random.u8(..)),
                2 => damaged[place] ^= 1 << random.u8(..8),
                3 => damaged[place] = random.u8(..),
                // The largest length or number that can be written.
                _ => drop(damaged.splice(place..=place, [0xff; 9].into_iter().chain([1]))),
            }
            outcomes[usize::from(is_accepted(&damaged))] += 1;
        }
    }
    assert!(outcomes.iter().all(|count| *count > 200), "{outcomes:?}");
}

#[test]
fn arbitrary_bytes_are_refused_or_give_valid_json() {
    let (mut random, mut outcomes) = (Rng::with_seed(1), [0; 2]);
    for _ in 0..20_000 {
        // Small bytes make known fields and lengths that fit, so that reading gets further.
        let most = if random.bool() { 26 } else { 255 };
        let bytes: Vec<u8> = (0..random.usize(1..24))
            .map(|_| random.u8(..=most))
            .collect();
        outcomes[usize::from(is_accepted(&bytes))] += 1;
    }
    assert!(outcomes.iter().all(|count| *count > 100), "{outcomes:?}");
}
