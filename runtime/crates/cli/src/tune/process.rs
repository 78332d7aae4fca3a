//! The process under test: the service, on loopback.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::Request;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::candidates::Candidate;
use crate::load::client;
use crate::program::Program;

const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const METRICS_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_METRICS: usize = 64 << 20;

/// Dropping this kills the process.
pub(super) struct ServiceProcess {
    child: Child,
    pid: Pid,
    admin: String,
    pub(super) address: String,
}

impl ServiceProcess {
    /// The service writes to the tool's standard error, so a failed start explains itself.
    pub(super) async fn start(program: &Program, candidate: &Candidate) -> Result<Self> {
        let mut child = Command::new(&program.path)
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
                if line["message"] == "ready" {
                    let address = |key: &str| line[key].as_str().map(str::to_owned);
                    return Some((address("listen"), address("admin")?));
                }
            }
        };
        let (address, admin) = match timeout(START_TIMEOUT, ready).await {
            Ok(Some((Some(address), admin))) => (address, admin),
            Ok(Some((None, _))) => bail!("the service has no routes to send requests to"),
            Ok(None) => {
                let _ = timeout(STOP_TIMEOUT, child.wait()).await;
                bail!("the service did not start as {candidate}");
            }
            Err(_) => {
                bail!("the service was not ready in two minutes; run it by itself to see why")
            }
        };
        tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::sink()).await });
        Ok(Self {
            child,
            pid,
            admin,
            address,
        })
    }

    /// The CPU time of all the service's threads so far, from its metrics.
    pub(super) async fn cpu_time(&self) -> Result<Duration> {
        let request = Request::get("/metrics").header("host", "localhost");
        let request = request.body(Bytes::new())?;
        let mut connection = client::http1(&self.admin).await?;
        let reply = client::exchange(&mut connection, request, MAX_METRICS);
        let reply = timeout(METRICS_TIMEOUT, reply).await;
        let reply = reply.context("the service did not serve its metrics")??;
        let metrics = String::from_utf8_lossy(&reply.body);
        let mut lines = metrics.lines();
        let value = lines.find_map(|line| line.strip_prefix("process_cpu_seconds_total "));
        let seconds = value.context("the service's metrics have no CPU time")?;
        Ok(Duration::try_from_secs_f64(seconds.parse()?)?)
    }

    /// Gives the service's shutdown hooks time to run.
    pub(super) async fn stop(mut self) {
        if kill_process(self.pid, Signal::TERM).is_ok() {
            let _ = timeout(STOP_TIMEOUT, self.child.wait()).await;
        }
    }
}
