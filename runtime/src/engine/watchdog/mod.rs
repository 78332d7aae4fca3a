//! Finds reactors that make no progress, and keeps each one's load figures. Runs on the main thread.
//!
//! It only reads counters that the reactors keep anyway. A thread is stalled when it is not parked,
//! has begun no new turn of a request, and its runtime reports a worker that has not come round its
//! loop. An overloaded reactor is late, but it keeps turning, so it is not stalled.

mod cause;
mod load;
mod report;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use self::cause::StallSamples;
pub(super) use self::load::WatchedRuntime;
use self::report::Reporter;
use super::EngineContext;
use super::balance::WorkerBalancer;
use super::heartbeat::Heartbeat;
use crate::os::clock::Moment;
use crate::os::thread::{self, Tid};

pub(super) struct Watchdog {
    context: Arc<EngineContext>,
    balancer: Arc<WorkerBalancer>,
    runtimes: Vec<WatchedRuntime>,
    threads: HashMap<Tid, ThreadRecord>,
    reporter: Reporter,
    period: Duration,
}

/// What the last tick saw of a thread.
struct ThreadRecord {
    heartbeat: Arc<Heartbeat>,
    turns: u64,
    stall: Option<OngoingStall>,
}

struct OngoingStall {
    samples: StallSamples,
    reported: bool,
}

impl Watchdog {
    pub(super) fn new(
        context: &Arc<EngineContext>,
        runtimes: Vec<WatchedRuntime>,
        balancer: &Arc<WorkerBalancer>,
    ) -> Self {
        let period = context.settings.stall_warn / 5;
        Self {
            context: Arc::clone(context),
            balancer: Arc::clone(balancer),
            runtimes,
            threads: HashMap::new(),
            reporter: Reporter::new(Arc::clone(&context.stats)),
            period: period.clamp(Duration::from_millis(2), Duration::from_millis(100)),
        }
    }

    pub(super) async fn run(mut self) {
        let mut last = Moment::now();
        loop {
            tokio::time::sleep(self.period).await;
            let now = Moment::now();
            self.tick(now.since(last));
            last = now;
        }
    }

    fn tick(&mut self, elapsed: Duration) {
        let mut before = std::mem::take(&mut self.threads);
        for index in 0..self.runtimes.len() {
            let runtime = &mut self.runtimes[index];
            let frozen = runtime.sample(&self.context.stats, &self.balancer, elapsed);
            let mut any_still = false;
            for heartbeat in runtime.heartbeats.alive() {
                let turns = heartbeat.activity.turns();
                let is_still = before.get(&heartbeat.tid).is_some_and(|r| r.turns == turns);
                let mut stall = None;
                any_still |= is_still;
                if let Some(worker) = frozen.filter(|_| is_still && heartbeat.is_running_tasks()) {
                    let ongoing = before
                        .remove(&heartbeat.tid)
                        .and_then(|record| record.stall);
                    stall = Some(self.prolong(ongoing, &heartbeat, worker, elapsed));
                }
                let record = ThreadRecord {
                    heartbeat,
                    turns,
                    stall,
                };
                self.threads.insert(record.heartbeat.tid, record);
            }
            if self.runtimes.len() > 1 {
                let stuck = &self.balancer.health(index).is_stuck;
                stuck.store(frozen.is_some() && any_still, Relaxed);
            }
        }
        for ThreadRecord {
            heartbeat, stall, ..
        } in before.into_values()
        {
            if let Some(stall) = stall.filter(|stall| stall.reported) {
                self.context.lifecycle.set_fatal(&fault(&heartbeat), false);
                self.context.stats.stalled.lock().remove(&heartbeat.name);
                self.reporter.recovered(&heartbeat, stall.samples.length());
            }
        }
    }

    fn prolong(
        &mut self,
        ongoing: Option<OngoingStall>,
        heartbeat: &Heartbeat,
        worker: usize,
        elapsed: Duration,
    ) -> OngoingStall {
        let EngineContext {
            settings,
            host,
            stats,
            lifecycle,
            ..
        } = &*self.context;
        let mut stall = ongoing.unwrap_or(OngoingStall {
            samples: StallSamples::default(),
            reported: false,
        });
        let throttled = host.throttling().map(|so_far| so_far.throttled_periods);
        let samples = &mut stall.samples;
        samples.extend(
            elapsed,
            self.period,
            thread::schedule(heartbeat.tid),
            throttled,
        );
        if !stall.reported && samples.length() >= settings.stall_warn {
            stall.reported = true;
            stats.workers[worker].stalls.increment();
            stats.stalled.lock().insert(heartbeat.name.clone());
            self.reporter.stalled(heartbeat, samples);
        }
        if samples.unthrottled() >= settings.stall_fatal
            && lifecycle.set_fatal(&fault(heartbeat), true)
        {
            tracing::error!(
                reactor = heartbeat.name,
                "stalled past BOSUN_STALL_FATAL; failing liveness"
            );
        }
        stall
    }
}

fn fault(heartbeat: &Heartbeat) -> String {
    format!("{} is stalled", heartbeat.name)
}
