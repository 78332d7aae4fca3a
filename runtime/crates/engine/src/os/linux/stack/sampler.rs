//! Samples the stacks of the threads that use the CPU, for profiles.

use std::collections::HashMap;
use std::time::Duration;
use std::{io, mem};

use parking_lot::{Mutex, MutexGuard};

use super::signal::{self, CpuTimer, Purpose, SAMPLES};
use super::slot::Slot;
use crate::os::linux::thread;
use crate::os::types::{Sample, Tid};

/// Each timer counts against the user's limit on pending signals.
const MAX_THREADS: usize = 4096;

/// Samples whichever threads use the CPU, until it is dropped. A process has at most one.
pub struct StackSampler {
    period: Duration,
    timers: HashMap<Tid, CpuTimer>,
    _turn: MutexGuard<'static, ()>,
}

impl StackSampler {
    /// Takes a sample for each `period` of CPU time. Fails with `ResourceBusy` beside another.
    pub fn start(period: Duration) -> io::Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let mut sampler = Self {
            period,
            timers: HashMap::new(),
            _turn: TURN.try_lock().ok_or(io::ErrorKind::ResourceBusy)?,
        };
        signal::install()?;
        sampler.drain().for_each(drop);
        // Other threads may end at any moment, so only this one's failure means something.
        let own = thread::current();
        let timer = sampler.timer(own)?;
        sampler.timers.insert(own, timer);
        sampler.follow_threads();
        Ok(sampler)
    }

    /// Takes on the threads that have started since the last call, and forgets those that ended.
    pub fn follow_threads(&mut self) {
        let Ok(threads) = thread::all() else { return };
        let mut before = mem::take(&mut self.timers);
        for tid in threads.into_iter().take(MAX_THREADS) {
            let timer = before.remove(&tid).or_else(|| self.timer(tid).ok());
            self.timers.extend(timer.map(|timer| (tid, timer)));
        }
    }

    pub fn follows(&self, tid: Tid) -> bool {
        self.timers.contains_key(&tid)
    }

    fn timer(&self, tid: Tid) -> io::Result<CpuTimer> {
        // At a random phase, a thread that uses less than one period has its fair chance.
        let first = self.period.mul_f64(fastrand::f64()) + Duration::from_nanos(1);
        CpuTimer::start(tid, Purpose::Sample(self.period), first)
    }

    /// The samples since the last call. Call it often: when all slots are full, samples are lost.
    pub fn drain(&self) -> impl Iterator<Item = Sample> {
        SAMPLES.iter().filter_map(Slot::take)
    }
}
