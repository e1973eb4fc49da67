use plimsoll_sim::Flavor;

use super::{ControlPlane, Port, Process, plimsoll};

/// The collector, the engine and the actuator, each in a process of its own.
pub struct Services {
    pub actuator: Service,
    pub engine: Service,
    pub collector: Service,
}

pub struct Service {
    pub process: Process,
    /// Where it serves gRPC.
    pub port: Port,
}

impl Services {
    /// `settings` go to the collector. No service waits for another, as in a cluster.
    pub fn start(plane: &ControlPlane, flavor: Flavor, settings: &[&str]) -> Self {
        let start = |name: &str, command: &mut std::process::Command| {
            let port = Port::free();
            command.args([&format!("--listen={port}"), "--address=127.0.0.1:0"]);
            let process = plane.folder.spawn(name, command);
            Service { process, port }
        };
        let provider = ["--cloud-provider", flavor.provider()];
        let collector = start(
            "collector",
            plane.plimsoll("collector").args(provider).args(settings),
        );
        let engine = start("engine", plimsoll().arg("engine"));
        let peers = [
            "--collector",
            &collector.port.url(),
            "--engine",
            &engine.port.url(),
        ];
        let actuator = start("actuator", plane.plimsoll("actuator").args(peers));
        Self {
            actuator,
            engine,
            collector,
        }
    }

    pub fn processes(&mut self) -> [&mut Process; 3] {
        [&mut self.actuator, &mut self.engine, &mut self.collector]
            .map(|service| &mut service.process)
    }
}
