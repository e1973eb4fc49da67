//! The metrics that count what happens.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_proto::keys::{ACCELERATOR_LABEL, GPU_RESOURCES};
use plimsoll_proto::v1::{
    Ending, Operation, Reason, ReasonCode, Refusal, RemovalCause, ReplacementStage,
    ReplacementStatus,
};
use plimsoll_proto::{Cluster, OperationKind};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use super::keep_latest;
use super::metrics_writer::{Labels, MetricsWriter};
use super::notice::{Call, Notice};

/// Cluster Autoscaler counts a skipped scaling in each of its loops, and its alerts rely on that.
const LOOP_MS: i64 = 10_000;
const SKIPS: [(&str, ReasonCode); 2] = [
    ("up", ReasonCode::ResourceLimit),
    ("down", ReasonCode::ResourceMinimum),
];
const SKIP_REASONS: [(&str, &str); 2] = [
    ("cpu", "CpuResourceLimit"),
    ("memory", "MemoryResourceLimit"),
];

type Pair = (&'static str, &'static str);

/// A counter with one label, whose known values start at zero so that a first increase shows.
struct Counted {
    label: &'static str,
    family: Family<Labels, Counter>,
}

impl Counted {
    fn new<V: ToString>(
        label: &'static str,
        known: impl IntoIterator<Item = V>,
        more: &Labels,
    ) -> Self {
        let counted = Self {
            label,
            family: Family::default(),
        };
        known
            .into_iter()
            .for_each(|value| counted.add(value, more, 0));
        counted
    }

    fn add(&self, value: impl ToString, more: &Labels, count: u64) {
        let labels = [&[(self.label, value.to_string())], more.as_slice()].concat();
        self.family.get_or_create(&labels).inc_by(count);
    }

    fn inc(&self, value: impl ToString) {
        self.add(value, &Vec::new(), 1);
    }
}

/// Takes no lock but its own.
pub(crate) struct Tally {
    scaled_up: Family<Labels, Counter>,
    scaled_down: Counted,
    failed_scale_ups: Counted,
    failed_creations: Counted,
    errors: Counted,
    evictions: Counted,
    refusals: Counted,
    endings: Counted,
    replacements: Counted,
    surges: Counted,
    saved: Counter<f64, AtomicU64>,
    unregistered_removed: Counter,
    retries: Counter,
    deletion_costs: Counter,
    pub events_lost: Counter,
    reaction: Histogram,
    durations: Family<[Pair; 1], Histogram, fn() -> Histogram>,
    /// By function.
    calls: Mutex<BTreeMap<&'static str, Calls>>,
    /// By direction and reason: the count, and the loop in which it last rose.
    skipped: Mutex<BTreeMap<Pair, (u64, i64)>>,
}

#[derive(Default)]
struct Calls {
    last_unix_ms: i64,
    latest: VecDeque<Duration>,
    total: Duration,
    count: u64,
}

impl Default for Tally {
    fn default() -> Self {
        let (none, no_gpu) = (Labels::new(), gpu_labels(&Cluster::default(), ""));
        let refusals = (1..).map_while(|number| Refusal::try_from(number).ok());
        let tally = Self {
            scaled_up: Family::default(),
            scaled_down: Counted::new("reason", ["underutilized", "empty", "unready"], &no_gpu),
            failed_scale_ups: Counted::new(
                "reason",
                ["apiCallError", "timeout", "ProvisioningFailed"],
                &no_gpu,
            ),
            failed_creations: Counted::new("reason", ["timeout", "ProvisioningFailed"], &none),
            errors: Counted::new("type", ["apiCallError", "internalError"], &none),
            evictions: Counted::new("eviction_result", ["succeeded", "failed"], &none),
            refusals: Counted::new("refusal", refusals.map(|x| format!("{x:?}")), &none),
            endings: Counted::new("ending", ["Done", "Failed", "Abandoned"], &none),
            replacements: Counted::new("ending", ["Done", "GivenUp"], &none),
            surges: Counted::new("ending", ["Done", "Failed"], &none),
            saved: Counter::default(),
            unregistered_removed: Counter::default(),
            retries: Counter::default(),
            deletion_costs: Counter::default(),
            events_lost: Counter::default(),
            reaction: Histogram::new(exponential_buckets(0.01, 2.0, 13)),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 2.0, 16))
            }),
            calls: Mutex::default(),
            skipped: Mutex::default(),
        };
        tally.scaled_up.get_or_create(&no_gpu).inc_by(0);
        tally
    }
}

