//! Paths that were released or that the command line uses. They are no part of the supported API.

use crate::state::Intent;
use crate::state::journal_format::{Contents, Record};

pub use crate::observe::{Call, Notice};

/// For the fuzzer: a journal as a leader that had read its operations would store it again.
pub fn rewritten_journal(text: &str) -> Option<String> {
    let mut contents = Contents::parse(text).ok()?;
    for record in &mut contents.operations {
        *record = Record::new(&record.operation(), record.precondition.take());
    }
    for record in &mut contents.replacements {
        *record = (&Intent::from(std::mem::take(record))).into();
    }
    serde_json::to_string(&contents).ok()
}

pub mod explain {
    pub use crate::report::explain::{LatestAnswers, LatestAnswers as Word, NO_REASON, explain};
}

pub mod recording {
    pub use crate::history::recording::{
        FORMAT, ReadError, Reader, Record, Recorder, file_name, files,
    };
}

pub mod ring {
    pub use crate::history::page::{LABEL, Page, answer};
}

pub mod reply {
    pub use crate::planner::reply::Reply;
    pub use crate::planner::struck::Struck;
}

pub mod status {
    pub use crate::report::status::describe;
}
