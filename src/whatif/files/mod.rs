//! The one reader of users' files: manifests and cluster dumps, in YAML or JSON.

mod gaps;
mod identity;
mod json;
mod kubectl;
mod lines;
mod overlong;
mod place;
mod room;
mod spelling;
mod tidy;
mod yaml;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use plimsoll_proto::words::{brief, printable};
use serde_json::{Map, Value};
use walkdir::WalkDir;

pub use gaps::{Purpose, fill_gaps};
pub use place::Places;
use place::{Content, Place, Source};
use room::{DOCUMENT_BYTES, Full, Room};
pub use spelling::slips;

/// The most that one command reads, over all its files.
pub const MAX_BYTES: u64 = 256 << 20;
/// The most memory that all of it takes once parsed. That leaves a command room to work in 2 GiB.
const MAX_PARSED_BYTES: usize = 1280 << 20;
/// The most items of one list, and documents of one YAML file. Each list needs its memory in one piece.
const MAX_ITEMS: usize = 1_000_000;
/// The deepest nesting of maps and lists.
pub const MAX_DEPTH: usize = 64;
/// The most values that a file's YAML aliases may expand to.
pub const MAX_ALIASED_VALUES: usize = 1_000_000;
/// The most text that a file's YAML aliases may expand to.
pub const MAX_ALIASED_BYTES: usize = 64 << 20;

/// One object, with `apiVersion` and `kind`.
#[derive(Clone, Debug)]
pub struct Document {
    pub value: Value,
    pub file: String,
    /// Where the object starts, from 1.
    pub line: u64,
    origin: Place,
}

/// It is safe to print.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(place: &str, why: impl ToString) -> Self {
        Self(format!(
            "{}: {}",
            printable(place),
            brief(&why.to_string(), 600)
        ))
    }
}

/// What is wrong with a file's syntax, and on which line.
type Syntax = (u64, String);

/// A value in a file, and the line on which it starts.
struct Found {
    value: Value,
    line: u64,
    /// The lines of its items, if it is a list or has one under `items`.
    item_lines: Vec<u64>,
}

impl Document {
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// `<Kind>/<namespace>/<name>`, without the parts that it lacks.
    pub fn id(&self) -> String {
        let parts = [
            self.kind(),
            self.text("/metadata/namespace"),
            self.text("/metadata/name"),
        ];
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("/")
    }

    /// `<file>:<line>`.
    pub fn place(&self) -> String {
        self.origin.of("")
    }

    /// `<file>:<line>: <id>: <field>: <why>`, with the field's line.
    pub fn error(&self, field: &str, why: impl std::fmt::Display) -> Error {
        let parts = [brief(&self.id(), 200), brief(field, 200), why.to_string()];
        Error::new(
            &self.origin.of(field),
            parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join(": "),
        )
    }

    /// The string at a JSON pointer, or an empty one.
    pub fn text(&self, pointer: &str) -> &str {
        self.value
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }
}

/// Reads files, folders, and `-` for standard input. Of two objects with one name, the later is kept.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Document>, Error> {
    read_within(paths, MAX_PARSED_BYTES)
}

/// As [`read`], for a command that can spare only so much memory for what is parsed.
pub fn read_within(paths: &[PathBuf], parsed_bytes: usize) -> Result<Vec<Document>, Error> {
    let mut reader = Reader {
        room: Room::new(parsed_bytes.min(MAX_PARSED_BYTES)),
        ..Reader::default()
    };
    for path in paths {
        let (name, before) = (path.display().to_string(), reader.documents.len());
        if name == "-" {
            reader.add(
                "standard input",
                std::io::stdin().lock(),
                None,
                Strictness::Named,
            )?;
        } else if path.is_dir() {
            reader.add_folder(path)?;
        } else {
            reader.add_file(path, Strictness::Named)?;
        }
        if reader.documents.len() == before && !reader.saw_list {
            let name = if name == "-" { "standard input" } else { &name };
            reader
                .empty
                .get_or_insert_with(|| Error::new(name, "holds no Kubernetes object"));
        }
    }
    reader.finish()
}

/// Reads one file's content.
pub fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Document>, Error> {
    let mut reader = Reader::default();
    reader.add(name, bytes, None, Strictness::Named)?;
    reader.finish()
}

