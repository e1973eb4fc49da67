//! Valid inputs, most of them as release 0.1.0 stored them.

use base64::{Engine, prelude::BASE64_STANDARD};
use plimsoll_actuator::recording::Reader;
use plimsoll_proto::v1::{HistoryEntry, HistoryPage};
use prost::{Message, encoding::bytes};
use serde_json::Value;

pub const RECORDING: &[u8] = include_bytes!("../../tests/released/0.1.0/decisions.rec");
const CLUSTER: &str = include_str!("../../tests/released/0.1.0/cluster.jsonl");
/// Shortly after `CLUSTER` was saved.
pub const STORED_UNIX_MS: i64 = 1_798_514_100_000;

pub fn objects() -> impl Iterator<Item = Value> {
    CLUSTER
        .lines()
        .map(|line| serde_json::from_str(line).expect("JSON"))
}

fn stored(pointer: &str) -> String {
    let text = objects().find_map(|object| Some(object.pointer(pointer)?.as_str()?.to_owned()));
    text.expect(pointer)
}

pub fn journal() -> Vec<u8> {
    stored("/data/journal").into()
}

pub fn memory() -> Vec<u8> {
    BASE64_STANDARD
        .decode(stored("/binaryData/memory"))
        .expect("base64")
}

pub fn history() -> Vec<u8> {
    let records = Reader::new(RECORDING).expect("a recording").flatten();
    let operations = records.flat_map(|record| record.situation.operations);
    let entry = |operation| HistoryEntry {
        operation: Some(operation),
        pods: vec!["default/web".into()],
        ..HistoryEntry::default()
    };
    let entries = operations.take(4).map(entry).collect();
    HistoryPage { entries }.encode_to_vec()
}

/// A protobuf message whose fields all have a length.
fn message(fields: &[(u32, &[u8])]) -> Vec<u8> {
    let mut message = Vec::new();
    for (number, value) in fields {
        bytes::encode(*number, &value.to_vec(), &mut message);
    }
    message
}

/// A running pod with a label, and a container that asks for CPU.
pub fn pod() -> Vec<u8> {
    let label = message(&[(1, b"app"), (2, b"web")]);
    let metadata = message(&[(1, b"web-1"), (3, b"default"), (11, &label)]);
    let cpu = message(&[(1, b"cpu"), (2, &message(&[(1, b"500m")]))]);
    let container = message(&[(1, b"main"), (8, &message(&[(2, &cpu)]))]);
    let spec = message(&[(2, &container), (10, b"node-1")]);
    message(&[
        (1, &metadata),
        (2, &spec),
        (3, &message(&[(1, b"Running")])),
    ])
}

/// The API server's reply to a list, with this one item.
pub fn list_of(pod: &[u8]) -> Vec<u8> {
    let list = message(&[(1, &message(&[(2, b"7")])), (2, pod)]);
    [b"k8s\0", &message(&[(2, &list)])[..]].concat()
}
