//! Playing a scenario again and again, with the autoscaler killed one write later each time.

use std::cell::Cell;
use std::time::Duration;

use plimsoll_sim::manifest::NAMESPACE;
use plimsoll_sim::{Ambush, Kind};

use super::World;

pub struct Kill {
    after: u32,
    has_struck: Cell<bool>,
}

/// Goes on until the autoscaler has done its work before the kill comes. That work must take at
/// least `least_writes`, so that a scenario in which nothing happens does not pass.
pub async fn kill_after_each_write(least_writes: u32, scenario: impl AsyncFn(&Kill)) {
    for after in 0.. {
        println!("killed after {after} writes");
        let has_struck = Cell::new(false);
        let kill = Kill { after, has_struck };
        scenario(&kill).await;
        if !kill.has_struck.get() {
            return assert!(after >= least_writes, "it took only {after} writes");
        }
    }
}

impl Kill {
    /// Waits until the running autoscaler is killed, or until `done`.
    pub async fn strike(&self, world: &World, done: impl Future) {
        let link = world.memory().link();
        link.set_ambush(Some(Ambush {
            after: self.after,
            path: "",
            freeze: Duration::ZERO,
            kill: true,
        }));
        tokio::select! {
            biased;
            () = link.killed() => self.has_struck.set(true),
            _ = done => {}
        }
    }
}

impl World {
    /// Deletes the journal, if one has been written.
    pub async fn lose_journal(&self) {
        let path = Kind::CONFIG_MAP.path(NAMESPACE, "plimsoll-journal");
        if self.stage.api.get(&path).await.is_ok() {
            self.stage.api.delete(&path).await.unwrap();
        }
    }
}
