//! Samples the stacks of the threads that use the CPU, for profiles.

use std::collections::HashMap;
use std::time::Duration;
use std::{io, mem};

use bosun_engine::os::thread::{self, Tid};
use parking_lot::{Mutex, MutexGuard};

use super::signal::{self, CpuTimer, Purpose, SAMPLES};
use super::slot::Slot;
use crate::stack::Sample;

/// Each timer counts against the user's limit on pending signals.
const MAX_THREADS: usize = 4096;

/// Samples whichever threads use the CPU, until it is dropped. A process has at most one sampler.
pub(crate) struct StackSampler {
    period: Duration,
    timers: HashMap<Tid, CpuTimer>,
    _turn: MutexGuard<'static, ()>,
}

impl StackSampler {
    /// Takes a sample for each `period` of CPU time. Fails with `ResourceBusy` while another
    /// sampler exists.
    pub(crate) fn start(period: Duration) -> io::Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let mut sampler = Self {
            period,
            timers: HashMap::new(),
            _turn: TURN.try_lock().ok_or(io::ErrorKind::ResourceBusy)?,
        };
        signal::install()?;
        sampler.drain().for_each(drop);
        // Other threads may end at any moment, so only a failure for the calling thread is an error.
        let own = thread::current();
        let timer = sampler.timer(own)?;
        sampler.timers.insert(own, timer);
        sampler.follow_threads();
        Ok(sampler)
    }

    /// Starts to sample the threads that are new since the last call, and forgets ended threads.
    pub(crate) fn follow_threads(&mut self) {
        let Ok(threads) = thread::all() else { return };
        let mut before = mem::take(&mut self.timers);
        for tid in threads.into_iter().take(MAX_THREADS) {
            let timer = before.remove(&tid).or_else(|| self.timer(tid).ok());
            self.timers.extend(timer.map(|timer| (tid, timer)));
        }
    }

    pub(crate) fn follows(&self, tid: Tid) -> bool {
        self.timers.contains_key(&tid)
    }

    fn timer(&self, tid: Tid) -> io::Result<CpuTimer> {
        // The first sample is at a random time, so that a thread which uses less than one period
        // still has a fair chance to be sampled.
        let first = self.period.mul_f64(fastrand::f64()) + Duration::from_nanos(1);
        CpuTimer::start(tid, Purpose::Sample(self.period), first)
    }

    /// The samples since the last call. Call this often: when all slots are full, samples are lost.
    pub(crate) fn drain(&self) -> impl Iterator<Item = Sample> {
        SAMPLES.iter().filter_map(Slot::take)
    }
}
