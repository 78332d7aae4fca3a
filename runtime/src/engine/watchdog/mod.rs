//! Finds reactors that make no progress, and keeps each one's load figures. Runs on the main thread.
//!
//! It only reads counters that the reactors keep anyway. A thread is stalled when it is not parked,
//! has begun no new turn of a request, and its runtime reports a worker that has not come round its
//! loop. An overloaded reactor is late, but it keeps turning, so it is not stalled.

mod episode;
mod load;
mod report;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use self::episode::Episode;
pub(super) use self::load::Watched;
use self::report::Reporter;
use super::Crew;
use super::pulse::Pulse;
use crate::os::clock::Moment;
use crate::os::thread::{self, Tid};

pub(super) struct Watchdog {
    crew: Arc<Crew>,
    runtimes: Vec<Watched>,
    threads: HashMap<Tid, Record>,
    reporter: Reporter,
    period: Duration,
}

/// What the last tick saw of a thread.
struct Record {
    pulse: Arc<Pulse>,
    turns: u64,
    stall: Option<Stall>,
}

struct Stall {
    episode: Episode,
    reported: bool,
}

impl Watchdog {
    pub(super) fn new(crew: &Arc<Crew>, runtimes: Vec<Watched>) -> Self {
        let period = crew.settings.stall_warn / 5;
        Self {
            crew: Arc::clone(crew),
            runtimes,
            threads: HashMap::new(),
            reporter: Reporter::new(Arc::clone(&crew.stats)),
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
            let frozen = runtime.sample(&self.crew.stats, elapsed);
            let mut any_still = false;
            for pulse in runtime.pulses.alive() {
                let turns = pulse.activity.turns();
                let is_still = before.get(&pulse.tid).is_some_and(|r| r.turns == turns);
                let mut stall = None;
                any_still |= is_still;
                if let Some(worker) = frozen.filter(|_| is_still && pulse.is_on_duty()) {
                    let ongoing = before.remove(&pulse.tid).and_then(|record| record.stall);
                    stall = Some(self.prolong(ongoing, &pulse, worker, elapsed));
                }
                let record = Record {
                    pulse,
                    turns,
                    stall,
                };
                self.threads.insert(record.pulse.tid, record);
            }
            if self.runtimes.len() > 1 {
                let stuck = &self.crew.stats.workers[index].stuck;
                stuck.store(frozen.is_some() && any_still, Relaxed);
            }
        }
        for Record { pulse, stall, .. } in before.into_values() {
            if let Some(stall) = stall.filter(|stall| stall.reported) {
                self.crew.lifecycle.set_fatal(&fault(&pulse), false);
                self.crew.stats.stalled.lock().remove(&pulse.name);
                self.reporter.recovered(&pulse, stall.episode.length());
            }
        }
    }

    fn prolong(
        &mut self,
        ongoing: Option<Stall>,
        pulse: &Pulse,
        worker: usize,
        elapsed: Duration,
    ) -> Stall {
        let Crew {
            settings,
            host,
            stats,
            lifecycle,
            ..
        } = &*self.crew;
        let mut stall = ongoing.unwrap_or(Stall {
            episode: Episode::default(),
            reported: false,
        });
        let throttled = host.throttling().map(|so_far| so_far.throttled_periods);
        let episode = &mut stall.episode;
        episode.extend(elapsed, self.period, thread::schedule(pulse.tid), throttled);
        if !stall.reported && episode.length() >= settings.stall_warn {
            stall.reported = true;
            stats.workers[worker].stalls.increment();
            stats.stalled.lock().insert(pulse.name.clone());
            self.reporter.stalled(pulse, episode);
        }
        if episode.own_doing() >= settings.stall_fatal && lifecycle.set_fatal(&fault(pulse), true) {
            tracing::error!(
                reactor = pulse.name,
                "stalled past BOSUN_STALL_FATAL; failing liveness"
            );
        }
        stall
    }
}

fn fault(pulse: &Pulse) -> String {
    format!("{} is stalled", pulse.name)
}
