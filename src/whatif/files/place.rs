//! The line of a field. A file is parsed for this a second time, and only once something is wrong.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::lines::Lines;
use super::room::Room;
use super::{Document, decode, json, yaml};

pub(super) enum Content {
    File(PathBuf),
    /// What cannot be read twice, such as a pipe.
    Kept(Vec<u8>),
}

pub(super) struct Source {
    name: String,
    content: Content,
    lines: OnceLock<Vec<Lines>>,
    room: Room,
    /// What `lines` would take. Without room for that, a field is given the line of its object.
    lines_bytes: usize,
}

impl Source {
    pub fn new(name: &str, content: Content, room: Room, lines_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            content,
            lines: OnceLock::new(),
            room,
            lines_bytes,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn lines(&self) -> &[Lines] {
        let parse = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes);
            json::lines(&text).or_else(|| yaml::lines(&text))
        };
        self.lines.get_or_init(|| {
            let lines = match &self.content {
                _ if self.room.take(self.lines_bytes).is_err() => None,
                Content::Kept(bytes) => parse(bytes),
                Content::File(path) => {
                    (File::open(path).and_then(decode).ok()).and_then(|bytes| parse(&bytes))
                }
            };
            lines.unwrap_or_default()
        })
    }
}

/// Where an object is.
#[derive(Clone)]
pub(super) struct Place {
    pub source: Arc<Source>,
    pub line: u64,
    /// Which of the file's values it is in, then its index in each list on the way down.
    pub address: Vec<usize>,
}

impl Place {
    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// `<file>:<line>` of a field, or of the object if `field` is empty.
    pub fn of(&self, field: &str) -> String {
        let line = || {
            let (first, rest) = self.address.split_first().filter(|_| !field.is_empty())?;
            let top = self.source.lines().get(*first)?;
            let object = rest.iter().try_fold(top, |list, at| list.listed(*at))?;
            Some(object.find(field))
        };
        format!("{}:{}", self.file(), line().unwrap_or(self.line))
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.of(""))
    }
}

/// Where each object is, by `<Kind>/<namespace>/<name>`.
#[derive(Default)]
pub struct Places(BTreeMap<String, Place>);

impl Places {
    pub fn of(documents: &[Document]) -> Self {
        let entry = |document: &Document| (document.id(), document.origin.clone());
        Self(documents.iter().map(entry).collect())
    }

    /// `<file>:<line>` of the field that a message starts with, or else of the object.
    pub fn find(&self, object: &str, message: &str) -> Option<String> {
        // An object that was saved without a namespace has been given one.
        let bare = || match object.split('/').collect::<Vec<_>>()[..] {
            [kind, _, name] => self.0.get(&format!("{kind}/{name}")),
            _ => None,
        };
        Some(self.0.get(object).or_else(bare)?.of(&field_in(message)))
    }

    /// `<file>:<line>: <object>: <message>`, without a place if no file holds the object.
    pub fn blame(&self, object: &str, message: &str) -> String {
        match self.find(object, message) {
            Some(place) => format!("{place}: {object}: {message}"),
            None => format!("{object}: {message}"),
        }
    }
}

/// A message about a field starts with `<path>: ` or `annotation <key>`.
fn field_in(message: &str) -> String {
    if let Some(rest) = message.strip_prefix("annotation ") {
        let key = rest.split([':', ' ']).next().unwrap_or_default();
        return format!("metadata.annotations.{key}");
    }
    let start = message.split_once(": ").map_or("", |(start, _)| start);
    let first_key = start.split('.').next().unwrap_or_default();
    if first_key.contains(' ') { "" } else { start }.into()
}
