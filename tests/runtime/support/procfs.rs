//! What the kernel says of a service's process.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::{
    param::clock_ticks_per_second,
    process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
    thread::{CpuSet, sched_getaffinity},
};
use socket2::{Protocol, Socket};

use super::{
    process::Lab,
    wait::{eventually, ms},
};

// Fields of `stat`, numbered as in proc_pid_stat(5).
const STATE: usize = 3;
const USER_TIME: usize = 14;
const SYSTEM_TIME: usize = 15;
const NICE: usize = 19;

#[derive(Debug)]
pub(crate) struct Thread {
    pub(crate) id: Pid,
    pub(crate) name: String,
    pub(crate) cpus: Vec<usize>,
    pub(crate) nice: i32,
    stopped: bool,
}

impl Lab {
    pub(crate) fn threads(&self) -> Vec<Thread> {
        let thread = |task: PathBuf| {
            let id = Pid::from_raw(task.file_name()?.to_str()?.parse().ok()?);
            let name = fs::read_to_string(task.join("comm")).ok()?;
            Some(Thread {
                id: id?,
                name: name.trim_end().to_owned(),
                cpus: cpus(id)?,
                nice: stat(&task, NICE)?.parse().ok()?,
                stopped: stat(&task, STATE)? == "T",
            })
        };
        self.list("task").filter_map(thread).collect()
    }

    /// The threads named `group-N`.
    pub(crate) fn group(&self, group: &str) -> Vec<Thread> {
        let mut threads = self.threads();
        threads.retain(|thread| thread.name.starts_with(&format!("{group}-")));
        threads
    }

    /// Stops every thread, until SIGCONT.
    pub(crate) async fn pause(&self) {
        self.signal(super::Signal::STOP);
        eventually(async || self.threads().iter().all(|thread| thread.stopped)).await;
    }

    pub(crate) fn descriptors(&self) -> usize {
        self.list("fd").count()
    }

    /// The number that the next descriptor will get.
    pub(crate) fn first_free_descriptor(&self) -> u64 {
        let is_free = |number: &u64| !self.folder().join(format!("fd/{number}")).is_symlink();
        (0..u64::MAX).find(is_free).unwrap()
    }

    /// Copies of the process's descriptors, for reading their socket options.
    pub(crate) fn sockets(&self) -> Vec<Socket> {
        let process = pidfd_open(self.pid(), PidfdFlags::empty()).unwrap();
        let copy = |link: PathBuf| {
            let number = link.file_name()?.to_str()?.parse().ok()?;
            pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).ok()
        };
        self.list("fd").filter_map(copy).map(Socket::from).collect()
    }

    /// How many TCP sockets it holds that are not listeners.
    pub(crate) fn connections(&self) -> usize {
        let is_connection = |socket: &Socket| {
            socket.protocol().is_ok_and(|p| p == Some(Protocol::TCP))
                && socket.is_listener().is_ok_and(|listens| !listens)
        };
        self.sockets().into_iter().filter(is_connection).count()
    }

    /// The most memory that the process has held.
    pub(crate) fn peak_resident_mib(&self) -> u64 {
        self.mib("VmHWM:")
    }

    pub(crate) fn resident_mib(&self) -> u64 {
        self.mib("VmRSS:")
    }

    fn mib(&self, field: &str) -> u64 {
        let status = fs::read_to_string(self.folder().join("status")).unwrap();
        let (_, rest) = status.split_once(field).unwrap();
        let kib: u64 = rest.split_whitespace().next().unwrap().parse().unwrap();
        kib / 1024
    }

    pub(crate) fn cpu_time(&self) -> Duration {
        let ticks = self.figure(USER_TIME) + self.figure(SYSTEM_TIME);
        ms(ticks * 1000 / clock_ticks_per_second())
    }

    fn folder(&self) -> PathBuf {
        format!("/proc/{}", self.pid().as_raw_nonzero()).into()
    }

    fn list(&self, folder: &str) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(self.folder().join(folder)).unwrap();
        entries.flatten().map(|entry| entry.path())
    }

    fn figure(&self, field: usize) -> u64 {
        stat(&self.folder(), field).unwrap().parse().unwrap()
    }
}

/// The CPUs that this test may use, which a service that it starts inherits.
pub(crate) fn own_cpus() -> Vec<usize> {
    cpus(None).unwrap()
}

fn cpus(thread: Option<Pid>) -> Option<Vec<usize>> {
    let mask = sched_getaffinity(thread).ok()?;
    let allowed = (0..CpuSet::MAX_CPU).filter(|cpu| mask.is_set(*cpu));
    Some(allowed.collect())
}

fn stat(folder: &Path, field: usize) -> Option<String> {
    let text = fs::read_to_string(folder.join("stat")).ok()?;
    let (_, after_name) = text.rsplit_once(") ")?;
    after_name.split(' ').nth(field - STATE).map(str::to_owned)
}
