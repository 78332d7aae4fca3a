//! A service for trying thread models.

use std::process::ExitCode;

fn main() -> ExitCode {
    bosun::service!().run(lab::setup)
}
