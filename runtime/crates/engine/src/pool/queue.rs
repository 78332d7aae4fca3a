//! A pool's queue: which jobs are admitted, and which thread wakes.
//!
//! Invariant: no user code runs, and no job is dropped, while the lock is held.
//!
//! At most one thread is being woken at a time, and that thread wakes the next if jobs remain. A
//! reactor that submits a batch of jobs thus makes one system call for them all.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::job::{Job, Running};
use super::sync::{Condvar, Mutex, MutexGuard};
use crate::load_shed::Overload;
use crate::os::clock::Moment;
use crate::stats::{PoolStats, Refusal};

pub(super) struct Queue {
    pub(super) stats: Arc<PoolStats>,
    /// Incremented under the lock, and decremented without the lock.
    pub(super) running: AtomicUsize,
    state: Mutex<QueueState>,
    wake: Condvar,
}

struct Queued {
    job: Box<dyn Job>,
    since: Moment,
}

struct QueueState {
    jobs: VecDeque<Queued>,
    threads: usize,
    capacity: usize,
    /// Threads that have yet to exit since the pool shrank.
    surplus: usize,
    asleep: usize,
    waking: bool,
    stopped: bool,
    overload: Overload,
}

impl Queue {
    pub(super) fn new(stats: Arc<PoolStats>) -> Self {
        let state = QueueState {
            jobs: VecDeque::new(),
            threads: 0,
            capacity: 0,
            surplus: 0,
            asleep: 0,
            waking: false,
            stopped: false,
            overload: Overload::new(Moment::now()),
        };
        Self {
            stats,
            running: AtomicUsize::new(0),
            state: Mutex::new(state),
            wake: Condvar::new(),
        }
    }

    /// Queues the job, or answers it with a refusal.
    pub(super) fn push(&self, job: Box<dyn Job>) {
        let now = Moment::now();
        let mut state = self.state.lock();
        // While long jobs hold the threads, abandoned and expired jobs could fill the queue.
        while let Some(reason) = state.jobs.front().and_then(|first| first.job.refusal(now)) {
            self.refuse_first(&mut state, reason);
        }
        let threads = state.threads;
        let admitted = state.jobs.len() + self.running.load(Relaxed);
        let waiting = admitted.checked_sub(threads);
        let has_time = state.overload.offer(now, threads, waiting);
        let refusal = match waiting {
            _ if state.stopped => Refusal::Stopped,
            Some(waiting) if waiting >= state.capacity => Refusal::QueueFull,
            _ if !has_time => Refusal::Overloaded,
            _ => {
                state.jobs.push_back(Queued { job, since: now });
                return self.release(state);
            }
        };
        drop(state);
        self.refuse(job, refusal);
    }

    /// Waits for a job that is worth running. `None` tells the thread to exit.
    pub(super) fn pop(&self) -> Option<(Box<dyn Job>, Running<'_>)> {
        let mut state = self.state.lock();
        loop {
            if state.surplus > 0 {
                state.surplus -= 1;
                self.release(state);
                return None;
            }
            let Some(first) = state.jobs.front() else {
                state.asleep += 1;
                self.wake.wait(&mut state);
                state.asleep -= 1;
                state.waking = false;
                continue;
            };
            let now = Moment::now();
            let is_stale = state.overload.has_backlog(state.jobs.len());
            let refusal = first.job.refusal(now);
            if let Some(reason) = refusal.or(is_stale.then_some(Refusal::Overloaded)) {
                self.refuse_first(&mut state, reason);
                continue;
            }
            let Queued { job, since } = state.jobs.pop_front()?;
            state.overload.started();
            let running = Running::start(&self.stats, &self.running, since, now);
            self.release(state);
            return Some((job, running));
        }
    }

    /// Wakes the job's caller, and a waker may run any code, so no lock may be held.
    fn refuse(&self, job: Box<dyn Job>, reason: Refusal) {
        self.stats.refused(reason).increment();
        job.refuse(reason);
    }

    fn refuse_first(&self, state: &mut MutexGuard<'_, QueueState>, reason: Refusal) {
        if let Some(Queued { job, .. }) = state.jobs.pop_front() {
            if matches!(reason, Refusal::Abandoned | Refusal::Expired) {
                state.overload.abandoned();
            }
            self.stats.queued.set(state.jobs.len() as u64);
            MutexGuard::unlocked(state, || self.refuse(job, reason));
        }
    }

    /// Unlocks the queue, and wakes a thread if a job is waiting.
    fn release(&self, mut state: MutexGuard<'_, QueueState>) {
        self.stats.queued.set(state.jobs.len() as u64);
        if !state.jobs.is_empty() && state.asleep > 0 && !state.waking {
            state.waking = true;
            drop(state);
            self.wake.notify_one();
        }
    }

    /// Returns how many threads are missing.
    pub(super) fn resize(&self, threads: usize, capacity: usize) -> usize {
        let mut state = self.state.lock();
        let alive = state.threads + state.surplus;
        state.surplus = alive.saturating_sub(threads);
        (state.threads, state.capacity) = (threads, capacity);
        self.stats.threads.set(threads as u64);
        self.stats.capacity.set(capacity as u64);
        self.wake.notify_all();
        threads.saturating_sub(alive)
    }

    pub(super) fn give_up_threads(&self, count: usize) {
        let mut state = self.state.lock();
        state.threads -= count;
        self.stats.threads.set(state.threads as u64);
    }

    /// The current number of threads, and the current capacity.
    pub(super) fn size(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.threads, state.capacity)
    }

    pub(super) fn stop(&self) {
        let mut state = self.state.lock();
        state.stopped = true;
        state.surplus += mem::take(&mut state.threads);
        self.wake.notify_all();
        while !state.jobs.is_empty() {
            self.refuse_first(&mut state, Refusal::Stopped);
        }
    }

    pub(super) fn unfinished(&self) -> usize {
        let (state, now) = (self.state.lock(), Moment::now());
        let wanted = state
            .jobs
            .iter()
            .filter(|one| one.job.refusal(now).is_none());
        wanted.count() + self.running.load(Relaxed)
    }
}
