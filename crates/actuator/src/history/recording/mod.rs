//! Decisions recorded to a folder, for `plimsoll replay`.
//!
//! A file starts with the line `plimsoll recording <format>`. Each record that follows is a
//! little-endian 32-bit length, a 64-bit XXH3 of the payload, and the payload: one byte for the
//! call, then a length-delimited `Situation` and `Decision`. A file's first record holds a full
//! snapshot, so each file can be read alone, and the oldest can be deleted.

mod reader;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use plimsoll_proto::v1::{Decision, Delta, Situation};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

pub use reader::{ReadError, Reader, Record};

/// The newest format that this version writes and reads.
pub const FORMAT: u32 = 1;
const MAGIC: &str = "plimsoll recording ";
const CALLS: [&str; 2] = ["ScaleUp", "ScaleDown"];
/// How long recording rests after a failure, so that a full disk costs few full snapshots.
const REST_MS: i64 = 60_000;

/// Keeps the newest decisions that fit in `max_bytes`. A failure stops nothing: see [`Self::fault`].
#[derive(Debug)]
pub struct Recorder {
    folder: PathBuf,
    max_bytes: u64,
    current: Option<Segment>,
    resting_until: Option<i64>,
    fault: Option<String>,
}

/// The file that is being written.
#[derive(Debug)]
struct Segment {
    file: File,
    path: PathBuf,
    bytes: u64,
    /// The size at which a new file is due.
    full_at: u64,
    /// The size of the folder's other recordings.
    others: u64,
    revision: String,
}

impl Segment {
    fn is_full(&self) -> bool {
        self.bytes >= self.full_at
    }
}

impl Recorder {
    /// Makes the folder. Recordings that are there are kept, and count toward `max_bytes`.
    pub fn open(folder: impl Into<PathBuf>, max_bytes: u64) -> io::Result<Self> {
        let folder = folder.into();
        fs::create_dir_all(&folder).map_err(|error| {
            let message = format!("cannot record to {}: {error}", folder.display());
            io::Error::new(error.kind(), message)
        })?;
        Ok(Self::new(folder, max_bytes))
    }

    /// As [`Self::open`], but the folder is made at the first write.
    pub(crate) fn new(folder: PathBuf, max_bytes: u64) -> Self {
        Self {
            folder,
            max_bytes,
            current: None,
            resting_until: None,
            fault: None,
        }
    }

    /// Whether a new file is due, which must start with a full snapshot.
    pub fn wants_full_snapshot(&self) -> bool {
        self.current.as_ref().is_none_or(Segment::is_full) && self.resting_until.is_none()
    }

    /// Why decisions are not being recorded, from a failed write until the next that succeeds.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    /// `call` is `ScaleUp` or `ScaleDown`, and `situation` is what the engine was sent.
    pub fn record(&mut self, call: &str, situation: &Situation, decision: &Decision) {
        let now = situation.now_unix_ms;
        self.resting_until = self.resting_until.filter(|end| now < *end);
        if self.resting_until.is_some() {
            return;
        }
        if let Err(error) = self.write(call, situation, decision) {
            let folder = self.folder.display();
            self.fault = Some(format!(
                "decisions are not being recorded in {folder}: {error}"
            ));
            self.resting_until = Some(now.saturating_add(REST_MS));
        }
    }

    fn write(&mut self, call: &str, situation: &Situation, decision: &Decision) -> io::Result<()> {
        // The file stays closed after any failure, so a torn record is always its last.
        let is_full = situation.snapshot.is_some();
        // A full file still takes the deltas that were on their way when it filled.
        let current = self.current.take().filter(|x| !(is_full && x.is_full()));
        let appended = match current.as_ref().map(|segment| &segment.revision) {
            Some(last) if is_full && !last.is_empty() && *last == situation.revision => {
                Some(frame(call, &unchanged(situation), decision)?)
            }
            Some(last) if is_full || *last == situation.base_revision => {
                Some(frame(call, situation, decision)?)
            }
            _ => None,
        };
        let fits = |segment: &Segment, frame: &[u8]| segment.bytes + size(frame) <= self.max_bytes;
        let (mut segment, bytes) = match current.zip(appended) {
            Some((segment, frame)) if fits(&segment, &frame) => (segment, frame),
            _ if is_full => self.start_file(&frame(call, situation, decision)?)?,
            // A delta with nothing to build on. The next situation will be a full one.
            _ => return Ok(()),
        };
        segment.bytes += size(&bytes);
        let room = self.max_bytes.saturating_sub(segment.bytes);
        if segment.others > room {
            segment.others = self.prune(&segment.path, room)?;
        }
        segment.file.write_all(&bytes)?;
        self.fault = None;
        segment.revision.clone_from(&situation.revision);
        self.current = Some(segment);
        Ok(())
    }

