//! Which settings are worth measuring on this host. The planner has the last word on each.

use std::fmt;

use bosun_config::{Environment, Model, Pin, Problem, Settings};
use bosun_engine::os;
use bosun_engine::plan::{Backend, Plan};

use super::cpus::Division;

/// Keeps a process under test on loopback, out of a running service's way, and quick to stop.
const FIXED: [(&str, &str); 11] = [
    ("BOSUN_LISTEN", "127.0.0.1:0"),
    ("BOSUN_ADMIN_LISTEN", "127.0.0.1:0"),
    ("BOSUN_DEBUG_LISTEN", "off"),
    ("BOSUN_DRAIN_DELAY", "0s"),
    ("BOSUN_DRAIN_TIMEOUT", "1s"),
    ("BOSUN_LOG_FORMAT", "json"),
    ("BOSUN_BOSS_THREADS", "auto"),
    ("BOSUN_TLS_CERT", ""),
    ("BOSUN_TLS_KEY", ""),
    ("BOSUN_TLS_CLIENT_CA", ""),
    ("BOSUN_TLS_CLIENT_AUTH", ""),
];

/// One way to run the service.
#[derive(Debug)]
pub(super) struct Candidate {
    pub(super) plan: Plan,
    /// `None` leaves it to the budget.
    pub(super) workers: Option<usize>,
    /// What its process gets on top of this one's environment.
    pub(super) variables: Vec<(&'static str, String)>,
}

impl Candidate {
    pub(super) fn is_default(&self) -> bool {
        (self.plan.model, self.plan.backend, self.workers)
            == (Model::BossWorker, Backend::Epoll, None)
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan { model, backend, .. } = &self.plan;
        f.pad(&match self.workers {
            None => format!("{model}, {backend}"),
            Some(1) => format!("{model}, {backend}, 1 worker"),
            Some(count) => format!("{model}, {backend}, {count} workers"),
        })
    }
}

/// Everything that will be measured.
pub(crate) struct Candidates {
    /// The default first.
    pub(super) candidates: Vec<Candidate>,
    /// What was left out, and why.
    pub(super) notes: Vec<String>,
    pub(super) cpus: Division,
}

impl Candidates {
    /// `plan_for` loads the service's settings from an environment and plans for this host.
    pub(crate) fn new(
        options: &super::Options,
        environment: &Environment,
        plan_for: impl Fn(&Environment) -> Result<(Settings, Plan), Vec<Problem>>,
    ) -> Result<Self, Vec<Problem>> {
        let candidate = |sizing: &[(&'static str, String)],
                         model: Model,
                         backend: Backend,
                         workers: Option<usize>| {
            let mut variables = Vec::from(FIXED.map(|(name, value)| (name, value.to_owned())));
            variables.extend_from_slice(sizing);
            variables.extend([
                ("BOSUN_MODEL", model.to_string()),
                ("BOSUN_IO", backend.to_string()),
                (
                    "BOSUN_WORKER_THREADS",
                    workers.map_or("auto".into(), |count| count.to_string()),
                ),
            ]);
            let (settings, plan) = plan_for(&environment.with(&variables))?;
            if let Pin::Cpus(_) = settings.pin {
                // The list may name the load's CPUs.
                variables.push(("BOSUN_PIN", "on".into()));
            }
            if settings.tls.is_some() {
                let advice =
                    "tune measures without TLS; give it a settings file without the tls_ keys";
                return Err(vec![settings.problem("BOSUN_TLS_CERT", advice)]);
            }
            if plan.max_connections < options.connections {
                let advice = format!(
                    "{model} takes {} connections here; ask for no more",
                    plan.max_connections
                );
                return Err(vec![Problem::new(
                    "--connections",
                    &options.connections.to_string(),
                    advice,
                )]);
            }
            variables.extend([
                // The `ready` line has the port.
                (
                    "BOSUN_LOG_FILTER",
                    format!("{},bosun::app=info", settings.log_filter),
                ),
                ("BOSUN_ALLOW", "127.0.0.0/8".into()),
                ("BOSUN_DENY", "0.0.0.0/32".into()),
            ]);
            Ok(Candidate {
                plan,
                workers,
                variables,
            })
        };

        let default = |sizing: &[_]| candidate(sizing, Model::BossWorker, Backend::Epoll, None);
        let limit = |cpus: usize| ("BOSUN_CPU_LIMIT", cpus.to_string());
        let alone = default(&[])?.plan;
        // The load counts against a cgroup's quota too, and only that can now lower the budget.
        let unlimited = default(&[limit(alone.cpus.len()), ("BOSUN_PIN", "off".into())])?;
        let usable = &alone.cpus[..unlimited.plan.workers.threads()];
        let cpus = Division::new(usable, alone.budget.ceil() as usize, os::IS_LINUX);
        let sizing = Vec::from_iter(cpus.is_short().then(|| limit(cpus.service.len())));

        let (budget, is_fair) = (alone.workers.threads(), cpus.is_fair());
        let mut all = Self {
            candidates: vec![default(&sizing)?],
            notes: Vec::new(),
            cpus,
        };
        let io_uring = cfg!(feature = "io-uring").then_some(Backend::IoUring);
        for backend in [Backend::Epoll].into_iter().chain(io_uring) {
            for (model, workers) in sensible(backend, budget, is_fair) {
                if all.candidates.iter().any(|known| {
                    (known.plan.model, known.plan.backend, known.workers)
                        == (model, backend, workers)
                }) {
                    continue;
                }
                match candidate(&sizing, model, backend, workers) {
                    Ok(candidate) => all.candidates.push(candidate),
                    Err(problems) => all.notes.extend(
                        problems
                            .iter()
                            .map(|problem| format!("Left out: {problem}")),
                    ),
                }
            }
        }
        all.notes.sort();
        all.notes.dedup();
        Ok(all)
    }
}

/// Each model that can use `backend`, with the whole budget, half of it, and one worker. Unless
/// the service has its budget to itself, none has fewer than the whole.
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
        // With one reactor it is `pooled`.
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
