//! Divides the CPUs between the service and its load. Sharing them would favour fewer threads.

use std::{fmt, io};

#[derive(Debug, PartialEq)]
pub(super) struct Division {
    pub(super) service: Vec<usize>,
    pub(super) load: Vec<usize>,
    /// The CPUs that the service would use if it were alone.
    budget: usize,
    /// Whether the service and the load can be kept off each other's CPUs.
    is_apart: bool,
}

impl Division {
    /// The load gets what the budget leaves of `cpus`, or half if it leaves nothing.
    pub(super) fn new(cpus: &[usize], budget: usize, can_confine: bool) -> Self {
        let share = match budget < cpus.len() {
            true => budget,
            false => cpus.len().div_ceil(2),
        };
        let (service, rest) = cpus.split_at(share);
        Self {
            service: service.into(),
            load: if rest.is_empty() { service } else { rest }.into(),
            budget,
            is_apart: can_confine && !rest.is_empty(),
        }
    }

    pub(super) fn is_short(&self) -> bool {
        self.service.len() < self.budget
    }

    /// Whether the service has all its budget to itself, so that thread counts can be compared.
    pub(super) fn is_fair(&self) -> bool {
        self.is_apart && !self.is_short()
    }

    /// Calls `start_load` on the load's CPUs, and leaves this thread on the service's. Threads and
    /// processes inherit the CPUs of the thread that starts them.
    pub(super) fn apply<T>(&self, start_load: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let move_to = |cpus| match self.is_apart {
            true => confine_this_thread(cpus),
            false => Ok(()),
        };
        move_to(&self.load)?;
        let load = start_load()?;
        move_to(&self.service)?;
        Ok(load)
    }
}

#[cfg(target_os = "linux")]
fn confine_this_thread(cpus: &[usize]) -> io::Result<()> {
    let mut set = rustix::thread::CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    Ok(rustix::thread::sched_setaffinity(None, &set)?)
}

#[cfg(not(target_os = "linux"))]
fn confine_this_thread(_: &[usize]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

impl fmt::Display for Division {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (service, load, budget) = (self.service.len(), self.load.len(), self.budget);
        match (self.is_apart, self.is_short()) {
            (true, false) => write!(f, "CPUs: {service} for the service, and {load} for the load."),
            (true, true) => write!(
                f,
                "CPUs: {service} for the service, and {load} for the load. Its budget of {budget} leaves none to spare, so \
                 this compares models and gives no thread count. For one, set BOSUN_CPU_LIMIT to the pod's CPUs, on a \
                 machine with more."
            ),
            (false, _) => f.write_str(
                "The load shares the service's CPUs, so this compares models and gives no thread count. For one, set \
                 BOSUN_CPU_LIMIT to the pod's CPUs, on a Linux machine with more.",
            ),
        }
    }
}

#[cfg(test)]
mod tests;
