//! Today's build opens, whole, what commit 10723ae stored in the middle of a replacement.

use std::fs;

use plimsoll_actuator::page::Page;
use plimsoll_actuator::rewritten_journal;
use plimsoll_proto::v1::{Ending, RemovalCause};
use serde_json::Value;

use crate::ROOT;
use crate::binary::{finish, plimsoll};

const FOLDER: &str = "tests/released/10723ae";

fn config_map(name: &str) -> Value {
    let text = fs::read_to_string(format!("{ROOT}/{FOLDER}/stored.jsonl")).unwrap();
    let mut maps = text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    maps.find(|map| map["metadata"]["name"] == name).unwrap()
}

#[test]
fn the_journal_keeps_its_replacement_and_its_removal() {
    let map = config_map("plimsoll-journal");
    let text = map["data"]["journal"].as_str().unwrap();
    let stored: Value = serde_json::from_str(text).unwrap();
    let lengths = ["replacements", "operations"].map(|key| stored[key].as_array().unwrap().len());
    assert_eq!(lengths, [1, 1]);
    let rewritten: Value = serde_json::from_str(&rewritten_journal(text).unwrap()).unwrap();
    assert_eq!(rewritten, stored);
}

#[test]
fn the_history_has_the_purchase_and_the_start_of_the_drain() {
    let map = serde_json::from_value(config_map("plimsoll-history-0")).unwrap();
    let entries = Page::parse(&map).ok().unwrap().entries;
    let (purchase, drain) = (
        entries.iter().find(|x| x.ending() == Ending::Done).unwrap(),
        entries.last().unwrap(),
    );
    assert_eq!(
        (purchase.operation().from, purchase.operation().to),
        (Some(0), Some(1))
    );
    assert!(purchase.hourly_change.is_some() && purchase.fleet.is_some());
    assert_eq!(drain.operation().cause(), RemovalCause::Replaced);
    assert_eq!(
        drain.operation().replacement,
        purchase.operation().replacement
    );
}

/// Each recorded request holds the memory as it was, and the move waits for a timer in it.
#[test]
fn the_recording_and_the_memory_lead_to_the_same_decisions() {
    let recording = format!("{ROOT}/{FOLDER}/decisions.rec");
    finish(plimsoll().args(["replay", &recording])).require_success();
}
