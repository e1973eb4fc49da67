//! Reads one file of a recording.

use std::io::{self, BufRead, Read};

use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::v1::{Decision, Situation};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::{CALLS, FORMAT, MAGIC};

const FRAME_HEADER_BYTES: usize = 12;
const MAX_RECORD_BYTES: usize = 2 * MAX_MESSAGE_BYTES;

/// One call to the engine.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// `ScaleUp` or `ScaleDown`.
    pub call: &'static str,
    /// It has a full snapshot, or a delta from the record before it.
    pub situation: Situation,
    pub decision: Decision,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not a Plimsoll recording")]
    NotARecording,
    #[error(
        "it has format {0}, and this version reads up to format {FORMAT}: use a newer plimsoll"
    )]
    Newer(u32),
    #[error("record {number} is damaged: {cause}")]
    Damaged { number: u64, cause: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Yields the records in order, and nothing after an error.
#[derive(Debug)]
pub struct Reader<R> {
    input: R,
    read: u64,
    revision: Option<String>,
    ended: bool,
    torn: bool,
}

impl<R: BufRead> Reader<R> {
    pub fn new(mut input: R) -> Result<Self, ReadError> {
        let mut line = Vec::new();
        input.by_ref().take(64).read_until(b'\n', &mut line)?;
        let line = String::from_utf8_lossy(&line);
        let torn = !line.ends_with('\n') && format!("{MAGIC}{FORMAT}").starts_with(&*line);
        let format = line.strip_prefix(MAGIC).and_then(|x| x.trim().parse().ok());
        match format {
            _ if torn => {}
            Some(1..=FORMAT) => {}
            Some(0) | None => return Err(ReadError::NotARecording),
            Some(newer) => return Err(ReadError::Newer(newer)),
        }
        Ok(Self {
            input,
            read: 0,
            revision: None,
            ended: torn,
            torn,
        })
    }

    /// Whether the file ended within a record, as after a crash or a copy of a live file.
    pub fn is_torn(&self) -> bool {
        self.torn
    }

    fn read_record(&mut self) -> Result<Option<Record>, ReadError> {
        let Some(payload) = self.read_payload()? else {
            return Ok(None);
        };
        let record = decode(&payload).map_err(|cause| self.damaged(&cause))?;
        let situation = &record.situation;
        if situation.snapshot.is_none() && self.revision.as_ref() != Some(&situation.base_revision)
        {
            return Err(self.damaged("its delta does not follow from the record before it"));
        }
        self.revision = Some(situation.revision.clone());
        self.read += 1;
        Ok(Some(record))
    }

    fn read_payload(&mut self) -> Result<Option<Vec<u8>>, ReadError> {
        let header = self.read_up_to(FRAME_HEADER_BYTES)?;
        let Ok([a, b, c, d, checksum @ ..]) = <[u8; FRAME_HEADER_BYTES]>::try_from(&*header) else {
            self.torn = !header.is_empty();
            return Ok(None);
        };
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        if length > MAX_RECORD_BYTES {
            return Err(self.damaged(&format!("it claims over {MAX_RECORD_BYTES} bytes")));
        }
        let payload = self.read_up_to(length)?;
        if payload.len() == length && xxh3_64(&payload) == u64::from_le_bytes(checksum) {
            return Ok(Some(payload));
        }
        // After a power cut, a file may end in zeros.
        if self.read_up_to(1 << 20)?.iter().any(|byte| *byte != 0) {
            return Err(self.damaged("its checksum is wrong"));
        }
        self.torn = true;
        Ok(None)
    }

    /// Allocates only for bytes that are there, whatever a length claims.
    fn read_up_to(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.input
            .by_ref()
            .take(length as u64)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn damaged(&self, cause: &str) -> ReadError {
        ReadError::Damaged {
            number: self.read + 1,
            cause: cause.into(),
        }
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Record, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let next = self.read_record().transpose();
        self.ended = !matches!(next, Some(Ok(_)));
        next
    }
}

fn decode(payload: &[u8]) -> Result<Record, String> {
    let (call, mut rest) = payload.split_first().ok_or("it is empty")?;
    Ok(Record {
        call: CALLS.get(usize::from(*call)).ok_or("its call is unknown")?,
        situation: Situation::decode_length_delimited(&mut rest).map_err(|e| e.to_string())?,
        decision: Decision::decode_length_delimited(&mut rest).map_err(|e| e.to_string())?,
    })
}
