//! Runs the clients that are written with grpcio.

use std::{net::SocketAddr, path::Path, thread, time::Duration};

use tokio::{process::Command, runtime, time::timeout};
use xtask::tools;

use super::process::Lab;

pub(crate) const PYTHON_CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python");

/// Runs a client to a successful end, away from any proxy, and returns what it printed.
pub(crate) fn run_client(program: &Path, args: &[&str]) -> String {
    let mut client = Command::new(program);
    client.env_clear().args(args).kill_on_drop(true);
    let finish = async { timeout(Duration::from_secs(120), client.output()).await };
    let mut runtime = runtime::Builder::new_current_thread();
    let wait = || runtime.enable_all().build().unwrap().block_on(finish);
    let output = thread::scope(|scope| scope.spawn(wait).join().unwrap());
    let output = output.expect("the client did not finish").unwrap();
    let [printed, log] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(
        output.status.success(),
        "{program:?} {args:?}\n{printed}{log}"
    );
    printed
}

/// Runs one of the scenarios in `streams.py`.
pub(crate) fn grpcio(lab: &Lab, scenario: &str) {
    grpcio_at(lab, lab.addr, scenario);
}

/// The same, through a proxy.
pub(crate) fn grpcio_at(lab: &Lab, address: SocketAddr, scenario: &str) {
    let script = format!("{PYTHON_CLIENTS}/streams.py");
    let (addr, pid) = (address.to_string(), lab.pid().as_raw_nonzero().to_string());
    let printed = run_client(&tools::python().unwrap(), &[&script, scenario, &addr, &pid]);
    assert_eq!(printed.trim(), "grpcio is content");
}
