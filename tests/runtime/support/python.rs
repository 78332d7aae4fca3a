//! Runs the clients that are written with grpcio.

use std::{path::Path, process::Command};

use xtask::{step::Run, tools};

use super::process::Lab;

pub(crate) const PYTHON_CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python");

/// Runs a client to a successful end, away from any proxy, and returns what it printed.
pub(crate) fn run_client(program: &Path, args: &[&str]) -> String {
    let mut limited = Command::new("/usr/bin/timeout");
    limited.env_clear().arg("120").arg(program).args(args);
    limited.read().unwrap()
}

/// Runs one of the scenarios in `streams.py`.
pub(crate) fn grpcio(lab: &Lab, scenario: &str) {
    let script = format!("{PYTHON_CLIENTS}/streams.py");
    let (addr, pid) = (lab.addr.to_string(), lab.pid().as_raw_nonzero().to_string());
    let printed = run_client(&tools::python().unwrap(), &[&script, scenario, &addr, &pid]);
    assert_eq!(printed.trim(), "grpcio is content");
}
