//! What the planner needs to know about the machine, gathered once at start.

use bosun_config::Environment;

use super::cgroup::{MemoryGroup, Quota, Throttling};
use crate::os;

#[derive(Clone, Debug)]
pub struct Host {
    pub(crate) is_linux: bool,
    /// The affinity mask, in rising order; never empty.
    pub cpus: Vec<usize>,
    pub quota: Option<Quota>,
    pub(crate) memory_group: Option<MemoryGroup>,
    pub(crate) physical_memory: usize,
    pub(crate) kubernetes: bool,
    /// The soft limit on open files.
    pub(crate) file_limit: u64,
    /// Whether io_uring can be used, or why not.
    pub(crate) io_uring: Result<(), String>,
}

impl Host {
    /// Call this on a thread that is not pinned, after the file limit has been raised.
    pub fn detect(env: &Environment, io_uring: Result<(), String>) -> Self {
        let cgroups = os::process::cgroup_root();
        Self {
            is_linux: os::IS_LINUX,
            cpus: os::machine::cpus(),
            quota: cgroups.and_then(Quota::find),
            memory_group: cgroups.and_then(MemoryGroup::find),
            physical_memory: os::machine::physical_memory(),
            kubernetes: env
                .get("KUBERNETES_SERVICE_HOST")
                .is_some_and(|host| !host.is_empty()),
            file_limit: os::files::limit().unwrap_or(u64::MAX),
            io_uring,
        }
    }

    /// Reads the limiting cgroup's counters now. There are none without a quota.
    pub fn throttling(&self) -> Option<Throttling> {
        self.quota.as_ref()?.throttling()
    }
}
