//! Named pools, as a service's code declares them.

use std::ops::RangeInclusive;

use super::problem::Problem;
use super::setting::in_variable;

pub(super) const THREADS: RangeInclusive<usize> = 1..=4096;
pub(super) const QUEUE: RangeInclusive<usize> = 1..=1_000_000;

/// A pool with threads and a queue of its own, so that one kind of job cannot starve the rest.
///
/// `BOSUN_POOL_<NAME>_THREADS` and `BOSUN_POOL_<NAME>_QUEUE` override what the code declares.
///
/// ```
/// let hashing = bosun::PoolSpec::cpu("hash").queue(64);
/// let files = bosun::PoolSpec::blocking("files").threads(16);
/// ```
#[derive(Clone, Debug)]
#[must_use = "a pool exists only once it is given to `Service::pool`"]
pub struct PoolSpec {
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub kind: PoolKind,
    #[doc(hidden)]
    pub threads: Option<usize>,
    #[doc(hidden)]
    pub queue: usize,
}

/// What a pool's jobs spend their time on, which decides its default size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolKind {
    Cpu,
    Blocking,
}

impl PoolSpec {
    /// A pool for jobs that compute. By default it has one thread for each CPU of the budget:
    /// more would only get the whole pod throttled.
    pub fn cpu(name: impl Into<String>) -> Self {
        Self::new(name.into(), PoolKind::Cpu)
    }

    /// A pool for jobs that wait. By default it has four threads for each CPU of the budget.
    pub fn blocking(name: impl Into<String>) -> Self {
        Self::new(name.into(), PoolKind::Blocking)
    }

    /// How many jobs may run at once.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// How many jobs may wait; 1024 by default.
    pub fn queue(mut self, jobs: usize) -> Self {
        self.queue = jobs;
        self
    }

    fn new(name: String, kind: PoolKind) -> Self {
        Self {
            name,
            kind,
            threads: None,
            queue: 1024,
        }
    }
}

/// Mistakes in the declarations themselves.
pub(super) fn problems(pools: &[PoolSpec]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, pool) in pools.iter().enumerate() {
        let mut refuse = |advice: &str| {
            problems.push(Problem::about(&format!("the pool {:?}", pool.name), advice));
        };
        let fits_a_variable = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if pool.name.is_empty() || !pool.name.chars().all(fits_a_variable) {
            refuse("its name becomes part of a variable's; use letters, digits, `-` and `_`");
        } else if pool.name.eq_ignore_ascii_case("business") {
            refuse("that is the built-in pool's name; use `app.business()`, or another name");
        } else if pools[..index]
            .iter()
            .any(|other| in_variable(&other.name) == in_variable(&pool.name))
        {
            refuse("is declared twice; give each pool its own name");
        }
        for (method, size, range) in [
            ("threads", pool.threads, THREADS),
            ("queue", Some(pool.queue), QUEUE),
        ] {
            if let Some(size) = size.filter(|size| !range.contains(size)) {
                let (least, most) = range.into_inner();
                refuse(&format!(
                    "`.{method}({size})` is out of range; use {least} to {most}"
                ));
            }
        }
    }
    problems
}