impl Tally {
    pub(crate) fn count(&self, notice: &Notice, now: i64) {
        match notice {
            Notice::Answered { call, took } => {
                let function = match call {
                    Call::ScaleUp => "scaleUp",
                    Call::ScaleDown => "scaleDown",
                };
                self.time(function, *took, now);
                self.time("main", *took, now);
            }
            Notice::EngineFailed { .. } => self.errors.inc("internalError"),
            Notice::Judged(decision) => {
                let refusals = decision.verdicts.iter().map(|verdict| verdict.refusal());
                let refusals = refusals.filter(|refusal| *refusal != Refusal::Unspecified);
                refusals.for_each(|refusal| self.refusals.inc(format!("{refusal:?}")));
            }
            Notice::Reacted(took) => self.reaction.observe(took.as_secs_f64()),
            Notice::Evicted {
                succeeded: true, ..
            } => self.evictions.inc("succeeded"),
            Notice::Evicted { .. } => self.evictions.inc("failed"),
            Notice::Retried => drop(self.retries.inc()),
            Notice::DeletionCostWritten => drop(self.deletion_costs.inc()),
            Notice::Stalled
            | Notice::Swept { .. }
            | Notice::SweepFailed { .. }
            | Notice::Started(_)
            | Notice::Ended(_) => {}
        }
    }

    fn time(&self, function: &'static str, took: Duration, now: i64) {
        self.durations
            .get_or_create(&[("function", function)])
            .observe(took.as_secs_f64());
        let mut calls = self.calls.lock();
        let calls = calls.entry(function).or_default();
        (calls.last_unix_ms, calls.count) = (now, calls.count + 1);
        calls.total += took;
        keep_latest(&mut calls.latest, took);
    }

    pub(crate) fn ended(&self, operation: &Operation, ending: Ending, cluster: &Cluster) {
        let gpu = &gpu_labels(cluster, &operation.group);
        self.endings.inc(format!("{ending:?}"));
        let (kind, change) = (
            operation.kind(),
            operation.from().abs_diff(operation.to()).into(),
        );
        let failed_creations = |reason, machines| {
            self.failed_scale_ups.add(reason, gpu, 1);
            self.failed_creations.add(reason, &Vec::new(), machines);
        };
        match (ending, kind) {
            (Ending::Failed, _) => {
                self.errors.inc("apiCallError");
                self.failed_scale_ups.add(
                    "apiCallError",
                    gpu,
                    u64::from(kind == OperationKind::Grow),
                );
            }
            (Ending::Done, OperationKind::Grow) => {
                self.scaled_up.get_or_create(gpu).inc_by(change);
            }
            (Ending::Done, OperationKind::Lower) => failed_creations("timeout", change),
            (Ending::Done, OperationKind::Removal) => match operation.cause() {
                RemovalCause::NeverJoined => {
                    self.unregistered_removed.inc();
                    failed_creations("timeout", 1);
                }
                RemovalCause::Failed if operation.node.is_empty() => {
                    failed_creations("ProvisioningFailed", 1)
                }
                RemovalCause::Failed | RemovalCause::Unready => {
                    self.scaled_down.add("unready", gpu, 1)
                }
                RemovalCause::Empty => self.scaled_down.add("empty", gpu, 1),
                _ => self.scaled_down.add("underutilized", gpu, 1),
            },
            _ => {}
        }
    }

    pub(crate) fn surged(&self, ending: Ending) {
        self.surges.inc(format!("{ending:?}"));
    }

    pub(crate) fn replaced(&self, replacement: &ReplacementStatus) {
        self.replacements.inc(format!("{:?}", replacement.stage()));
        if replacement.stage() == ReplacementStage::Done {
            self.saved
                .inc_by(replacement.hourly_saving_micros.max(0) as f64 / 1e6);
        }
    }

