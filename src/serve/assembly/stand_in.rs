//! The three services on the stand-in cluster, and what its checker must know of their flags.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::v1::Range;
use plimsoll_sim::{Checker, Clock, Error, Flavor, Kind, Link, Rules, Server, Shape, Stage};
use serde_json::{Value, json};
use tonic::service::Routes;

use super::selectors::lend_selectors;
use super::{Assembly, Process};
use crate::flags::Clients;

/// The control plane in memory, in virtual time, and the way to put everything else on it.
pub struct StandIn {
    pub server: Server,
    pub flavor: Flavor,
    pub clock: Clock,
}

/// Settings from which any number of processes can start.
pub struct Autoscaler {
    assembly: Assembly,
    /// The checker excuses a shortened grace period only if the operator asked for it.
    has_grace_cap: bool,
}

impl StandIn {
    /// Serves Kubernetes' kinds, the flavor's, and these.
    pub fn new(flavor: Flavor, clock: Clock, kinds: impl IntoIterator<Item = Kind>) -> Self {
        let server = Server::new(clock, flavor.kinds().into_iter().chain(kinds));
        lend_selectors(&server);
        Self {
            server,
            flavor,
            clock,
        }
    }

    /// Starts the machine controllers, the cloud and the kubelets. `pools` are more kinds for them.
    pub async fn stage(&self, link: &Link, pools: &[Kind]) -> Result<Stage, Error> {
        Stage::in_memory(link, self.flavor, self.clock, pools).await
    }

    /// `flags` are those of `plimsoll run`.
    pub fn autoscaler(
        &self,
        flags: &[impl AsRef<str>],
        namespace: &str,
    ) -> anyhow::Result<Autoscaler> {
        let (provider, clock) = (self.flavor.provider(), self.clock);
        let mut all = vec!["--namespace", namespace, "--cloud-provider", provider];
        all.extend(flags.iter().map(AsRef::as_ref));
        let mut assembly = Assembly::from_flags(&all)?;
        assembly.actuator.clock = Arc::new(move || clock.now().as_millisecond());
        assembly.collector.clock = assembly.actuator.clock.clone();
        let is_cap = |flag: &&str| {
            flag.replace('_', "-")
                .contains("-max-graceful-termination-sec")
        };
        Ok(Autoscaler {
            assembly,
            has_grace_cap: all.iter().any(is_cap),
        })
    }

    /// Judges every write from now on.
    pub fn checker(&self, rules: Rules) -> Checker {
        Checker::attach(&self.server, self.flavor, self.clock, rules)
    }
}

impl Autoscaler {
    /// What the flags say. The checker reads ClusterAutoscaler and the groups for itself.
    pub fn rules(&self, shapes: BTreeMap<String, Shape>) -> Rules {
        let policy = &self.assembly.collector.policy;
        let limits = policy.limits.clone().unwrap_or_default();
        let (drain, down) = (
            policy.drain.unwrap_or_default(),
            policy.scale_down.unwrap_or_default(),
        );
        let health = policy.health.clone().unwrap_or_default();
        let range = |range: &Range, unit: i64| json!({"min": range.min / unit, "max": range.max.unwrap_or(i64::MAX) / unit});
        let gpu = |(model, gpus): (&String, &Range)| json!({"type": model, "min": gpus.min, "max": gpus.max.unwrap_or(i64::MAX)});
        let time = |ms: i64| Duration::from_millis(ms.unsigned_abs());
        Rules {
            resource_limits: json!({
                "maxNodesTotal": limits.max_nodes,
                "cores": limits.cpu_millis.map(|cpu| range(&cpu, 1000)),
                "memory": limits.memory_bytes.map(|memory| range(&memory, 1 << 30)),
                "gpus": limits.gpus.iter().map(gpu).collect::<Value>(),
            }),
            unready_time: time(down.unready_time_ms),
            provision_time: time(health.max_provision_time_ms),
            max_parallel_removals: down.max_parallel_removals.unsigned_abs() as usize,
            max_parallel_drains: down.max_parallel_drains.unsigned_abs() as usize,
            max_grace: (self.has_grace_cap).then_some(drain.max_grace_seconds.unsigned_abs()),
            expendable_priority_cutoff: policy.expendable_priority_cutoff.into(),
            may_set_deletion_costs: down.steer,
            heeds_quotas: policy.heeds_quotas,
            protects_local_storage: drain.skip_local_storage,
            protects_custom_controllers: drain.skip_custom_controller_pods,
            protects_system_pods_for: drain
                .skip_system_pods
                .then(|| time(drain.system_pod_timeout_ms)),
            shapes,
        }
    }

    /// Starts one process, under its link's name. Without an `engine`, ours decides.
    pub fn start(&self, link: &Link, seed: u64, engine: Option<Routes>) -> Process {
        let mut assembly = Assembly {
            engine,
            ..self.assembly.clone()
        };
        (assembly.actuator.identity, assembly.actuator.seed) = (link.name().into(), seed);
        let client = link.client();
        assembly.start(Clients {
            workload: client.clone(),
            management: client,
        })
    }
}
