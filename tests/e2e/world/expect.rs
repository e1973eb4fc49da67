//! What must follow.

use std::time::Duration;

use plimsoll_sim::View;

use super::{Plane, World};
use crate::support::PATIENCE;

impl World {
    /// A deadline is exact in virtual time, and generous on a real control plane.
    pub async fn until(
        &self,
        what: &str,
        within: Duration,
        condition: impl FnMut(View<'_>) -> bool,
    ) {
        let within = match self.plane {
            Plane::Real(_) => PATIENCE,
            Plane::Memory(_) => within,
        };
        if let Err(error) = self.stage.until(what, within, condition).await {
            self.fail(&error.to_string()).await;
        }
    }

    /// Requires a condition now, and at each change for a [paced](Self::paced) time.
    pub async fn holds(
        &self,
        what: &str,
        time: Duration,
        mut condition: impl FnMut(View<'_>) -> bool,
    ) {
        let breach = self
            .stage
            .until(what, self.paced(time), |view| !condition(view));
        if breach.await.is_ok() {
            let state = self.stage.look(|view| (view.replicas(), view.leftovers()));
            self.fail(&format!("it does not hold that {what}: {state:?}"))
                .await;
        }
    }

    async fn fail(&self, message: &str) -> ! {
        if let Plane::Memory(memory) = &self.plane {
            memory.print_status().await;
        }
        panic!("{message}");
    }

    /// Waits until these groups have these replicas, and as many Machines.
    pub async fn expect_sizes(&self, sizes: &[(&str, usize)], within: Duration) {
        let is_full = |view: View<'_>| {
            sizes
                .iter()
                .all(|(group, size)| view.members(group).len() == *size)
        };
        let what = format!("the sizes are {sizes:?}");
        self.until(&what, within, |view| {
            has_replicas(view, sizes) && is_full(view)
        })
        .await;
    }

    pub async fn expect_steady(&self, sizes: &[(&str, usize)], time: Duration) {
        let what = format!("the sizes are {sizes:?}");
        self.holds(&what, time, |view| has_replicas(view, sizes))
            .await;
    }

    /// A volume keeps no node before it is bound, and a real controller may take a while.
    pub async fn expect_bound(&self, volume: &str) {
        let path = plimsoll_sim::Kind::VOLUME.path("", volume);
        let bound = async {
            while self.stage.api.get(&path).await.unwrap().phase() != "Bound" {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        if tokio::time::timeout(PATIENCE, bound).await.is_err() {
            self.fail(&format!("volume {volume} is not bound")).await;
        }
    }

    pub async fn expect_running(&self, app: &str, count: usize, within: Duration) {
        let what = format!("{count} pods of {app} run");
        self.until(&what, within, |view| view.hosts(app).len() == count)
            .await;
    }

    /// Waits until a Machine carries a delete mark.
    pub async fn expect_mark(&self, within: Duration) {
        let is_marked = |view: View<'_>| {
            view.all_machines()
                .any(|machine| view.flavor.is_marked(machine))
        };
        self.until("a Machine is marked", within, is_marked).await;
    }

    /// The names of a group's Machines, which are also those of its nodes.
    pub fn machines(&self, group: &str) -> Vec<String> {
        self.stage.look(|view| view.machines(group))
    }

    /// The node of each running pod of a workload.
    pub fn hosts(&self, app: &str) -> Vec<String> {
        self.stage.look(|view| view.hosts(app))
    }
}

fn has_replicas(view: View<'_>, sizes: &[(&str, usize)]) -> bool {
    let replicas = view.replicas();
    sizes
        .iter()
        .all(|(group, size)| replicas.get(*group) == Some(size))
}
