//! Turns Cluster Autoscaler's flags into a policy.

use clap::{ArgMatches, Command, error::ErrorKind};
use plimsoll_proto::default_policy;
use plimsoll_proto::v1::{Expander, Policy};

use super::policy_field::{Flag, limits};
use super::policy_table::SECTIONS;

/// The flags that set the policy.
#[derive(Clone, Default)]
pub struct PolicyFlags {
    given: Vec<(&'static Flag, String)>,
}

impl PolicyFlags {
    /// The defaults, with these flags applied.
    pub fn policy(&self) -> Policy {
        let mut policy = default_policy();
        self.apply_to(&mut policy);
        policy
    }

    /// Changes only the fields whose flags were given.
    pub fn apply_to(&self, policy: &mut Policy) {
        for (flag, text) in &self.given {
            // Every value was tried when the command line was read.
            let _ = flag.field.set(policy, text);
        }
        let up = policy.scale_up.get_or_insert_default();
        let is_default = self.count("expander") == 0 && up.expanders().eq([Expander::LeastWaste]);
        if is_default && policy.scale_down.is_some_and(|x| x.consolidate) {
            up.expanders = vec![Expander::Price.into()];
        }
        if let Some(down) = &mut policy.scale_down {
            down.steer |= down.consolidate && self.count("steer") == 0;
        }
    }

    fn count(&self, flag: &str) -> usize {
        self.given().filter(|(name, _)| *name == flag).count()
    }

    /// The name and value of each flag that was given.
    pub fn given(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.given
            .iter()
            .map(|(flag, text)| (flag.name, text.as_str()))
    }
}

impl clap::Args for PolicyFlags {
    fn augment_args(mut command: Command) -> Command {
        let mut defaults = default_policy();
        for (heading, flags) in SECTIONS {
            let args = flags.iter().map(|flag| flag.arg(&mut defaults));
            command = command.args(args.map(|arg| arg.help_heading(heading)));
        }
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for PolicyFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for flag in SECTIONS.iter().flat_map(|(_, flags)| *flags) {
            let texts = matches.get_many::<String>(flag.name).into_iter().flatten();
            self.given.extend(texts.map(|text| (flag, text.clone())));
        }
        let mut policy = self.policy();
        let message = if self.count("gpu-total") > limits(&mut policy).gpus.len() {
            "--gpu-total gives two limits for one type\n"
        } else if self.count("price") > policy.prices.len() {
            "--price gives two prices for one type\n"
        } else {
            return Ok(());
        };
        Err(clap::Error::raw(ErrorKind::ArgumentConflict, message))
    }
}
