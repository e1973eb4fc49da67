//! Tells tasks that something has happened, in the order in which they began to wait. A `watch`
//! channel wakes them in random order, and a seed would then not replay.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
pub struct Signal(Arc<Shared>);

#[derive(Default)]
struct Shared {
    raised: AtomicU64,
    waiters: Notify,
}

pub struct Listener {
    shared: Arc<Shared>,
    heard: u64,
}

impl Signal {
    pub fn raise(&self) {
        self.0.raised.fetch_add(1, Ordering::SeqCst);
        self.0.waiters.notify_waiters();
    }

    pub fn listen(&self) -> Listener {
        Listener {
            shared: Arc::clone(&self.0),
            heard: self.0.raised.load(Ordering::SeqCst),
        }
    }
}

impl Listener {
    /// Resolves once the signal has been raised since the last call.
    pub async fn raised(&mut self) {
        let woken = self.shared.waiters.notified();
        if self.shared.raised.load(Ordering::SeqCst) == self.heard {
            woken.await;
        }
        self.heard = self.shared.raised.load(Ordering::SeqCst);
    }
}
