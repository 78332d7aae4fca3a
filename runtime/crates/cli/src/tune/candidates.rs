//! Which settings are worth measuring on this host. The service's planner has the last word.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, ensure};

use super::cpus::Division;
use super::plan::{Backend, Config, Model, Plan, Variables};
use crate::program::Program;
use crate::usage::UsageError;

/// Keeps a process under test on loopback, out of a running service's way, and quick to stop.
const FIXED: [(&str, &str); 13] = [
    ("BOSUN_LISTEN", "127.0.0.1:0"),
    ("BOSUN_ADMIN_LISTEN", "127.0.0.1:0"),
    ("BOSUN_DEBUG_LISTEN", "off"),
    ("BOSUN_DRAIN_DELAY", "0s"),
    ("BOSUN_DRAIN_TIMEOUT", "1s"),
    ("BOSUN_LOG_FORMAT", "json"),
    ("BOSUN_BOSS_THREADS", "auto"),
    ("BOSUN_ALLOW", "127.0.0.0/8"),
    ("BOSUN_DENY", "0.0.0.0/32"),
    ("BOSUN_TLS_CERT", ""),
    ("BOSUN_TLS_KEY", ""),
    ("BOSUN_TLS_CLIENT_CA", ""),
    ("BOSUN_TLS_CLIENT_AUTH", ""),
];

/// One way to run the service.
#[derive(Debug)]
pub(super) struct Candidate {
    pub(super) model: Model,
    pub(super) backend: Backend,
    /// `None` leaves the count to the CPU budget.
    pub(super) workers: Option<usize>,
    pub(super) plan: Plan,
    pub(super) variables: Variables,
}

/// What candidates differ in: the model, the I/O back end and the worker count.
type Setting = (Model, Backend, Option<usize>);

const DEFAULT: Setting = (Model::BossWorker, Backend::Epoll, None);

impl Candidate {
    /// Fails with a [`UsageError`] if the service cannot be measured with this setting.
    fn new(
        program: &Program,
        base: &Variables,
        setting: Setting,
        connections: usize,
    ) -> Result<Self> {
        let (model, backend, workers) = setting;
        let variables = with_setting(base, setting);
        let plan = Plan::of(program, &variables)?;
        ensure!(
            !plan.listeners.first().is_some_and(|http| http.tls),
            UsageError(
                "tune measures without TLS; give it a settings file without the tls_ keys".into()
            )
        );
        let most = plan.max_connections;
        ensure!(
            connections <= most,
            UsageError(format!(
                "--connections={connections}: {model} takes {most} connections here; ask for no more"
            ))
        );
        Ok(Self {
            model,
            backend,
            workers,
            plan,
            variables,
        })
    }

    pub(super) fn is_default(&self) -> bool {
        (self.model, self.backend, self.workers) == DEFAULT
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, backend, .. } = self;
        f.pad(&match self.workers {
            None => format!("{model}, {backend}"),
            Some(1) => format!("{model}, {backend}, 1 worker"),
            Some(count) => format!("{model}, {backend}, {count} workers"),
        })
    }
}

/// Everything that will be measured.
pub(super) struct Candidates {
    /// The default first.
    pub(super) candidates: Vec<Candidate>,
    /// What was left out, and why.
    pub(super) notes: BTreeSet<String>,
    pub(super) cpus: Division,
}

impl Candidates {
    pub(super) fn new(program: &Program, connections: usize) -> Result<Self> {
        let mut base = base_variables(program)?;
        let limit = |cpus: usize| ("BOSUN_CPU_LIMIT", cpus.to_string());
        let mut variables = with_setting(&base, DEFAULT);
        let alone = Plan::of(program, &variables)?;
        // The load counts against a cgroup's quota too. With the limit raised to the whole mask,
        // only that quota can lower the worker count.
        variables.extend([limit(alone.cpus.len()), ("BOSUN_PIN", "off".into())]);
        let usable = &alone.cpus[..Plan::of(program, &variables)?.workers.threads()];
        let cpus = Division::new(
            usable,
            alone.budget.ceil() as usize,
            cfg!(target_os = "linux"),
        );
        base.extend(cpus.is_short().then(|| limit(cpus.service.len())));

        let mut candidates = vec![Candidate::new(program, &base, DEFAULT, connections)?];
        let mut notes = BTreeSet::new();
        for backend in [Backend::Epoll, Backend::IoUring] {
            for (model, workers) in sensible(backend, alone.workers.threads(), cpus.is_fair()) {
                let setting = (model, backend, workers);
                if setting == DEFAULT {
                    continue;
                }
                match Candidate::new(program, &base, setting, connections) {
                    Ok(candidate) => candidates.push(candidate),
                    Err(error) => {
                        let UsageError(problems) = error.downcast()?;
                        notes.extend(problems.lines().map(|line| format!("Left out: {line}")));
                    }
                }
            }
        }
        Ok(Self {
            candidates,
            notes,
            cpus,
        })
    }
}

/// The variables that all candidates share.
fn base_variables(program: &Program) -> Result<Variables> {
    let mut base = Vec::from(FIXED.map(|(name, value)| (name, value.to_owned())));
    let config = Config::of(program, &with_setting(&base, DEFAULT))?;
    // The `ready` line has the port, so the filter must let that line through.
    let filter = format!("{},bosun::app=info", config.value("BOSUN_LOG_FILTER")?);
    base.push(("BOSUN_LOG_FILTER", filter));
    // A list of CPUs may name those of the load.
    if config
        .value("BOSUN_PIN")?
        .contains(|c: char| c.is_ascii_digit())
    {
        base.push(("BOSUN_PIN", "on".into()));
    }
    Ok(base)
}

fn with_setting(base: &Variables, (model, backend, workers): Setting) -> Variables {
    let workers = workers.map_or("auto".into(), |count| count.to_string());
    let mut variables = base.clone();
    variables.extend([
        ("BOSUN_MODEL", model.to_string()),
        ("BOSUN_IO", backend.to_string()),
        ("BOSUN_WORKER_THREADS", workers),
    ]);
    variables
}

/// Each model that can use `backend`, with the whole budget, half of it, and one worker. Unless
/// the service has its budget to itself, no candidate has fewer workers than the budget.
fn sensible(backend: Backend, budget: usize, is_fair: bool) -> Vec<(Model, Option<usize>)> {
    let mut counts = vec![None];
    counts.extend(
        [budget / 2, 1]
            .into_iter()
            .filter(|count| is_fair && (1..budget).contains(count))
            .map(Some),
    );
    counts.dedup();
    let counts_for = |model| match (model, backend) {
        (Model::ThreadPerConnection | Model::WorkStealing, Backend::IoUring) => Vec::new(),
        (Model::Single | Model::Pooled, _) if !is_fair && budget > 1 => Vec::new(),
        (Model::Single | Model::Pooled | Model::ThreadPerConnection, _) => vec![None],
        // With one reactor, `reuseport` is `pooled`.
        (Model::Reuseport, _) => counts
            .iter()
            .copied()
            .filter(|count| count.unwrap_or(budget) > 1)
            .collect(),
        (Model::BossWorker | Model::WorkStealing, _) => counts.clone(),
    };
    Model::ALL
        .into_iter()
        .flat_map(|model| {
            counts_for(model)
                .into_iter()
                .map(move |count| (model, count))
        })
        .collect()
}

#[cfg(test)]
mod tests;
