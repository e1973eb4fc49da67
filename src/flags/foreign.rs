//! Cluster Autoscaler's flags that Plimsoll does not act on.
//!
//! One that has no meaning here, or adds a feature that Plimsoll lacks, gets a warning. One that
//! sets a limit or a protection is refused, since going on without it would do harm.

use clap::{Arg, ArgMatches, Command};

use super::values;

/// Flags that are accepted with a warning, or refused.
#[derive(Clone, Default)]
pub struct ForeignFlags {
    warnings: Vec<String>,
}

impl ForeignFlags {
    /// One line for each flag that was given and has no effect.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

struct Ignored {
    why: &'static str,
    switches: &'static [&'static str],
    valued: &'static [&'static str],
}

#[rustfmt::skip]
static IGNORED: &[Ignored] = &[
    Ignored {
        why: "Plimsoll decides when something changes, and has no loop to tune",
        switches: &[
            "frequent-loops-enabled", "parallel-scale-up", "fastpath-binpacking-enabled", "salvo-scale-up",
            "enable-graceful-degradation", "enable-inter-pod-affinity-hostname-fast-path",
            "enable-lazy-schedulable-pod-groups",
        ],
        valued: &[
            "scan-interval", "unremovable-node-recheck-timeout", "scale-down-simulation-timeout",
            "scale-down-non-empty-candidates-count", "scale-down-candidates-pool-ratio",
            "scale-down-candidates-pool-min-count", "estimator", "max-binpacking-time",
            "max-nodegroup-binpacking-duration", "max-bulk-soft-taint-time",
            "node-deletion-batcher-interval", "cluster-snapshot-parallelism", "predicate-parallelism",
            "node-info-cache-expire-time", "node-deletion-candidate-ttl", "salvo-scale-up-budget",
            "pending-pods-batching-timeout", "max-per-node-group-schedulable-pod-groups-duration",
            "max-scale-up-reporting-simulation-duration",
        ],
    },
    Ignored {
        why: "--max-failing-time covers the start too",
        switches: &[],
        valued: &["max-startup-time"],
    },
    Ignored {
        why: "Plimsoll lists pods in protobuf, and uses JSON for the rest",
        switches: &[],
        valued: &["kube-api-content-type"],
    },
    Ignored {
        why: "Plimsoll leaves the request rate to the API server's flow control",
        switches: &[],
        valued: &["kube-client-qps", "kube-client-burst", "max-concurrent-nodes-tainting"],
    },
    Ignored {
        why: "the user agent is always plimsoll/VERSION",
        switches: &[],
        valued: &["user-agent"],
    },
    Ignored {
        why: "logs go to standard error; see --v and --logging-format",
        switches: &[
            "logtostderr", "alsologtostderr", "add-dir-header", "one-output", "skip-headers",
            "skip-log-headers", "log-json-split-stream", "log-text-split-stream",
            "legacy-stderr-threshold-behavior",
        ],
        valued: &[
            "stderrthreshold", "vmodule", "log-dir", "log-file", "log-file-max-size",
            "log-backtrace-at", "log-flush-frequency", "log-json-info-buffer-size",
            "log-text-info-buffer-size", "alsologtostderrthreshold", "scheduler-verbosity",
        ],
    },
    Ignored {
        why: "Events are written when something changes",
        switches: &["record-duplicated-events"],
        valued: &[],
    },
    Ignored {
        why: "the lock is always a Lease in --namespace",
        switches: &[],
        valued: &["leader-elect-resource-lock", "leader-elect-resource-namespace"],
    },
    Ignored {
        why: "Plimsoll always does this",
        switches: &["force-ds", "scale-from-unschedulable", "enable-csi-node-aware-scheduling", "parallel-drain",
            "enable-dynamic-resource-allocation"],
        valued: &[],
    },
    Ignored {
        why: "every decision answers every ProvisioningRequest",
        switches: &["check-capacity-batch-processing"],
        valued: &[
            "provisioning-request-initial-backoff-time", "provisioning-request-max-backoff-time",
            "provisioning-request-max-backoff-cache-size",
            "check-capacity-provisioning-request-max-batch-size",
            "check-capacity-provisioning-request-batch-timebox",
        ],
    },
    Ignored {
        why: "it belongs to another cloud provider",
        switches: &[
            "regional", "aws-use-static-instance-list", "bulk-mig-instances-listing-enabled",
            "gce-expander-ephemeral-storage-support",
        ],
        valued: &["cluster-name", "gce-concurrent-refreshes", "gce-mig-instances-min-refresh-wait-time"],
    },
    Ignored {
        why: "Plimsoll lacks this feature",
        switches: &[
            "enable-proactive-scaleup", "async-node-groups",
            "node-autoprovisioning-enabled", "capacity-buffer-pod-dry-run-enabled",
            "force-delete-unregistered-nodes", "force-delete-failed-nodes", "profiling",
            "debugging-snapshot-enabled", "node-removal-latency-tracking-enabled",
            "max-node-skip-eval-time-tracker-enabled", "scaleup-simulation-for-skipped-node-groups-enabled",
            "capacity-buffer-ready-replicas-enabled",
        ],
        valued: &[
            "pod-injection-limit", "max-autoprovisioned-node-group-count", "bypassed-scheduler-names",
            "grpc-expander-url", "grpc-expander-cert", "feature-gates",
        ],
    },
];

