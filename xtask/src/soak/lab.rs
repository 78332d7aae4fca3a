//! The `lab` process under measurement.

use std::{
    fs,
    io::{self, Write},
    net::{SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{
    root,
    step::{Background, Run, cargo, step},
};

/// Builds the program of the package with the same name.
pub(super) fn build(name: &str, profile: &str) -> Result<PathBuf> {
    build_in(root(), name, name, profile)
}

pub(super) fn build_in(
    workspace: &Path,
    package: &str,
    name: &str,
    profile: &str,
) -> Result<PathBuf> {
    let messages = step(&format!("Building {name}"), || {
        cargo()
            .args([
                "build",
                "--profile",
                profile,
                "--package",
                package,
                "--bin",
                name,
            ])
            .arg("--message-format=json-render-diagnostics")
            .current_dir(workspace)
            .read()
    })?;
    let executable = |message: Value| message["executable"].as_str().map(PathBuf::from);
    let found = json_lines(&messages).find_map(executable);
    found.context("cargo named no executable")
}

pub(super) struct Lab {
    process: Background,
    log: NamedTempFile,
    pub(super) addr: SocketAddr,
    admin: SocketAddr,
}

impl Lab {
    /// Starts on free loopback ports. `BOSUN_*` variables of the caller's, such as the model, apply.
    pub(super) fn start(program: &Path, vars: &[(&str, &str)]) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let mut process = Command::new(program)
            .env("BOSUN_LISTEN", "127.0.0.1:0")
            .env("BOSUN_ADMIN_LISTEN", "127.0.0.1:0")
            .env("BOSUN_DEBUG_LISTEN", "off")
            .env("BOSUN_LOG_FORMAT", "json")
            .env("BOSUN_LOG_FILTER", "info")
            .envs(vars.iter().copied())
            .stdout(log.reopen()?)
            .start()?;
        for _ in 0..600 {
            if let Some(ready) = logged(&log, "ready")? {
                let address = |field: &Value| field.as_str().unwrap_or_default().parse();
                let named = json_lines(&fs::read_to_string(&log)?)
                    .find_map(|line| line.get("address").cloned());
                let addr = address(named.as_ref().unwrap_or(&ready["listen"]))?;
                let admin = address(&ready["admin"])?;
                return Ok(Self {
                    process,
                    log,
                    addr,
                    admin,
                });
            }
            if process.0.try_wait()?.is_some() {
                break;
            }
            thread::sleep(Duration::from_millis(50));
        }
        bail!("lab did not start\n{}", fs::read_to_string(&log)?)
    }

    /// The same for `kv`, whose address is that of its Redis listener.
    pub(super) fn start_kv(program: &Path, vars: &[(&str, &str)]) -> Result<Self> {
        Self::start(
            program,
            &[vars, &[("BOSUN_LISTEN_REDIS", "127.0.0.1:0")]].concat(),
        )
    }

    pub(super) fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub(super) fn has_logged(&self, message: &str) -> Result<bool> {
        Ok(logged(&self.log, message)?.is_some())
    }

    /// The sum of a metric's series.
    pub(super) fn metric(&self, name: &str) -> Result<f64> {
        let mut admin = TcpStream::connect(self.admin)?;
        admin.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        let text = io::read_to_string(admin)?;
        let series = Vec::from_iter(text.lines().filter(|line| line.starts_with(name)));
        ensure!(!series.is_empty(), "there is no metric {name}");
        let values = series.iter().filter_map(|line| line.rsplit(' ').next());
        Ok(values.map(str::parse::<f64>).sum::<Result<_, _>>()?)
    }

    /// Stops it with SIGTERM, which must cut nothing.
    pub(super) fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM)?;
        let status = self.process.0.wait()?;
        ensure!(status.success(), "lab ended with {status}");
        let stopped = logged(&self.log, "stopped")?.context("lab did not log its stop")?;
        ensure!(stopped["cut_connections"] == 0, "lab cut work: {stopped}");
        Ok(())
    }

    /// How many entries a folder such as `fd` or `task` has.
    pub(super) fn count(&self, folder: &str) -> Result<u64> {
        Ok(fs::read_dir(self.proc(folder))?.count() as u64)
    }

    pub(super) fn resident_kib(&self) -> Result<u64> {
        self.status("VmRSS:")
    }

    pub(super) fn peak_kib(&self) -> Result<u64> {
        self.status("VmHWM:")
    }

    fn status(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(self.proc("status"))?;
        let (_, rest) = status.split_once(field).context("lab has ended")?;
        first_number(rest)
    }

    fn proc(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.process.0.id())
    }
}

fn first_number(text: &str) -> Result<u64> {
    Ok(text.split_whitespace().next().unwrap_or_default().parse()?)
}

fn logged(log: &NamedTempFile, message: &str) -> Result<Option<Value>> {
    let text = fs::read_to_string(log)?;
    Ok(json_lines(&text).find(|line| line["message"] == message))
}

fn json_lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().flat_map(serde_json::from_str)
}