    /// Counts each limit that holds scaling back now. `said` gives the engine's reasons with a code.
    pub(crate) fn sample_limits<'a, I>(&self, said: impl Fn(ReasonCode) -> I, now: i64)
    where
        I: Iterator<Item = &'a Reason>,
    {
        let (mut skipped, this_loop) = (self.skipped.lock(), now / LOOP_MS);
        for (direction, code) in SKIPS {
            for (resource, reason) in SKIP_REASONS {
                let (count, last_loop) = skipped.entry((direction, reason)).or_default();
                let mut limits = said(code).filter_map(|x| x.names.get("resource"));
                if *last_loop != this_loop && limits.any(|limit| limit == resource) {
                    (*count, *last_loop) = (*count + 1, this_loop);
                }
            }
        }
    }

    pub(crate) fn write(&self, writer: &mut MetricsWriter) -> fmt::Result {
        let counted = [
            (
                "cluster_autoscaler_scaled_down_nodes",
                "Nodes removed.",
                &self.scaled_down,
            ),
            (
                "cluster_autoscaler_failed_scale_ups",
                "Scale-ups that failed.",
                &self.failed_scale_ups,
            ),
            (
                "cluster_autoscaler_failed_node_creations",
                "Machines that were asked for and never got a node.",
                &self.failed_creations,
            ),
            (
                "cluster_autoscaler_errors",
                "Failed operations, and calls that the engine did not answer.",
                &self.errors,
            ),
            (
                "cluster_autoscaler_evicted_pods",
                "Evictions.",
                &self.evictions,
            ),
            (
                "plimsoll_guard_refusals",
                "Steps that the guard refused.",
                &self.refusals,
            ),
            (
                "plimsoll_operations",
                "Operations that have ended.",
                &self.endings,
            ),
            (
                "plimsoll_replacements",
                "Replacements that have ended.",
                &self.replacements,
            ),
            (
                "plimsoll_surges",
                "Moves of a single replica that have ended.",
                &self.surges,
            ),
        ];
        for (name, help, counted) in counted {
            writer.metric(name, help, &counted.family)?;
        }
        writer.metric(
            "cluster_autoscaler_scaled_up_nodes",
            "Nodes asked for.",
            &self.scaled_up,
        )?;
        writer.metric(
            "plimsoll_hourly_savings",
            "What the replacements that are done have taken off the hourly bill.",
            &self.saved,
        )?;
        writer.metric(
            "plimsoll_retries",
            "Requests to the API server that were repeated.",
            &self.retries,
        )?;
        writer.metric(
            "plimsoll_deletion_cost_writes",
            "Patches that gave a pod our deletion cost, or took it off.",
            &self.deletion_costs,
        )?;
        writer.metric(
            "plimsoll_events_lost",
            "Events that found no room or were not accepted.",
            &self.events_lost,
        )?;
        writer.metric(
            "plimsoll_reaction_seconds",
            "From seeing an unschedulable pod to the confirmed write.",
            &self.reaction,
        )?;
        writer.metric(
            "cluster_autoscaler_function_duration_seconds",
            "Calls to the engine.",
            &self.durations,
        )?;
        self.write_calls(writer)?;
        // OpenMetrics would add `_total` to these two if they were declared as counters.
        let removed = [(Vec::new(), self.unregistered_removed.get() as f64)];
        writer.series(
            MetricType::Unknown,
            "cluster_autoscaler_old_unregistered_nodes_removed_count",
            "Machines removed for never joining.",
            removed,
        )?;
        let skipped = self.skipped.lock();
        let skipped = skipped.iter().map(|(&(direction, reason), (count, _))| {
            (
                vec![("direction", direction.into()), ("reason", reason.into())],
                *count as f64,
            )
        });
        writer.series(
            MetricType::Unknown,
            "cluster_autoscaler_skipped_scale_events_count",
            "Rises while a limit holds scaling back.",
            skipped,
        )
    }