#[derive(Clone, Copy, PartialEq)]
enum Strictness {
    /// The user named the file, so all of it must be objects.
    Named,
    /// It was in a folder, such as a must-gather tree, which also holds other data.
    Found,
}

#[derive(Default)]
struct Reader {
    documents: Vec<Document>,
    bytes: u64,
    room: Room,
    saw_list: bool,
    /// Reported if no input holds anything.
    empty: Option<Error>,
}

impl Reader {
    fn add_folder(&mut self, folder: &Path) -> Result<(), Error> {
        let entries = WalkDir::new(folder)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter();
        let is_visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in entries.filter_entry(is_visible) {
            let entry = match entry {
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error)
                    if error
                        .path()
                        .is_some_and(|path| path.is_symlink() && !is_manifest(path)) =>
                {
                    continue;
                }
                entry => entry.map_err(|error| Error::new(&folder.display().to_string(), error))?,
            };
            if entry.file_type().is_file() && is_manifest(entry.path()) {
                self.add_file(entry.path(), Strictness::Found)?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, strictness: Strictness) -> Result<(), Error> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| Error::new(&name, error))?;
        let metadata = file.metadata().ok().filter(|metadata| metadata.is_file());
        self.check_size(
            &name,
            metadata.as_ref().map_or(0, |metadata| metadata.len()),
        )?;
        self.add(&name, file, metadata.map(|_| path), strictness)
    }

    fn check_size(&self, name: &str, more: u64) -> Result<(), Error> {
        if self.bytes.saturating_add(more) > MAX_BYTES {
            return Err(Error::new(
                name,
                format!("the input is over the limit of {} MiB", MAX_BYTES >> 20),
            ));
        }
        Ok(())
    }

    /// `path` is where the input can be read again, if it can.
    fn add(
        &mut self,
        name: &str,
        input: impl Read,
        path: Option<&Path>,
        strictness: Strictness,
    ) -> Result<(), Error> {
        let bytes = decode(input).map_err(|error| Error::new(name, error))?;
        let size = size_as_text(&bytes);
        self.check_size(name, size as u64)?;
        self.bytes += size as u64;
        let full = |full: Full| Error::new(name, full);
        self.room.take(size).map_err(full)?;
        let text = String::from_utf8_lossy(&bytes);
        if strictness == Strictness::Found && !text.contains("kind") && !text.contains("apiVersion")
        {
            return Ok(());
        }
        let at = |(line, why): Syntax| Error::new(&format!("{name}:{line}"), why);
        if let Some(failure) = kubectl::failure(&text).filter(|_| strictness == Strictness::Named) {
            return Err(at(failure));
        }
        let remark = kubectl::remark(&text);
        let blame = |error: Error| remark.clone().map_or(error, at);
        let (found, value_bytes) = values_in(&text, &self.room).map_err(full)?;
        let found = found.map_err(at).map_err(blame)?;
        self.room.take(value_bytes).map_err(full)?;
        // The lines of the fields take up to twice as much as their values, and the text is read again.
        let lines_bytes = 2 * value_bytes + size;
        let content = path.map_or(Content::Kept(bytes), |path| Content::File(path.into()));
        let source = Source::new(name, content, self.room.clone(), lines_bytes);
        for (index, found) in found.into_iter().enumerate() {
            let origin = Place {
                source: source.clone(),
                line: found.line,
                address: vec![index],
            };
            self.add_value(found.value, origin, &found.item_lines, strictness)
                .map_err(blame)?;
        }
        Ok(())
    }

    fn add_value(
        &mut self,
        value: Value,
        origin: Place,
        item_lines: &[u64],
        strictness: Strictness,
    ) -> Result<(), Error> {
        let mut document = Document {
            value,
            file: origin.file().into(),
            line: origin.line,
            origin,
        };
        let source = document.origin.source.clone();
        let full = |full: Full| Error::new(source.name(), full);
        (self.room.take(DOCUMENT_BYTES + document.file.len())).map_err(full)?;
        if let Some((items, inherited)) = take_items(&mut document) {
            self.saw_list = true;
            let texts = inherited.values().filter_map(Value::as_str);
            let inherited_bytes = texts.map(|text| DOCUMENT_BYTES + text.len()).sum();
            for (index, mut value) in items.into_iter().enumerate() {
                if let Some(fields) = value
                    .as_object_mut()
                    .filter(|fields| !fields.contains_key("kind"))
                {
                    self.room.take(inherited_bytes).map_err(full)?;
                    fields.extend(inherited.clone());
                }
                let mut origin = document.origin.clone();
                origin.line = item_lines.get(index).copied().unwrap_or(origin.line);
                origin.address.push(index);
                self.add_value(value, origin, &[], strictness)?;
            }
            return Ok(());
        }
        let lacks = |field: &&str| document.text(&format!("/{field}")).is_empty();
        let missing: Vec<&str> = ["kind", "apiVersion"].into_iter().filter(lacks).collect();
        let is_other_data =
            missing.len() == 2 || (missing.len() == 1 && document.value.get("metadata").is_none());
        match missing.first() {
            _ if document.value.is_null()
                || document.value.as_object().is_some_and(Map::is_empty) => {}
            Some(_) if is_other_data && strictness == Strictness::Found => {}
            Some(_) if !document.value.is_object() => {
                return Err(document.error("", "this is not a Kubernetes object"));
            }
            Some(field) => return Err(document.error(field, "is missing")),
            None => {
                tidy::tidy(&mut document.value)
                    .map_err(|(field, why)| document.error(&field, why))?;
                if strictness == Strictness::Named || document.value.get("metadata").is_some() {
                    identity::check(&mut document, self.documents.len())?;
                }
                self.documents.push(document);
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Document>, Error> {
        if let Some(error) = self.empty.filter(|_| self.documents.is_empty()) {
            return Err(error);
        }
        let identity = |document: &Document| {
            let group = document
                .text("/apiVersion")
                .split_once('/')
                .map(|(group, _)| group.to_owned());
            (!document.text("/metadata/name").is_empty()).then(|| (group, document.id()))
        };
        let last: BTreeMap<_, usize> = self.documents.iter().map(identity).zip(0..).collect();
        let mut index = 0..;
        self.documents.retain(|document| {
            let (index, identity) = (index.next(), identity(document));
            identity.is_none() || last.get(&identity).copied() == index
        });
        Ok(self.documents)
    }
}

/// The input as UTF-8, up to one byte past the limit.
fn decode(input: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(input);
    decoded.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    bytes.shrink_to_fit();
    Ok(bytes)
}

/// What is not UTF-8 is read as U+FFFD, which is longer.
fn size_as_text(bytes: &[u8]) -> usize {
    let size = |chunk: std::str::Utf8Chunk| match chunk.invalid() {
        [] => chunk.valid().len(),
        _ => chunk.valid().len() + char::REPLACEMENT_CHARACTER.len_utf8(),
    };
    bytes.utf8_chunks().map(size).sum()
}

/// A file's values, and the memory that they need.
fn values_in(text: &str, room: &Room) -> Result<(Result<Vec<Found>, Syntax>, usize), Full> {
    if !text.trim_start().starts_with(['{', '[']) {
        return room.try_out(|| yaml::parse(text));
    }
    match room.try_out(|| json::parse(text))? {
        // YAML may start so too.
        (Err(error), _) => room.try_out(|| {
            yaml::parse(text).map_err(|other| if other.0 > error.0 { other } else { error })
        }),
        parsed => Ok(parsed),
    }
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}

/// The items of an array or a list, and the fields that those of a `PodList` or the like may omit.
fn take_items(document: &mut Document) -> Option<(Vec<Value>, Map<String, Value>)> {
    if let Value::Array(items) = &mut document.value {
        return Some((std::mem::take(items), Map::new()));
    }
    let mut inherited = Map::new();
    let kind = document.kind().strip_suffix("List")?;
    if !kind.is_empty() {
        inherited.insert("kind".into(), kind.into());
        inherited.insert("apiVersion".into(), document.text("/apiVersion").into());
    }
    match document.value.get_mut("items")? {
        Value::Array(items) => Some((std::mem::take(items), inherited)),
        Value::Null => Some((Vec::new(), inherited)),
        _ => None,
    }
}

#[cfg(test)]
mod tests;

/// The paths as the user gave them, for a report's title.
pub fn file_names(paths: &[std::path::PathBuf]) -> String {
    let all = Vec::from_iter(paths.iter().map(|path| match path.to_string_lossy() {
        name if name == "-" => "standard input".into(),
        name => name,
    }));
    crate::show::text::names(all.iter().map(|name| &**name))
}
