//! Asks the service what it would do with some settings, through its `plan` and `config` commands.

use std::fmt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::program::Program;
use crate::usage::UsageError;

/// Environment variables that a process of the service gets on top of the tool's own.
pub(super) type Variables = Vec<(&'static str, String)>;

/// A value of `BOSUN_MODEL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Model {
    BossWorker,
    Single,
    Pooled,
    Reuseport,
    ThreadPerConnection,
    WorkStealing,
}

impl Model {
    pub(super) const ALL: [Self; 6] = [
        Self::BossWorker,
        Self::Single,
        Self::Pooled,
        Self::Reuseport,
        Self::ThreadPerConnection,
        Self::WorkStealing,
    ];
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::BossWorker => "boss-worker",
            Self::Single => "single",
            Self::Pooled => "pooled",
            Self::Reuseport => "reuseport",
            Self::ThreadPerConnection => "thread-per-connection",
            Self::WorkStealing => "work-stealing",
        })
    }
}

/// A value of `BOSUN_IO`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backend {
    Epoll,
    IoUring,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Epoll => "epoll",
            Self::IoUring => "io-uring",
        })
    }
}

/// The part of `plan --json` that `tune` reads.
#[derive(Debug, Deserialize)]
pub(super) struct Plan {
    /// The affinity mask.
    pub(super) cpus: Vec<usize>,
    /// In CPUs.
    pub(super) budget: f64,
    pub(super) workers: Workers,
    /// The HTTP listener is first.
    pub(super) listeners: Vec<Listener>,
    /// The business pool is first.
    pub(super) pools: Vec<Pool>,
    pub(super) max_connections: usize,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub(super) enum Workers {
    Reactors { cpus: Vec<Option<usize>> },
    Shared { threads: usize },
}

#[derive(Debug, Deserialize)]
pub(super) struct Listener {
    pub(super) tls: bool,
}

#[derive(Debug, Deserialize)]
pub(super) struct Pool {
    pub(super) threads: usize,
}

impl Workers {
    pub(super) fn threads(&self) -> usize {
        match self {
            Self::Reactors { cpus } => cpus.len(),
            Self::Shared { threads } => *threads,
        }
    }
}

impl Plan {
    /// Fails with a [`UsageError`] if the service refuses the settings.
    pub(super) fn of(program: &Program, variables: &Variables) -> Result<Self> {
        let json = ask(program, &["plan", "--json"], variables)?;
        serde_json::from_str(&json).context("cannot read the plan; is this a Bosun service?")
    }
}

/// The table that `config` prints.
pub(super) struct Config(String);

impl Config {
    /// Fails with a [`UsageError`] if a setting is bad or missing, the service's own included.
    pub(super) fn of(program: &Program, variables: &Variables) -> Result<Self> {
        ask(program, &["config"], variables).map(Self)
    }

    /// The value in force, whether it came from a variable, a file or a default.
    pub(super) fn value(&self, variable: &str) -> Result<&str> {
        let value = self.0.lines().find_map(|line| {
            // At least two spaces separate the columns.
            let mut cells = line.split("  ").filter(|cell| !cell.is_empty());
            (cells.next()? == variable).then_some(cells.next()?.trim())
        });
        value.with_context(|| format!("`config` shows no {variable}; is this a Bosun service?"))
    }
}

fn ask(program: &Program, arguments: &[&str], variables: &Variables) -> Result<String> {
    let path = program.path.display();
    let output = Command::new(&program.path)
        .args(arguments)
        .envs(variables.iter().cloned())
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {path}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    let problems = errors
        .lines()
        .map(|line| line.trim_start_matches("error: "));
    let problems = Vec::from_iter(problems).join("\n");
    match output.status.code() {
        Some(0) => Ok(String::from_utf8(output.stdout)?),
        Some(2) => bail!(UsageError(problems)),
        _ => bail!(
            "`{path} {}` ended with {}\n{problems}",
            arguments[0],
            output.status
        ),
    }
}
