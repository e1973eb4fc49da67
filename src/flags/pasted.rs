//! Lets a whole Cluster Autoscaler command line be pasted into a command that runs no autoscaler.

use std::path::Path;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

use super::report_flags::ReportFlags;
use super::{ClusterFlags, DiscoveryFlags, ElectionFlags, FormatFlag};

/// Tells these arguments from the command's own.
const ID_PREFIX: &str = "pasted ";

/// Those of Cluster Autoscaler's flags that `run` takes, and the command does not. Flatten it last.
#[derive(Clone, Default)]
pub(crate) struct PastedFlags {
    given: Vec<(String, String)>,
}

impl PastedFlags {
    /// The name and value of each flag that was given.
    pub fn given(&self) -> impl Iterator<Item = (&str, &str)> {
        self.given.iter().map(|(name, text)| (&**name, &**text))
    }
}

/// Whether a word that would name a file is the start of a pasted line.
pub(crate) fn is_program(word: &Path) -> bool {
    word.ends_with("cluster-autoscaler") && !word.exists()
}

/// Parses a word that can be nothing but that.
pub(crate) fn program(word: &str) -> Result<(), &'static str> {
    let is_program = Path::new(word).ends_with("cluster-autoscaler");
    is_program.then_some(()).ok_or("a file goes after -f")
}

impl clap::Args for PastedFlags {
    fn augment_args(command: Command) -> Command {
        let groups = [
            ClusterFlags::augment_args,
            DiscoveryFlags::augment_args,
            ElectionFlags::augment_args,
            ReportFlags::augment_args,
            FormatFlag::augment_args,
        ];
        let all = Command::new("run").arg(Arg::new("address").long("address"));
        let all = groups.iter().fold(all, |all, group| group(all));
        let lacks = |name: &&str| {
            !["context", "identity"].contains(name)
                && command.get_arguments().all(|x| x.get_long() != Some(name))
        };
        let lacking = all.get_arguments().filter_map(|arg| {
            let id = format!("{ID_PREFIX}{}", arg.get_long().filter(lacks)?);
            Some(arg.clone().id(id).hide(true))
        });
        let lacking: Vec<Arg> = lacking.collect();
        command.args(lacking)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for PastedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for id in matches.ids().map(clap::Id::as_str) {
            if let Some(name) = id.strip_prefix(ID_PREFIX)
                && matches.value_source(id) == Some(ValueSource::CommandLine)
            {
                let texts = matches.get_raw(id).into_iter().flatten();
                self.given
                    .extend(texts.map(|text| (name.into(), text.to_string_lossy().into())));
            }
        }
        Ok(())
    }
}
