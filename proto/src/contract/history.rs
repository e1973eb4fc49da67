//! What an entry of the history means.

use super::v1::{GetHistoryRequest, HistoryEntry, Operation, SubjectKind};
use super::words::short_name;

static NO_OPERATION: std::sync::LazyLock<Operation> = std::sync::LazyLock::new(Operation::default);

impl HistoryEntry {
    pub fn operation(&self) -> &Operation {
        self.operation.as_ref().unwrap_or(&NO_OPERATION)
    }

    /// When it ended, or else began.
    pub fn last_unix_ms(&self) -> i64 {
        (self.ended_unix_ms).unwrap_or(self.operation().started_unix_ms)
    }

    /// Takes in another record of the same operation. The first end that is recorded stands.
    pub fn absorb(&mut self, mut later: Self) {
        if self.ended_unix_ms.is_some() {
            return;
        }
        // A leader that inherits an operation does not know its pods.
        if later.pods.is_empty() && !later.pods_were_evicted {
            later.pods = std::mem::take(&mut self.pods);
        }
        // Nor does the journal tell it why the operation began, or as part of what.
        if let (Some(first), Some(last)) = (self.operation.take(), &mut later.operation) {
            (last.why, last.replacement) = (first.why, first.replacement);
        }
        // Only one record of an operation names its caller.
        if later.asked_by.is_empty() {
            later.asked_by = std::mem::take(&mut self.asked_by);
        }
        *self = later;
    }
}

impl GetHistoryRequest {
    pub fn wants(&self, entry: &HistoryEntry) -> bool {
        let (operation, subject) = (entry.operation(), self.subject.as_str());
        let names = |id: &str| id == subject || short_name(id) == subject;
        entry.last_unix_ms() >= self.since_unix_ms
            && match self.kind() {
                SubjectKind::Unspecified => true,
                SubjectKind::Pod => entry.pods.iter().any(|pod| pod == subject),
                SubjectKind::Node => operation.node == subject || names(&operation.machine),
                SubjectKind::Group => names(&operation.group),
                _ => false,
            }
    }
}
