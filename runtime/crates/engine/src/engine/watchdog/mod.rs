//! Finds threads that make no progress, and keeps each thread's load figures. Runs on the main thread.
//!
//! The watchdog only reads counters that the threads keep anyway. A thread is stalled when it is not
//! parked, has not polled another request, and its runtime reports a worker that has not finished an
//! iteration of its event loop. An overloaded reactor is late but keeps polling, so it is not stalled.

mod cause;
mod load;
mod report;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use self::cause::StallSamples;
use self::load::SampledThread;
pub(super) use self::load::WatchedRuntime;
use self::report::{OngoingStall, Reporter, Role};
use super::EngineContext;
use super::balance::WorkerBalancer;
use super::heartbeat::{Heartbeat, Heartbeats};
use super::watched::IfStuck;
use crate::os::clock::Moment;
use crate::os::thread;
use crate::stats::{StallSpan, ThreadStats};

pub(super) struct Watchdog {
    context: Arc<EngineContext>,
    balancer: Arc<WorkerBalancer>,
    runtimes: Vec<WatchedRuntime>,
    others: Vec<SampledThread>,
    threads: Records,
    reporter: Reporter,
    period: Duration,
}

/// Keyed by the address of each thread's heartbeat.
type Records = HashMap<usize, ThreadRecord>;

/// The thread that a stall is counted for.
enum Subject {
    Worker(usize),
    Other(Arc<ThreadStats>, IfStuck),
}

/// What the last tick saw of a thread.
struct ThreadRecord {
    /// Keeps the heartbeat's address from being reused.
    _heartbeat: Arc<Heartbeat>,
    turns: u64,
    stall: Option<OngoingStall>,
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
            others: Vec::new(),
            threads: HashMap::new(),
            reporter: Reporter::new(context),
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
            let heartbeats = Arc::clone(&runtime.heartbeats);
            let subject = |heartbeat: &Heartbeat| {
                let number = heartbeats.worker_of(heartbeat).map(|number| index + number);
                // A thread that has never parked has no number yet, and may be any frozen worker.
                let is_frozen = |number: &usize| frozen.contains(number);
                let number = number.map_or(frozen.first().copied(), |n| Some(n).filter(is_frozen));
                number.map(Subject::Worker)
            };
            let any_still = self.inspect(&mut before, &heartbeats, subject, elapsed);
            if self.runtimes.len() > 1 {
                let stuck = &self.balancer.health(index).is_stuck;
                stuck.store(!frozen.is_empty() && any_still, Relaxed);
            }
        }
        let new = self.context.threads.take_unwatched();
        self.others.extend(new.into_iter().map(SampledThread::new));
        for index in 0..self.others.len() {
            let is_frozen = self.others[index].sample(elapsed);
            let thread = &self.others[index].thread;
            let (stats, if_stuck) = (Arc::clone(&thread.stats), thread.if_stuck);
            let subject =
                |_: &Heartbeat| is_frozen.then(|| Subject::Other(stats.clone(), if_stuck));
            self.inspect(&mut before, &thread.heartbeats.clone(), subject, elapsed);
        }
        let ended = before.into_values().filter_map(|record| record.stall);
        for stall in ended.filter(|stall| stall.reported) {
            stall.span.end(Moment::now() - elapsed / 2);
            self.context.lifecycle.set_fatal(&fault(&stall), false);
            self.context.stats.stalled.lock().remove(&stall.thread);
            self.reporter.recovered(stall);
        }
    }

    /// Records one runtime's threads, and says whether any has polled nothing since the last tick.
    /// A stall that has ended stays behind in `before`. `frozen` gives a thread's [`Subject`], if the
    /// thread's runtime has seen no progress either.
    fn inspect(
        &mut self,
        before: &mut Records,
        heartbeats: &Heartbeats,
        frozen: impl Fn(&Heartbeat) -> Option<Subject>,
        elapsed: Duration,
    ) -> bool {
        let mut any_still = false;
        for heartbeat in heartbeats.alive() {
            let (key, turns) = (Arc::as_ptr(&heartbeat).addr(), heartbeat.activity.turns());
            let is_still = before.get(&key).is_some_and(|record| record.turns == turns);
            any_still |= is_still;
            let is_stalled = is_still && heartbeat.is_running_tasks();
            let subject = is_stalled.then(|| frozen(&heartbeat)).flatten();
            let stall = subject.map(|subject| {
                let ongoing = before.remove(&key).and_then(|record| record.stall);
                self.prolong(ongoing, &heartbeat, &subject, elapsed)
            });
            let record = ThreadRecord {
                _heartbeat: heartbeat,
                turns,
                stall,
            };
            self.threads.insert(key, record);
        }
        any_still
    }

    fn prolong(
        &mut self,
        ongoing: Option<OngoingStall>,
        heartbeat: &Heartbeat,
        subject: &Subject,
        elapsed: Duration,
    ) -> OngoingStall {
        let EngineContext {
            settings,
            host,
            stats,
            lifecycle,
            ..
        } = &*self.context;
        let (role, stalls, if_stuck) = match subject {
            Subject::Worker(i) => (
                Role::Reactor,
                &stats.workers[*i].stalls,
                IfStuck::FailLiveness,
            ),
            Subject::Other(thread, if_stuck) => (Role::Other, &thread.stalls, *if_stuck),
        };
        let mut stall = ongoing.unwrap_or_else(|| OngoingStall {
            thread: match subject {
                Subject::Worker(number) => format!("worker-{number}"),
                Subject::Other(thread, _) => thread.name.clone(),
            },
            role,
            // The last tick saw the poll that has not ended, which began in the period before.
            span: Arc::new(StallSpan::new(Moment::now() - elapsed - self.period / 2)),
            samples: StallSamples::default(),
            reported: false,
        });
        let throttled = host.throttling().map(|so_far| so_far.throttled_periods);
        let samples = &mut stall.samples;
        let schedule = thread::schedule(heartbeat.tid);
        samples.extend(elapsed, self.period, schedule, throttled);
        // Only reactors report a lack of CPU, since a lack of CPU affects all threads alike.
        let length = match role {
            Role::Reactor => samples.length(),
            Role::Other => samples.unthrottled(),
        };
        if !stall.reported && length >= settings.stall_warn {
            stall.reported = true;
            stalls.increment();
            stats.stalled.lock().insert(stall.thread.clone());
            self.reporter.stalled(heartbeat, &stall);
        }
        if if_stuck == IfStuck::FailLiveness
            && stall.samples.unthrottled() >= settings.stall_fatal
            && lifecycle.set_fatal(&fault(&stall), true)
        {
            let (reactor, name) = role.fields(&stall.thread);
            tracing::error!(
                reactor,
                name,
                "stalled past BOSUN_STALL_FATAL; failing liveness"
            );
        }
        stall
    }
}

fn fault(stall: &OngoingStall) -> String {
    format!("{} is stalled", stall.thread)
}