/// Each is refused unless it has the value that turns it off.
#[rustfmt::skip]
static REFUSED: &[(&str, Off, &str)] = &[
    ("nodes", Off::Empty, "set bounds with a MachineAutoscaler or the group's annotations"),
    ("max-empty-bulk-delete", Off::Empty, "use --max-scale-down-parallelism"),
    ("drain-priority-config", Off::Empty, "pods are evicted together; see --max-graceful-termination-sec"),
    ("scheduler-config-file", Off::Empty, "placement follows kube-scheduler's default filters"),
    ("allowed-scheduler-names", Off::Empty, "an unschedulable pod causes growth whatever its scheduler"),
    ("kubernetes", Off::Empty, "name the API server in a kubeconfig"),
    ("enable-pod-group-support", Off::False, "PodGroups are not read; protect their pods with a disruption budget"),
    ("dynamic-node-delete-delay-after-taint-enabled", Off::False, "set --node-delete-delay-after-taint"),
];

#[derive(Clone, Copy)]
enum Off {
    Empty,
    False,
}

fn hidden(name: &'static str) -> Arg {
    Arg::new(name)
        .long(name)
        .hide(true)
        .allow_negative_numbers(true)
}

fn refused(name: &'static str, off: Off, instead: &'static str) -> Arg {
    let refusal = move || format!("Plimsoll cannot honour this flag: {instead}");
    match off {
        Off::Empty => hidden(name)
            .value_parser(move |text: &str| text.is_empty().then_some(()).ok_or_else(refusal)),
        Off::False => values::optional_value(hidden(name)).value_parser(move |text: &str| {
            (!values::boolean(text)?).then_some(()).ok_or_else(refusal)
        }),
    }
}

impl clap::Args for ForeignFlags {
    fn augment_args(mut command: Command) -> Command {
        let switch = |name: &&'static str| {
            values::optional_value(hidden(name)).value_parser(values::boolean)
        };
        for group in IGNORED {
            command = command
                .args(group.switches.iter().map(switch))
                .args(group.valued.iter().map(|name| hidden(name)));
        }
        command.args(
            REFUSED
                .iter()
                .map(|&(name, off, instead)| refused(name, off, instead)),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ForeignFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for group in IGNORED {
            let names = group.switches.iter().chain(group.valued);
            let given = names.filter(|name| matches.contains_id(name));
            self.warnings
                .extend(given.map(|name| format!("--{name} has no effect: {}", group.why)));
        }
        Ok(())
    }
}
