//! Threads' affinity, priority and scheduler state.

use std::time::Duration;
use std::{fs, io};

use rustix::process::{Pid, getpriority_process, setpriority_process};
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

use crate::os::types::{CpuDemand, Schedule, Tid};

pub fn current() -> Tid {
    gettid().as_raw_nonzero().get()
}

/// Every thread of this process.
pub fn all() -> io::Result<Vec<Tid>> {
    let tasks = fs::read_dir("/proc/self/task")?.flatten();
    Ok(tasks
        .filter_map(|task| task.file_name().to_str()?.parse().ok())
        .collect())
}

/// The first 15 bytes of the thread's name.
pub fn name(tid: Tid) -> Option<String> {
    let name = fs::read(format!("/proc/self/task/{tid}/comm")).ok()?;
    Some(String::from_utf8_lossy(&name).trim_end().to_owned())
}

pub fn cpu_demand(tid: Tid) -> Option<CpuDemand> {
    let stat = fs::read_to_string(format!("/proc/self/task/{tid}/schedstat")).ok()?;
    let mut fields = stat.split(' ');
    let mut next = || fields.next()?.parse().ok().map(Duration::from_nanos);
    let (running, waiting) = (next()?, next()?);
    Some(CpuDemand { running, waiting })
}

/// The total time in which these CPUs have had no thread of any process to run.
pub fn idle_time(cpus: &[usize]) -> Option<Duration> {
    parse_idle(&fs::read_to_string("/proc/stat").ok()?, cpus)
}

/// `None` unless all of the CPUs are listed. A sandbox may number the CPUs in its own way.
fn parse_idle(stat: &str, cpus: &[usize]) -> Option<Duration> {
    let idle = |line: &str| {
        let mut fields = line.strip_prefix("cpu")?.split(' ');
        cpus.binary_search(&fields.next()?.parse().ok()?).ok()?;
        let idle_and_iowait = fields.skip(3).take(2);
        idle_and_iowait
            .map(|n| n.parse::<u64>().ok())
            .sum::<Option<u64>>()
    };
    let each = Vec::from_iter(stat.lines().filter_map(idle));
    (each.len() == cpus.len()).then(|| from_ticks(each.iter().sum()))
}

fn from_ticks(ticks: u64) -> Duration {
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

/// `None` if the machine has more CPUs than a `CpuSet` holds.
pub(in crate::os) fn affinity() -> Option<Vec<usize>> {
    let mask = sched_getaffinity(None).ok()?;
    Some(Vec::from_iter(
        (0..CpuSet::MAX_CPU).filter(|cpu| mask.is_set(*cpu)),
    ))
}

pub fn set_cpus(tid: Tid, cpus: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    Ok(sched_setaffinity(Pid::from_raw(tid), &set)?)
}

/// Lowers this thread's priority by `nice` steps. Without privileges, that cannot be undone.
pub fn be_nicer(nice: i32) -> io::Result<()> {
    let thread = Some(gettid());
    Ok(setpriority_process(
        thread,
        getpriority_process(thread)? + nice,
    )?)
}

/// Stops this thread from preempting another when it wakes on a busy CPU. Its share of CPU time
/// stays the same.
#[allow(unsafe_code)]
pub(crate) fn defer_wakeups() {
    // SAFETY: all zeroes is a valid `sched_param`, which the call only reads. Where a sandbox
    // refuses the policy, the thread keeps the one that it has.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed()) };
}

pub(crate) fn schedule(tid: Tid) -> Option<Schedule> {
    parse_stat(&fs::read_to_string(format!("/proc/self/task/{tid}/stat")).ok()?)
}

fn parse_stat(stat: &str) -> Option<Schedule> {
    // The thread's name comes first, and may hold spaces and brackets.
    let mut fields = stat.rsplit_once(')')?.1.split_ascii_whitespace();
    let runnable = fields.next()? == "R";
    let user: u64 = fields.nth(10)?.parse().ok()?;
    let system: u64 = fields.next()?.parse().ok()?;
    Some(Schedule {
        runnable,
        cpu: from_ticks(user + system),
    })
}

#[cfg(test)]
mod tests;
