//! The three services on the stand-in cluster, and what its checker must know of their flags.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::v1::Range;
use plimsoll_sim::{Clock, Flavor, Rules, Shape};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Channel;

use super::Assembly;
use crate::flags::Clients;

/// Settings from which any number of processes can start, in virtual time.
pub struct StandIn {
    assembly: Assembly,
    /// The checker excuses a shortened grace period only if the operator asked for it.
    has_grace_cap: bool,
}

impl StandIn {
    /// `flags` are those of `plimsoll run`.
    pub fn new(
        flags: &[impl AsRef<str>],
        flavor: Flavor,
        namespace: &str,
        clock: Clock,
    ) -> anyhow::Result<Self> {
        let mut all = vec![
            "--namespace",
            namespace,
            "--cloud-provider",
            flavor.provider(),
        ];
        all.extend(flags.iter().map(AsRef::as_ref));
        let mut assembly = Assembly::from_flags(&all)?;
        assembly.actuator.clock = Arc::new(move || clock.now().as_millisecond());
        let is_cap = |flag: &&str| {
            flag.replace('_', "-")
                .contains("-max-graceful-termination-sec")
        };
        Ok(Self {
            assembly,
            has_grace_cap: all.iter().any(is_cap),
        })
    }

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
            heeds_quotas: policy.heeds_quotas,
            protects_local_storage: drain.skip_local_storage,
            protects_custom_controllers: drain.skip_custom_controller_pods,
            protects_system_pods_for: drain
                .skip_system_pods
                .then(|| time(drain.system_pod_timeout_ms)),
            shapes,
        }
    }

    /// Starts one process, as [`Assembly::start`] does. Without an `engine`, ours decides.
    pub fn start(
        &self,
        identity: &str,
        seed: u64,
        client: kube::Client,
        engine: Option<Routes>,
        stop: CancellationToken,
    ) -> (
        Channel,
        impl Future<Output = anyhow::Result<()>> + Send + use<>,
    ) {
        let mut assembly = Assembly {
            engine,
            ..self.assembly.clone()
        };
        (assembly.actuator.identity, assembly.actuator.seed) = (identity.into(), seed);
        let clients = Clients {
            workload: client.clone(),
            management: client,
        };
        assembly.start(clients, stop)
    }
}
