//! Finds the threads that may have inherited a pinned thread's CPU.

use std::fs;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::os::types::Tid;

/// The thread's CPU, if it may run on only one. The thread may belong to any process.
pub(crate) fn pinned_cpu(tid: Tid) -> Option<usize> {
    let mask = sched_getaffinity(Pid::from_raw(tid)).ok()?;
    (0..CpuSet::MAX_CPU)
        .find(|cpu| mask.is_set(*cpu))
        .filter(|_| mask.count() == 1)
}

/// Every thread of this process, of its child processes, and of theirs.
///
/// A kernel that was built without `CONFIG_PROC_CHILDREN` lists no child processes.
pub(crate) fn with_descendants() -> Vec<Tid> {
    let (mut threads, mut processes) = (Vec::new(), vec!["self".to_owned()]);
    while let Some(process) = processes.pop() {
        // A process or a thread may end at any point of the walk.
        let tasks = fs::read_dir(format!("/proc/{process}/task"));
        for task in tasks.into_iter().flatten().flatten() {
            threads.extend(task.file_name().to_string_lossy().parse::<Tid>());
            let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
            processes.extend(children.split_whitespace().map(str::to_owned));
        }
    }
    threads
}
