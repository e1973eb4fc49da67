use plimsoll_sim::{Flavor, Stage};

use crate::support::{ControlPlane, Process, Services};

/// A real control plane, with the autoscaler as the binary that users run.
pub struct Real {
    together: Option<Process>,
    apart: Option<Services>,
    pub plane: ControlPlane,
}

impl Real {
    pub async fn new(flavor: Flavor) -> (Self, Stage) {
        let plane = ControlPlane::start(flavor).await;
        let stage = plane.stage(flavor).await;
        let (together, apart) = (None, None);
        (
            Self {
                together,
                apart,
                plane,
            },
            stage,
        )
    }

    pub fn run(&mut self, flavor: Flavor, flags: &[&str]) {
        (self.together, self.apart) = (None, None);
        self.together = Some(self.plane.run_plimsoll(flavor, flags));
    }

    pub fn run_apart(&mut self, flavor: Flavor, flags: &[&str]) {
        (self.together, self.apart) = (None, None);
        self.apart = Some(Services::start(&self.plane, flavor, flags));
    }

    /// Requires a clean stop on SIGTERM.
    pub async fn stop(&mut self) {
        let apart = self.apart.iter_mut().flat_map(Services::processes);
        for process in self.together.iter_mut().chain(apart) {
            let status = process.terminate().await;
            assert!(status.success(), "SIGTERM gave {status}");
        }
    }
}
