//! The command line that every service has. Settings come from variables, never from flags.

use std::collections::BTreeSet;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches};

const TUNE_MOVED: &str = "`tune` is no longer built into services; run `cargo tune` in the \
    project's root folder, as Bosun's docs/tuning.md describes\n";

/// What the process was asked to do.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Serve,
    Plan {
        json: bool,
    },
    Config,
    Probe {
        url: String,
    },
    /// One of the service's own commands.
    Custom {
        name: String,
        args: Vec<String>,
    },
}

/// Reads the process's arguments. `custom` has the name and summary of each of the service's own
/// commands. Exits with 0 after `--help` or `--version`, and with 2 on misuse.
pub(crate) fn parse(name: &str, version: &str, custom: &[(&str, &str)]) -> Command {
    interpret(&grammar(name, version, custom).get_matches()).unwrap_or_else(|error| error.exit())
}

/// The names that a service's own commands cannot have.
pub(super) fn built_in_commands() -> BTreeSet<String> {
    let mut grammar = grammar("service", "0", &[]);
    grammar.build(); // This adds `help`.
    let commands = grammar.get_subcommands();
    BTreeSet::from_iter(commands.map(|command| command.get_name().to_owned()))
}

fn grammar(name: &str, version: &str, custom: &[(&str, &str)]) -> clap::Command {
    let json = Arg::new("json")
        .long("json")
        .action(ArgAction::SetTrue)
        .help("Print it as JSON");
    let url = Arg::new("url")
        .value_name("URL")
        .required(true)
        .help("Such as http://127.0.0.1:9090/readyz");
    let mut grammar = clap::Command::new(name.to_owned())
        .version(version.to_owned())
        .about("With no command, runs the service until SIGTERM or Ctrl-C.")
        .after_help(bosun_config::variables_help())
        .subcommand(
            clap::Command::new("plan")
                .about("Show which threads would run here, and why")
                .arg(json),
        )
        .subcommand(
            clap::Command::new("config")
                .about("Show each setting's value and source, with secrets hidden"),
        )
        .subcommand(
            clap::Command::new("probe")
                .about("GET an http URL, and exit with 0 if it answers 2xx")
                .arg(url),
        )
        .subcommand(
            clap::Command::new("tune")
                .hide(true)
                .disable_help_flag(true)
                .arg(any_arguments()),
        );
    for &(name, summary) in custom {
        grammar = grammar.subcommand(
            clap::Command::new(name.to_owned())
                .about(summary.to_owned())
                .arg(any_arguments()),
        );
    }
    grammar
}

fn interpret(matches: &ArgMatches) -> Result<Command, clap::Error> {
    Ok(match matches.subcommand() {
        None => Command::Serve,
        Some(("plan", plan)) => Command::Plan {
            json: plan.get_flag("json"),
        },
        Some(("config", _)) => Command::Config,
        Some(("probe", probe)) => Command::Probe {
            url: probe.get_one("url").cloned().unwrap_or_default(),
        },
        Some(("tune", _)) => {
            return Err(clap::Error::raw(ErrorKind::InvalidSubcommand, TUNE_MOVED));
        }
        Some((name, custom)) => Command::Custom {
            name: name.to_owned(),
            args: custom
                .get_many("args")
                .unwrap_or_default()
                .cloned()
                .collect(),
        },
    })
}

/// Takes every remaining argument as it stands.
fn any_arguments() -> Arg {
    Arg::new("args")
        .value_name("ARGS")
        .num_args(0..)
        .trailing_var_arg(true)
        .allow_hyphen_values(true)
}

#[cfg(test)]
mod tests;
