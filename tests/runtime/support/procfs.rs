//! What the kernel says of a service's process.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::{param::clock_ticks_per_second, process::Pid};
use socket2::Socket;
use xtask::needs::Need;

use super::{process::Lab, wait::ms};

// Fields of `stat`, numbered as in proc_pid_stat(5).
const AFTER_NAME: usize = 3;
const USER_TIME: usize = 14;
const SYSTEM_TIME: usize = 15;
const NICE: usize = 19;
const POLICY: usize = 41;

#[derive(Debug)]
pub(crate) struct Thread {
    pub(crate) id: Pid,
    pub(crate) name: String,
    pub(crate) cpus: Vec<usize>,
    pub(crate) nice: i32,
    /// Has `SCHED_BATCH`.
    pub(crate) is_batch: bool,
}

impl Thread {
    pub(crate) fn confine_to(&self, cpu: usize) {
        #[cfg(target_os = "linux")]
        {
            let mut mask = rustix::thread::CpuSet::new();
            mask.set(cpu);
            rustix::thread::sched_setaffinity(Some(self.id), &mask).unwrap();
        }
        assert_eq!(
            cpus(format!("/proc/{}", self.id.as_raw_pid()).as_ref()),
            Some(vec![cpu])
        );
    }
}

impl Lab {
    pub(crate) fn threads(&self) -> Vec<Thread> {
        let thread = |task: PathBuf| {
            let id = Pid::from_raw(task.file_name()?.to_str()?.parse().ok()?);
            let name = fs::read_to_string(task.join("comm")).ok()?;
            Some(Thread {
                id: id?,
                name: name.trim_end().to_owned(),
                cpus: cpus(&task)?,
                nice: stat(&task, NICE)?.parse().ok()?,
                is_batch: stat(&task, POLICY)? == "3",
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

    pub(crate) fn descriptors(&self) -> usize {
        self.list("fd").count()
    }

    /// The number that the next descriptor will get.
    pub(crate) fn first_free_descriptor(&self) -> u64 {
        let is_free = |number: &u64| !self.folder().join(format!("fd/{number}")).is_symlink();
        (0..u64::MAX).find(is_free).unwrap()
    }

    /// Copies of the process's listening sockets.
    pub(crate) fn listeners(&self) -> Vec<Socket> {
        self.tcp_sockets(true)
    }

    /// Copies of its other TCP sockets.
    pub(crate) fn connections(&self) -> Vec<Socket> {
        self.tcp_sockets(false)
    }

    #[cfg(target_os = "linux")]
    fn tcp_sockets(&self, listening: bool) -> Vec<Socket> {
        use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

        Need::PidfdGetfd.claim();
        let process = pidfd_open(self.pid(), PidfdFlags::empty()).unwrap();
        let copy = |link: PathBuf| {
            let number = link.file_name()?.to_str()?.parse().ok()?;
            let copy = pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).ok()?;
            let socket = Socket::from(copy);
            let is_tcp = socket.protocol().ok()? == Some(socket2::Protocol::TCP);
            (is_tcp && socket.is_listener().ok()? == listening).then_some(socket)
        };
        self.list("fd").filter_map(copy).collect()
    }

    #[cfg(not(target_os = "linux"))]
    fn tcp_sockets(&self, _: bool) -> Vec<Socket> {
        panic!("this test needs Linux; `cargo xtask test` leaves it out")
    }

    /// The most memory that the process has held.
    pub(crate) fn peak_resident_mib(&self) -> u64 {
        self.mib("VmHWM:")
    }

    pub(crate) fn resident_mib(&self) -> u64 {
        self.mib("VmRSS:")
    }

    /// The part of that which is mapped files.
    pub(crate) fn resident_files_mib(&self) -> u64 {
        self.mib("RssFile:")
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
        Need::LinuxHost.claim();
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
    Need::LinuxHost.claim();
    cpus(Path::new("/proc/thread-self")).unwrap()
}

fn cpus(task: &Path) -> Option<Vec<usize>> {
    let status = fs::read_to_string(task.join("status")).ok()?;
    let (_, rest) = status.split_once("Cpus_allowed_list:")?;
    let ranges = rest.split_whitespace().next()?.split(',').map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse::<usize>().unwrap()..=last.parse().unwrap()
    });
    Some(ranges.flatten().collect())
}

fn stat(folder: &Path, field: usize) -> Option<String> {
    let text = fs::read_to_string(folder.join("stat")).ok()?;
    let (_, after_name) = text.rsplit_once(") ")?;
    after_name
        .split(' ')
        .nth(field - AFTER_NAME)
        .map(str::to_owned)
}
