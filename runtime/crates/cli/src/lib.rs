//! The developer's tool for Bosun services. A generated project runs it as `cargo tune`.
//!
//! No service depends on this crate, and this crate depends on no other crate of Bosun's. The tool
//! knows a service only from outside: its `plan` and `config` commands, its log and its ports.
//!
//! To add a subcommand, give it a module, list it in [`main`], and add its alias to the template's
//! `.cargo/config.toml`.

pub mod load;
mod program;
mod tune;
mod usage;

use std::io::{self, Write};
use std::process::ExitCode;

use self::usage::UsageError;

/// Runs the subcommand that the process's arguments name.
///
/// The exit code is 2 for a bad argument or setting, and 1 for any other failure.
pub fn main() -> ExitCode {
    let matches = clap::Command::new("bosun-cli")
        .bin_name("cargo")
        .version(env!("CARGO_PKG_VERSION"))
        .about("The developer's tool for Bosun services")
        .subcommand_required(true)
        .subcommand(tune::grammar())
        .get_matches();
    let outcome = match matches.subcommand() {
        Some(("tune", arguments)) => tune::run(arguments),
        _ => unreachable!("the parser requires one of the subcommands above"),
    };
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    for line in format!("{error:#}").lines() {
        let _ = writeln!(io::stderr(), "error: {line}");
    }
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}
