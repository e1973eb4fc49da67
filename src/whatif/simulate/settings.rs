//! The flags that change a play: those of the command line, and those of each `--compare`.

use anyhow::{Context, ensure};
use clap::{CommandFactory, FromArgMatches, Parser};
use plimsoll_sim::{Kind, scenario::Scenario};

use crate::flags::pasted::PastedFlags;
use crate::flags::{ForeignFlags, PolicyFlags, PriceFlag};
use crate::whatif::engine::EngineFlags;

/// Each flag for which a ClusterAutoscaler has a field, and that field.
const AUTOSCALER_FIELDS: [(&str, &str); 23] = [
    ("max-nodes-total", "/resourceLimits/maxNodesTotal"),
    ("cores-total", "/resourceLimits/cores"),
    ("memory-total", "/resourceLimits/memory"),
    ("gpu-total", "/resourceLimits/gpus"),
    ("scale-down-enabled", "/scaleDown/enabled"),
    ("scale-down-delay-after-add", "/scaleDown/delayAfterAdd"),
    (
        "scale-down-delay-after-delete",
        "/scaleDown/delayAfterDelete",
    ),
    (
        "scale-down-delay-after-failure",
        "/scaleDown/delayAfterFailure",
    ),
    ("scale-down-unneeded-time", "/scaleDown/unneededTime"),
    (
        "scale-down-utilization-threshold",
        "/scaleDown/utilizationThreshold",
    ),
    (
        "cordon-node-before-terminating",
        "/scaleDown/cordonNodeBeforeTerminating",
    ),
    ("new-pod-scale-up-delay", "/scaleUp/newPodScaleUpDelay"),
    ("max-graceful-termination-sec", "/maxPodGracePeriod"),
    ("max-node-provision-time", "/maxNodeProvisionTime"),
    ("expendable-pods-priority-cutoff", "/podPriorityThreshold"),
    ("balance-similar-node-groups", "/balanceSimilarNodeGroups"),
    ("balancing-ignore-label", "/balancingIgnoredLabels"),
    (
        "ignore-daemonsets-utilization",
        "/ignoreDaemonsetsUtilization",
    ),
    (
        "skip-nodes-with-local-storage",
        "/skipNodesWithLocalStorage",
    ),
    ("v", "/logVerbosity"),
    ("expander", "/expanders"),
    ("enforce-node-group-min-size", "/enforceNodeGroupMinSize"),
    ("startup-taint", "/startupTaints"),
];

#[derive(Parser)]
#[command(about = None, long_about = None)]
pub struct Settings {
    #[command(flatten)]
    pub engine: EngineFlags,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    prices: PriceFlag,
    #[command(flatten)]
    foreign: ForeignFlags,
    #[command(flatten)]
    pasted: PastedFlags,
}

impl Settings {
    pub fn of_comparison(flags: &str) -> anyhow::Result<Self> {
        let words = shlex::split(flags).context("a quote is not closed")?;
        ensure!(!words.is_empty(), "it names no flag");
        let command = Self::command()
            .name("--compare")
            .no_binary_name(true)
            .args_override_self(true);
        let matches = command.disable_help_flag(true).try_get_matches_from(words);
        let first_line = |error: clap::Error| {
            let text = error.to_string();
            anyhow::anyhow!(
                "{}",
                text.lines()
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches("error: ")
            )
        };
        matches
            .and_then(|x| Self::from_arg_matches(&x))
            .map_err(first_line)
    }

    /// As [`Self::pass_to`], and these flags hold over the ClusterAutoscaler.
    pub fn overrule(&self, scenario: &mut Scenario) {
        for (flag, field) in AUTOSCALER_FIELDS {
            if self.policy.given().any(|(name, _)| name == flag) {
                // Without this one field, the object would be invalid.
                let down = self
                    .policy
                    .policy()
                    .scale_down
                    .filter(|_| flag == "scale-down-enabled");
                scenario.overrule_autoscalers(field, down.map(|x| x.enabled.into()));
            }
        }
        self.add_flags(scenario);
    }

    /// Passes on the flags that say what is scaled and how, and notes the others.
    pub fn pass_to(&self, scenario: &mut Scenario) {
        self.add_flags(scenario);
        if !scenario.flags.is_empty() && scenario.kinds().contains(&Kind::CLUSTER_AUTOSCALER) {
            scenario.notes.push("a field that the ClusterAutoscaler sets overrides its flag, but for those of --compare".into());
        }
    }

    fn add_flags(&self, scenario: &mut Scenario) {
        let files = self.prices.price_file.iter();
        scenario
            .flags
            .extend(files.map(|x| format!("--prices={}", x.path.display())));
        let (discovery, others): (Vec<_>, Vec<_>) =
            (self.pasted.given()).partition(|(name, _)| *name == "node-group-auto-discovery");
        let mut given: Vec<(&str, &str)> = self.policy.given().collect();
        given.extend(discovery);
        for (name, value) in given {
            // These are refused twice for one type, so the later takes the place of the earlier.
            let of_type = match name {
                "price" => value.split_inclusive('=').next(),
                "gpu-total" => value.split_inclusive(':').next(),
                _ => None,
            };
            if let Some(start) = of_type.map(|of_type| format!("--{name}={of_type}")) {
                scenario.flags.retain(|flag| !flag.starts_with(&start));
            }
            scenario.flags.push(format!("--{name}={value}"));
        }
        scenario.notes.extend_from_slice(self.foreign.warnings());
        scenario.notes.extend(others.iter().map(|(name, _)| {
            format!("--{name} has no effect: the files make the cluster, and nothing is served")
        }));
    }
}
