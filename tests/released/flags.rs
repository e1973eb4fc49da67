//! Each spelling of each flag, hidden or not, with the subcommands that take it.

use clap::{Arg, CommandFactory};
use plimsoll::cli::Cli;

use crate::list::List;

#[test]
fn no_flag_is_lost() {
    let (mut cli, mut list) = (Cli::command(), List::default());
    cli.build();
    for command in cli.get_subcommands().chain([&cli]) {
        for spelling in command.get_arguments().flat_map(spellings) {
            list.add(&spelling, [command.get_name()]);
        }
    }
    list.require_pinned_in("flags.txt");
}

/// Its names, its environment variable, and the values that it offers.
fn spellings(arg: &Arg) -> Vec<String> {
    let longs = arg.get_all_aliases().into_iter().flatten();
    let longs = longs.chain(arg.get_long()).map(|name| format!("--{name}"));
    let shorts = arg.get_all_short_aliases().into_iter().flatten();
    let shorts = shorts.chain(arg.get_short()).map(|name| format!("-{name}"));
    let variable = arg.get_env().map(|name| format!("${}", name.display()));
    let values = arg.get_possible_values();
    let values = values.iter().map(|value| match arg.get_long() {
        Some(name) => format!("--{name}={}", value.get_name()),
        None => value.get_name().into(),
    });
    longs.chain(shorts).chain(variable).chain(values).collect()
}
