//! Decisions on their way to the recording. A volume can stall for longer than the Lease lasts, so
//! the task that decides and renews never touches a file.

#![expect(
    clippy::disallowed_methods,
    reason = "a file is written in real time, and no run that must replay from a seed records"
)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use plimsoll_proto::v1::{Decision, ScaleUpRequest};
use prost::Message;
use tokio::sync::mpsc;
use tokio::task::{JoinError, spawn_blocking};

use super::recording::Recorder;
use crate::observe::{Call, Observer, Trouble};
use crate::settings::Recording;

/// Few, since each may hold a full snapshot.
const MOST_WAITING: usize = 16;

struct Entry {
    call: Call,
    request: Vec<u8>,
    decision: Decision,
}

pub(crate) struct RecordingQueue {
    entries: mpsc::Sender<Entry>,
    wants_full_snapshot: Arc<AtomicBool>,
    observer: Arc<Observer>,
}

impl RecordingQueue {
    /// The queue, and its writer. That ends once the queue is dropped and all of it is written.
    pub(crate) fn new(
        settings: &Recording,
        observer: Arc<Observer>,
    ) -> (Self, impl Future<Output = Result<(), JoinError>> + use<>) {
        let (entries, mut waiting) = mpsc::channel::<Entry>(MOST_WAITING);
        let wants_full_snapshot = Arc::<AtomicBool>::default();
        let queue = Self {
            entries,
            wants_full_snapshot: wants_full_snapshot.clone(),
            observer: observer.clone(),
        };
        let mut recorder = Recorder::new(settings.folder.clone(), settings.max_bytes);
        let writer = async move {
            while let Some(entry) = waiting.recv().await {
                recorder = spawn_blocking(move || entry.write(recorder)).await?;
                wants_full_snapshot.store(recorder.wants_full_snapshot(), Ordering::Relaxed);
                match recorder.fault() {
                    Some(fault) => observer.set_problem(Trouble::Recording, fault),
                    None if waiting.is_empty() => observer.clear_problem(Trouble::Recording),
                    None => {}
                }
            }
            Ok(())
        };
        (queue, writer)
    }

    /// Whether the writer has asked for a full snapshot since the last call of this.
    pub(crate) fn take_wish_for_snapshot(&self) -> bool {
        self.wants_full_snapshot.swap(false, Ordering::Relaxed)
    }

    /// `request` is what the engine was sent, encoded.
    pub(crate) fn push(&self, call: Call, request: Vec<u8>, decision: Decision) {
        if self
            .entries
            .try_send(Entry {
                call,
                request,
                decision,
            })
            .is_err()
        {
            let message = "decisions are not being recorded: the folder's volume is too slow";
            self.observer.set_problem(Trouble::Recording, message);
        }
    }
}

impl Entry {
    fn write(self, mut recorder: Recorder) -> Recorder {
        // The two kinds of request are alike on the wire.
        let request = ScaleUpRequest::decode(self.request.as_slice());
        if let Some(situation) = request.ok().and_then(|request| request.situation) {
            recorder.record(self.call.name(), &situation, &self.decision);
        }
        recorder
    }
}

#[cfg(test)]
mod tests {

    use plimsoll_proto::v1::{Situation, Snapshot};

    use super::*;
    use crate::history::recording::{Reader, files};
    use crate::settings::Settings;

    #[test]
    fn a_stalled_write_holds_up_nobody_and_is_a_problem_once_decisions_are_lost() {
        let folder = tempfile::tempdir().unwrap();
        let settings = Recording {
            folder: folder.path().into(),
            max_bytes: 1 << 20,
        };
        let observer = Arc::new(Observer::new(&Settings::default()));
        let (queue, writer) = RecordingQueue::new(&settings, observer.clone());
        let situation = Some(Situation {
            snapshot: Some(Snapshot::default()),
            ..Situation::default()
        });
        let request = ScaleUpRequest { situation }.encode_to_vec();
        let decide = async {
            // Every write waits behind this, on the one thread that may block.
            let (resume, stall) = std::sync::mpsc::channel::<()>();
            spawn_blocking(move || stall.recv());
            // One is being written, the queue fills, and the last is lost.
            for _ in 0..MOST_WAITING + 2 {
                assert_eq!(observer.problem(Trouble::Recording), None);
                queue.push(Call::ScaleUp, request.clone(), Decision::default());
                tokio::task::yield_now().await;
            }
            assert!(
                observer
                    .problem(Trouble::Recording)
                    .unwrap()
                    .contains("too slow")
            );
            drop((resume, queue));
        };
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.max_blocking_threads(1).build().unwrap();
        runtime
            .block_on(futures::future::join(decide, writer))
            .1
            .unwrap();
        assert_eq!(observer.problem(Trouble::Recording), None);
        let file = std::fs::read(&files(folder.path()).unwrap()[0]).unwrap();
        assert_eq!(Reader::new(&file[..]).unwrap().count(), MOST_WAITING + 1);
    }
}
