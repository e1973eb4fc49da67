//! One ConfigMap of the history. Its `data` has the `version` of the format and the page's `serial`
//! number, and `binaryData.entries` is a `HistoryPage`. A page takes the place of the oldest.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use plimsoll_proto::v1::{GetHistoryRequest, GetHistoryResponse, HistoryEntry, HistoryPage};
use prost::Message;
use serde::Deserialize;
use serde_json::json;

use crate::api::live::Live;
use crate::api::{Object, config_map};

/// Each page has it.
pub const LABEL: &str = "plimsoll.io/history";
const PREFIX: &str = "plimsoll-history-";
/// The chart grants rights to this many names.
pub(super) const PAGES: u64 = 32;
/// Each new entry rewrites its page, so a page is far smaller than a ConfigMap may be.
const PAGE_BYTES: usize = 256 << 10;
const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub serial: u64,
    pub entries: Vec<HistoryEntry>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("ConfigMap {0} has a newer format than this program reads")]
    Newer(String),
    #[error("ConfigMap {0} is damaged: {1}")]
    Damaged(String, String),
}

pub(super) fn name_of(serial: u64) -> String {
    format!("{PREFIX}{}", serial % PAGES)
}

impl Page {
    pub fn parse(object: &Object) -> Result<Self, Unreadable> {
        let damaged = |why: String| Unreadable::Damaged(object.id(), why);
        let number = |key: &str| {
            let number = object.text(&format!("/data/{key}")).parse::<u64>();
            number.map_err(|_| damaged(format!("data.{key} is no number")))
        };
        if number("version")? > VERSION {
            return Err(Unreadable::Newer(object.id()));
        }
        let serial = number("serial")?;
        if object.metadata.name != Some(name_of(serial)) {
            return Err(damaged("data.serial belongs to another page".into()));
        }
        let garbled =
            |cause: &dyn ToString| damaged(format!("binaryData.entries: {}", cause.to_string()));
        let bytes = ByteString::deserialize(&object.data["binaryData"]["entries"]);
        let bytes = bytes.map_err(|error| garbled(&error))?.0;
        let entries = HistoryPage::decode(&bytes[..])
            .map_err(|error| garbled(&error))?
            .entries;
        Ok(Self { serial, entries })
    }

    /// In place of the ConfigMap that has its name, if there is one.
    pub(super) fn into_object(self, replaced: Option<&Object>) -> Object {
        let mut object = config_map(&name_of(self.serial));
        if let Some(replaced) = replaced {
            object.metadata = replaced.metadata.clone();
        }
        (object.metadata.labels.get_or_insert_default()).insert(LABEL.into(), "true".into());
        let entries = self.entries;
        object.data(json!({
            "data": {"version": VERSION.to_string(), "serial": self.serial.to_string()},
            "binaryData": {"entries": ByteString(HistoryPage { entries }.encode_to_vec())},
        }))
    }

    /// Adds the first of these that fit, and tells how many. An empty page takes at least one.
    pub(super) fn fill(&mut self, entries: &[HistoryEntry]) -> usize {
        let mut used: usize = self.entries.iter().map(Message::encoded_len).sum();
        let fits = |entry: &&HistoryEntry| {
            let was_empty = used == 0;
            used += entry.encoded_len();
            was_empty || used <= PAGE_BYTES
        };
        let taken = entries.iter().take_while(fits).count();
        self.entries = merged(
            self.entries
                .drain(..)
                .chain(entries[..taken].iter().cloned()),
        );
        taken
    }
}

/// What these pages, in any order, and the entries that are newer than all of them say to a request.
pub fn answer(
    read: impl IntoIterator<Item = Result<Page, Unreadable>>,
    newer: Vec<HistoryEntry>,
    request: &GetHistoryRequest,
) -> GetHistoryResponse {
    let (mut pages, mut notes) = (Vec::new(), Vec::new());
    for page in read {
        match page {
            Ok(page) => pages.push(page),
            Err(why) => notes.push(why.to_string()),
        }
    }
    pages.sort_by_key(|page| page.serial);
    let mut entries = merged(pages.into_iter().flat_map(|page| page.entries).chain(newer));
    entries.retain(|entry| request.wants(entry));
    let pauses = entries
        .extract_if(.., |x| x.pause_change.is_some() || !x.order.is_empty())
        .collect();
    GetHistoryResponse {
        entries,
        notes,
        pauses,
    }
}

/// One entry for each operation, by their start. The records must come in the order of their making.
pub(super) fn merged(records: impl IntoIterator<Item = HistoryEntry>) -> Vec<HistoryEntry> {
    let (mut entries, mut places) = (Vec::<HistoryEntry>::new(), BTreeMap::new());
    for record in records {
        let place = *(places.entry(record.operation().id.clone())).or_insert(entries.len());
        match entries.get_mut(place) {
            Some(entry) => entry.absorb(record),
            None => entries.push(record),
        }
    }
    entries.sort_by_key(|entry| entry.operation().started_unix_ms);
    entries
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::{Ending, Operation};

    use super::*;

    /// A removal from a node with 20 pods, in names of the usual length.
    fn removal(id: usize) -> HistoryEntry {
        let node = "prod-7xk2p-worker-eu-central-1a-x7k2p";
        HistoryEntry {
            operation: Some(Operation {
                id: format!("12-0a1b2c3d-{id}"),
                group: "MachineSet/openshift-machine-api/prod-7xk2p-worker-eu-central-1a".into(),
                machine: format!("openshift-machine-api/{node}"),
                node: node.into(),
                why: "w".repeat(100),
                traceparent: "t".repeat(55),
                ..Operation::default()
            }),
            pods: vec!["payments/checkout-api-5d85944c65-xs899".into(); 20],
            trace_id: "t".repeat(32),
            ..HistoryEntry::default()
        }
    }

    #[test]
    fn the_ring_holds_a_month_of_200_drains_a_day() {
        let per_page = Page::default().fill(&Vec::from_iter((0..1000).map(removal)));
        assert!(
            (30 * 200..30 * 400).contains(&(per_page * (PAGES as usize - 1))),
            "{per_page}"
        );
    }

    #[test]
    fn an_end_keeps_the_pods_of_its_start_and_is_not_undone_by_a_repeat() {
        let end = HistoryEntry {
            ending: Ending::Done.into(),
            ended_unix_ms: Some(5),
            pods: Vec::new(),
            ..removal(1)
        };
        let whole = HistoryEntry {
            pods: removal(1).pods,
            ..end.clone()
        };
        assert_eq!(merged([removal(1), end, removal(1)]), [whole]);
    }

    #[test]
    fn a_page_reads_back_or_says_what_is_wrong() {
        let page = Page {
            serial: PAGES + 3,
            entries: vec![removal(1)],
        };
        let object = page.clone().into_object(None);
        assert_eq!(Page::parse(&object).unwrap(), page);
        for (pointer, value, complaint) in [
            ("/data/version", "2", "newer format"),
            ("/data/version", "", "data.version is no number"),
            ("/data/serial", "4", "another page"),
            ("/binaryData/entries", "Cv8=", "binaryData.entries"),
            ("/binaryData/entries", "?", "binaryData.entries"),
        ] {
            let mut object = object.clone();
            *object.data.pointer_mut(pointer).unwrap() = value.into();
            let error = Page::parse(&object).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
