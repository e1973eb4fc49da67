//! The flags that change a play: those of the command line, and those of each `--compare`.

use anyhow::{Context, ensure};
use clap::{CommandFactory, FromArgMatches, Parser};
use plimsoll_sim::{Kind, scenario::Scenario};

use crate::flags::pasted::PastedFlags;
use crate::flags::{ForeignFlags, PolicyFlags};
use crate::whatif::engine::EngineFlags;

#[derive(Parser)]
#[command(about = None, long_about = None)]
pub struct Settings {
    #[command(flatten)]
    pub engine: EngineFlags,
    #[command(flatten)]
    policy: PolicyFlags,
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

    /// Passes on the flags that say what is scaled and how, and notes the others.
    pub fn pass_to(&self, scenario: &mut Scenario) {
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
        let overruled = "a field that the ClusterAutoscaler sets overrides its flag".into();
        if !scenario.flags.is_empty()
            && scenario.kinds().contains(&Kind::CLUSTER_AUTOSCALER)
            && !scenario.notes.contains(&overruled)
        {
            scenario.notes.push(overruled);
        }
    }
}