    /// A new file, and its first bytes.
    fn start_file(&self, frame: &[u8]) -> io::Result<(Segment, Vec<u8>)> {
        let bytes = [format!("{MAGIC}{FORMAT}\n").as_bytes(), frame].concat();
        if size(&bytes) > self.max_bytes / 2 {
            return Err(io::Error::other(format!(
                "one snapshot takes {} bytes, over half of the {} allowed",
                bytes.len(),
                self.max_bytes
            )));
        }
        fs::create_dir_all(&self.folder)?;
        let mut last = 0;
        for path in files(&self.folder)? {
            last = number_of(&path).unwrap_or(last);
            // A full disk leaves empty files, which the limit on size would never remove.
            if fs::metadata(&path)?.len() == 0 {
                fs::remove_file(&path)?;
            }
        }
        let path = self.folder.join(file_name(last.saturating_add(1)));
        let segment = Segment {
            file: File::create_new(&path)?,
            path,
            bytes: 0,
            full_at: size(&bytes) + self.max_bytes / 8,
            others: u64::MAX,
            revision: String::new(),
        };
        Ok((segment, bytes))
    }

    /// Deletes the oldest recordings until those beside `keep` fit in `room`. Gives their size.
    fn prune(&self, keep: &Path, room: u64) -> io::Result<u64> {
        let (mut seen, mut kept) = (0_u64, 0);
        for path in files(&self.folder)?.iter().rev().filter(|x| *x != keep) {
            seen = seen.saturating_add(fs::metadata(path)?.len());
            if seen > room {
                fs::remove_file(path)?;
            } else {
                kept = seen;
            }
        }
        Ok(kept)
    }
}

/// The recordings in a folder, oldest first.
pub fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        paths.extend(number_of(&path).map(|number| (number, path)));
    }
    paths.sort();
    Ok(paths.into_iter().map(|(_, path)| path).collect())
}

pub fn file_name(number: u64) -> String {
    format!("decisions-{number:08}.rec")
}

pub(crate) fn number_of(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?;
    name.strip_prefix("decisions-")?
        .strip_suffix(".rec")?
        .parse()
        .ok()
}

fn size(bytes: &[u8]) -> u64 {
    bytes.len() as u64
}

/// The situation, with an empty delta in place of a snapshot that was recorded last time.
fn unchanged(situation: &Situation) -> Situation {
    Situation {
        now_unix_ms: situation.now_unix_ms,
        revision: situation.revision.clone(),
        snapshot: None,
        base_revision: situation.revision.clone(),
        delta: Some(Delta::default()),
        operations: situation.operations.clone(),
        outcomes: situation.outcomes.clone(),
        replacements: situation.replacements.clone(),
        disruptions: situation.disruptions.clone(),
        memory: situation.memory.clone(),
        seed: situation.seed,
        vetoes: situation.vetoes.clone(),
    }
}

fn frame(call: &str, situation: &Situation, decision: &Decision) -> io::Result<Vec<u8>> {
    let call = CALLS.iter().position(|known| *known == call);
    let mut payload = vec![call.ok_or_else(|| io::Error::other("unknown call"))? as u8];
    situation.encode_length_delimited(&mut payload)?;
    decision.encode_length_delimited(&mut payload)?;
    let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
    let checksum = xxh3_64(&payload);
    Ok([&length.to_le_bytes()[..], &checksum.to_le_bytes(), &payload].concat())
}