    /// The library has no summaries, so the three parts of this one are written by themselves.
    fn write_calls(&self, writer: &mut MetricsWriter) -> fmt::Result {
        const NAME: &str = "cluster_autoscaler_function_duration_quantile_seconds";
        let calls = self.calls.lock();
        let last = calls.iter().map(|(name, x)| (name, x.last_unix_ms / 1000));
        writer.gauges(
            "cluster_autoscaler_last_activity",
            "Unix time of the engine's last answer.",
            "activity",
            last,
        )?;
        let function = |name: &str| ("function", name.to_owned());
        let quantiles = calls.iter().flat_map(|(name, calls)| {
            let mut sorted = Vec::from(calls.latest.clone());
            sorted.sort();
            [0.5, 0.9, 0.99]
                .into_iter()
                .filter_map(move |quantile: f64| {
                    let time = sorted.get((sorted.len() as f64 * quantile) as usize)?;
                    Some((
                        vec![function(name), ("quantile", quantile.to_string())],
                        time.as_secs_f64(),
                    ))
                })
        });
        writer.series(
            MetricType::Unknown,
            NAME,
            "The latest calls to the engine.",
            quantiles,
        )?;
        let sums = calls
            .iter()
            .map(|(name, x)| (vec![function(name)], x.total.as_secs_f64()));
        writer.series(
            MetricType::Unknown,
            &format!("{NAME}_sum"),
            "Time in all calls.",
            sums,
        )?;
        let counts = calls
            .iter()
            .map(|(name, x)| (vec![function(name)], x.count as f64));
        writer.series(
            MetricType::Unknown,
            &format!("{NAME}_count"),
            "All calls.",
            counts,
        )
    }
}

fn gpu_labels(cluster: &Cluster, group: &str) -> Labels {
    let declared = cluster
        .groups()
        .get(group)
        .and_then(|x| x.template.as_ref());
    let member = cluster.members(group).find_map(|x| cluster.node_of(x));
    let member = member.map(|node| (&node.allocatable, &node.labels));
    let mut known = declared
        .map(|x| (&x.capacity, &x.labels))
        .into_iter()
        .chain(member);
    let gpu = known.find_map(|(amounts, labels)| {
        let resource = GPU_RESOURCES
            .into_iter()
            .find(|name| amounts.get(*name) > Some(&0))?;
        Some((
            resource,
            labels.get(ACCELERATOR_LABEL).cloned().unwrap_or_default(),
        ))
    });
    let (resource, name) = gpu.unwrap_or_default();
    vec![
        ("gpu_resource_name", resource.into()),
        ("gpu_name", name),
        ("dra_drivers", String::new()),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ending_counts_under_cluster_autoscalers_reason() {
        let (tally, gpu) = (Tally::default(), gpu_labels(&Cluster::default(), ""));
        let resize = |from, to| Operation {
            from,
            to: Some(to),
            ..Operation::default()
        };
        let removal = |cause: RemovalCause, node: &str| Operation {
            machine: "ns/m".into(),
            node: node.into(),
            cause: cause.into(),
            ..resize(Some(3), 2)
        };
        for (operation, ending) in [
            (resize(Some(1), 4), Ending::Done),
            (resize(Some(4), 9), Ending::Abandoned),
            (resize(Some(4), 9), Ending::Failed),
            (resize(None, 9), Ending::Done),
            (resize(Some(4), 2), Ending::Done),
            (removal(RemovalCause::NeverJoined, ""), Ending::Done),
            (removal(RemovalCause::Failed, ""), Ending::Done),
            (removal(RemovalCause::Failed, "n"), Ending::Done),
            (removal(RemovalCause::Empty, "n"), Ending::Failed),
        ] {
            tally.ended(&operation, ending, &Cluster::default());
        }
        let count = |counted: &Counted, value: &str, more: &[_]| {
            let labels = [&[(counted.label, value.to_owned())], more].concat();
            counted.family.get_or_create(&labels).get()
        };
        assert_eq!(tally.scaled_up.get_or_create(&gpu).get(), 3);
        let failures = ["apiCallError", "timeout", "ProvisioningFailed"];
        assert_eq!(
            failures.map(|x| count(&tally.failed_scale_ups, x, &gpu)),
            [1, 2, 1]
        );
        assert_eq!(count(&tally.failed_creations, "timeout", &[]), 3);
        assert_eq!(
            ["unready", "empty"].map(|x| count(&tally.scaled_down, x, &gpu)),
            [1, 0]
        );
        assert_eq!(tally.unregistered_removed.get(), 1);
    }
}
