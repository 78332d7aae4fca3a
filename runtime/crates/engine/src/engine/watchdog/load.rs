//! Samples threads' busy shares, and a runtime's loop delay.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::engine::balance::WorkerBalancer;
use crate::engine::heartbeat::Heartbeats;
use crate::engine::watched::{Progress, WatchedThread};
use crate::os::clock::{Moment, nanos};
use crate::stats::Stats;

pub(in crate::engine) struct WatchedRuntime {
    pub(super) heartbeats: Arc<Heartbeats>,
    handle: Handle,
    /// The index of this runtime's first worker in [`Stats::workers`].
    first: usize,
    workers: Vec<BusySample>,
    probe: Option<JoinHandle<()>>,
}

#[derive(Clone, Default)]
struct BusySample {
    /// The last result of [`Progress::read`].
    progress: (u64, Duration),
    busy: Duration,
    /// The second being measured: how much of the second has passed, and `busy` at its start.
    window: (Duration, Duration),
    /// The busy share of the last whole window, in thousandths.
    permille: u64,
}

impl BusySample {
    fn is_awake(&self) -> bool {
        self.progress.0.is_multiple_of(2)
    }

    /// Returns whether the thread is awake and has made no progress since the previous sample.
    fn update(&mut self, progress: (u64, Duration), elapsed: Duration) -> bool {
        let is_frozen = progress == self.progress && self.is_awake();
        // tokio adds busy time to its total only when the worker comes round its loop.
        if is_frozen {
            self.busy += elapsed;
        }
        self.progress = progress;
        self.busy = self.busy.max(progress.1);
        self.window.0 += elapsed;
        if self.window.0 >= Duration::from_secs(1) {
            let share = (self.busy - self.window.1).div_duration_f64(self.window.0);
            self.permille = (share.min(1.0) * 1000.0) as u64;
            self.window = (Duration::ZERO, self.busy);
        }
        is_frozen
    }
}

/// A thread other than a worker.
pub(super) struct SampledThread {
    pub(super) thread: WatchedThread,
    sample: BusySample,
}

impl SampledThread {
    pub(super) fn new(thread: WatchedThread) -> Self {
        let sample = BusySample::default();
        Self { thread, sample }
    }

    /// Updates the figures. Returns whether the thread is awake and has made no progress since the
    /// previous sample.
    pub(super) fn sample(&mut self, elapsed: Duration) -> bool {
        let is_frozen = self.sample.update(self.thread.progress.read(0), elapsed);
        self.thread.stats.busy_nanos.set(nanos(self.sample.busy));
        is_frozen
    }
}

impl WatchedRuntime {
    pub(in crate::engine) fn new(
        first: usize,
        handle: Handle,
        heartbeats: Arc<Heartbeats>,
    ) -> Self {
        Self {
            workers: vec![BusySample::default(); handle.metrics().num_workers()],
            heartbeats,
            handle,
            first,
            probe: None,
        }
    }

    /// Updates the figures. Returns the numbers of the workers that are awake and have made no
    /// progress since the previous sample.
    pub(super) fn sample(
        &mut self,
        stats: &Arc<Stats>,
        balancer: &WorkerBalancer,
        elapsed: Duration,
    ) -> Vec<usize> {
        let progress = Progress::Runtime(self.handle.clone());
        let (mut frozen, mut any_awake) = (Vec::new(), false);
        for (i, sample) in self.workers.iter_mut().enumerate() {
            let number = self.first + self.heartbeats.number(i);
            if sample.update(progress.read(i), elapsed) {
                frozen.push(number);
            }
            any_awake |= sample.is_awake();
            let figures = &stats.workers[number];
            figures.busy_nanos.set(nanos(sample.busy));
            figures.busy_permille.set(sample.permille);
            let health = balancer.health(number);
            health.busy_permille.store(sample.permille, Relaxed);
        }
        self.measure_delay(stats, any_awake);
        frozen
    }

    /// Times a probe task's wait in tokio's run queue. On a shared runtime the probe also wakes a
    /// parked thread, which takes over polling for I/O if a stalled thread was doing that.
    fn measure_delay(&mut self, stats: &Arc<Stats>, any_awake: bool) {
        let (stats, workers) = (
            Arc::clone(stats),
            self.first..self.first + self.workers.len(),
        );
        let record = move |delay| {
            for worker in &stats.workers[workers] {
                worker.loop_delay.lock().record(delay);
            }
        };
        if !any_awake {
            record(Duration::ZERO);
        } else if self.probe.as_ref().is_none_or(JoinHandle::is_finished) {
            let sent = Moment::now();
            self.probe = Some(self.handle.spawn(async move {
                // A task from another thread jumps the queue, so the probe is a second, local task.
                let _ = tokio::spawn(async move { record(Moment::now().since(sent)) }).await;
            }));
        }
    }
}
