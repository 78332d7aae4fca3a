//! The process under test: this same binary, serving on loopback.

use std::io;
use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::candidates::Candidate;
use crate::error::{Error, Result};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// Dropping it kills the process.
pub(super) struct ServiceProcess {
    child: Child,
    pid: Pid,
    pub(super) address: SocketAddr,
}

impl ServiceProcess {
    /// Its standard error is this process's, so a failed start explains itself.
    pub(super) async fn start(candidate: &Candidate) -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .envs(candidate.variables.iter().cloned())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let pid = child
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
            .expect("it was just spawned");
        let mut log = BufReader::new(child.stdout.take().expect("it is piped"));
        let ready = async {
            loop {
                let mut line = Vec::new();
                log.read_until(b'\n', &mut line)
                    .await
                    .ok()
                    .filter(|length| *length > 0)?;
                let line: Value = serde_json::from_slice(&line).unwrap_or_default();
                if let (Some("ready"), Some(address)) =
                    (line["message"].as_str(), line["listen"].as_str())
                {
                    return address.parse().ok();
                }
            }
        };
        let address = match timeout(START_TIMEOUT, ready).await {
            Ok(Some(address)) => address,
            Ok(None) => {
                let _ = timeout(STOP_TIMEOUT, child.wait()).await;
                return Err(Error::internal(format!(
                    "the service did not start as {candidate}"
                )));
            }
            Err(_) => {
                return Err(Error::internal(
                    "the service was not ready in two minutes; run it by itself to see why",
                ));
            }
        };
        tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::sink()).await });
        Ok(Self {
            child,
            pid,
            address,
        })
    }

    pub(super) fn cpu_time(&self) -> io::Result<Duration> {
        cpu_time(self.pid.as_raw_pid().unsigned_abs())
    }

    /// Gives its shutdown hooks time to run.
    pub(super) async fn stop(mut self) {
        if kill_process(self.pid, Signal::TERM).is_ok() {
            let _ = timeout(STOP_TIMEOUT, self.child.wait()).await;
        }
    }
}

/// The CPU time of all of a process's threads so far.
pub(super) fn cpu_time(pid: u32) -> io::Result<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The name, in parentheses, may hold spaces. User and system time are 12th and 13th after it.
    let fields = stat
        .rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace();
    let ticks: u64 = fields
        .skip(11)
        .take(2)
        .filter_map(|field| field.parse::<u64>().ok())
        .sum();
    Ok(Duration::from_secs_f64(
        ticks as f64 / rustix::param::clock_ticks_per_second() as f64,
    ))
}
