//! When each workload lost and gained pods, so that an eviction can be judged by what its author
//! could know.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{PIPELINE, horizon};
use crate::{Author, Object, Role, Write};

/// No author is further behind than this.
const MEMORY: Duration = Duration::from_secs(3600);

/// By the UID of a workload, the oldest first.
#[derive(Default)]
pub(super) struct Losses(BTreeMap<String, VecDeque<Change>>);

struct Change {
    at: Duration,
    pod: String,
    is_gain: bool,
    /// If it was an autoscaler's eviction.
    evictor: Option<Author>,
}

impl Change {
    /// An author must count its own evictions, however stale its view. But it cannot count one
    /// that it had yet to send, nor know when one that was held up on its way would land.
    fn is_known_to(&self, author: &Author) -> bool {
        self.evictor.as_ref().is_some_and(|evictor| {
            evictor.name == author.name
                && evictor.sent_at <= author.sent_at
                && self.at <= evictor.sent_at + PIPELINE
        })
    }
}

impl Losses {
    pub fn note(&mut self, workload: &Object, write: &Write, is_gain: bool) {
        let changes = self.0.entry(workload.uid().into()).or_default();
        while (changes.pop_front_if(|x| x.at + MEMORY < write.at)).is_some() {}
        let is_eviction = write.is_eviction && write.author.role == Role::Autoscaler;
        changes.push_back(Change {
            at: write.at,
            pod: write.object.uid().into(),
            is_gain,
            evictor: is_eviction.then(|| write.author.clone()),
        });
    }

    pub fn forget(&mut self, workload: &Object) {
        self.0.remove(workload.uid());
    }

    /// The newest first.
    fn news(&self, workload: &Object, write: &Write) -> impl Iterator<Item = &Change> {
        let (changes, since) = (self.0.get(workload.uid()), horizon(write));
        let newest_first = changes.into_iter().flatten().rev();
        newest_first.take_while(move |change| change.at >= since)
    }

    /// How many more pods than now the workload may have had, at any last look of the author's.
    pub fn unseen_by(&self, workload: &Object, write: &Write) -> usize {
        let (mut more, mut most) = (0, 0);
        for change in self.news(workload, write) {
            let is_this_write = !change.is_gain && change.pod == write.object.uid();
            if !is_this_write && !change.is_known_to(&write.author) {
                more += if change.is_gain { -1 } else { 1_isize };
                most = most.max(more);
            }
        }
        most.unsigned_abs()
    }

    /// Whether the pod that is written was gained after the author's last look.
    pub fn is_new_to(&self, workload: &Object, write: &Write) -> bool {
        (self.news(workload, write)).any(|x| x.is_gain && x.pod == write.object.uid())
    }
}
