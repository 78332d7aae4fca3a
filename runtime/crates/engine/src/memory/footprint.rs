//! What the process and its cgroup really hold.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::usage::Usage;
use crate::os::clock::{AtomicMoment, Moment};
use crate::os::memory::Resident;
use crate::os::process;
use crate::plan::MemoryGroup;

/// Reading the cgroup's figures takes as long as serving 100 kB, so a reading is reused for this
/// long.
const FRESH: Duration = Duration::from_millis(10);

/// How many more bytes the process can take before it reaches `limit`, or before its cgroup, which
/// other processes may share, reaches the cgroup's limit. This reads several files.
pub fn spare(limit: usize) -> usize {
    let own = limit.saturating_sub(Resident::open().read().unwrap_or(0));
    let group = process::cgroup_root().and_then(MemoryGroup::find);
    let shared = group.and_then(|group| Some(group.limit.saturating_sub(group.unreclaimable()?)));
    own.min(shared.unwrap_or(usize::MAX))
}

/// Measures the process and its cgroup. `Footprint::default()` measures nothing.
pub(crate) struct Footprint {
    resident: Option<Resident>,
    group: Option<MemoryGroup>,
    /// What the cgroup counts beyond the process's own pages: above all, socket buffers.
    outside: AtomicUsize,
    read_at: AtomicMoment,
}

impl Default for Footprint {
    fn default() -> Self {
        Self {
            resident: None,
            group: None,
            outside: 0.into(),
            read_at: AtomicMoment::new(Moment::ZERO),
        }
    }
}

impl Footprint {
    /// `group` is the cgroup that sets the limit, if one does.
    pub(crate) fn of_this_process(group: Option<MemoryGroup>) -> Self {
        Self {
            resident: Some(Resident::open()),
            group,
            ..Self::default()
        }
    }

    pub(super) fn resident(&self) -> usize {
        self.resident.as_ref().and_then(Resident::read).unwrap_or(0)
    }

    /// The bytes that the pod holds beyond the charges in `usage`.
    pub(super) fn unexplained(&self, usage: &Usage) -> usize {
        let (resident, read_at, now) = (self.resident(), self.read_at.get(), Moment::now());
        if let Some(group) = &self.group
            && now.since(read_at) >= FRESH
            && self.read_at.replace(read_at, now)
            && let Some(held) = group.unreclaimable()
        {
            self.outside.store(held.saturating_sub(resident), Relaxed);
        }
        resident.saturating_sub(usage.overhead + usage.payload)
            + self.outside.load(Relaxed).saturating_sub(usage.socket)
    }
}
