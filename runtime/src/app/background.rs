//! Periodic tasks, long-running tasks and consumers. Each name has a thread of its own.
//!
//! Invariant: these threads drive no I/O. Their sockets and timers belong to the `app` thread's
//! runtime, so a pooled connection that a task opened works for handlers while that task blocks.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use bosun_context::error::{Error, Result};
use bosun_engine::lifecycle::Drain;
use bosun_engine::stats::Stats;
use bosun_engine::{IfStuck, Threads};
use bosun_messaging::{Consumer, Executor};
use futures_util::future::{BoxFuture, join_all};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::{MissedTickBehavior, interval};

use super::tasks::{Tasks, guarded};

/// Names beyond this many share one more thread.
const MAX_THREADS: usize = 64;

pub(super) type Repeatable = Box<dyn FnMut() -> BoxFuture<'static, Result<()>> + Send>;

pub(super) enum Background {
    Every(&'static str, Duration, Repeatable),
    Once(&'static str, BoxFuture<'static, Result<()>>),
    Consumer(Consumer),
}

/// What background work is started with.
#[derive(Clone)]
pub(super) struct BackgroundContext {
    pub(super) tasks: Tasks,
    pub(super) drain: Drain,
    pub(super) executor: Executor,
}

/// Starts what the set-up registered. The result gets an error if the service should stop.
pub(super) fn start(
    all: Vec<Background>,
    context: &BackgroundContext,
    threads: &Threads,
    runtime: &Handle,
) -> io::Result<Receiver<Error>> {
    let mut by_thread = BTreeMap::<_, Vec<_>>::new();
    for work in all {
        let name = Some(work.thread_name())
            .filter(|name| by_thread.len() < MAX_THREADS || by_thread.contains_key(name));
        let name = name.unwrap_or_else(|| "tasks".into());
        by_thread.entry(name).or_default().push(work);
    }
    let (fail, failures) = mpsc::channel(1);
    for (name, group) in by_thread {
        let if_stuck = group.iter().map(Background::if_stuck).max();
        let if_stuck = if_stuck.unwrap_or(IfStuck::CarryOn);
        let group = Vec::from_iter(
            group
                .into_iter()
                .map(|w| (w, context.tasks.tracker.token())),
        );
        let (context, fail) = (context.clone(), fail.clone());
        threads.spawn_future(name, runtime.clone(), if_stuck, async move || {
            let (context, fail) = (&context, &fail);
            let run = |(work, awaited): (Background, _)| async move {
                work.run(context, fail).await;
                drop(awaited);
            };
            join_all(group.into_iter().map(run)).await;
        })?;
    }
    Ok(failures)
}

impl Background {
    fn thread_name(&self) -> String {
        match self {
            Self::Every(name, ..) | Self::Once(name, _) => format!("task-{name}"),
            Self::Consumer(consumer) => format!("consumer-{}", consumer.name),
        }
    }

    /// As with a failure, the service can do without a periodic task and not without the others.
    fn if_stuck(&self) -> IfStuck {
        match self {
            Self::Every(..) => IfStuck::CarryOn,
            Self::Once(..) | Self::Consumer(_) => IfStuck::FailLiveness,
        }
    }

    async fn run(self, context: &BackgroundContext, fail: &Sender<Error>) {
        let stats = &context.tasks.stats;
        let (task, outcome) = match self {
            Self::Every(task, period, work) => {
                return repeat(task, period, work, &context.drain, stats).await;
            }
            Self::Once(task, work) => (task.to_owned(), guarded(work).await),
            Self::Consumer(consumer) => {
                let task = consumer.name.clone();
                let work = async {
                    consumer.run(context.executor.clone()).await;
                    Ok(())
                };
                (task, guarded(work).await)
            }
        };
        if let Err(error) = outcome {
            report(&task, &error, stats);
            let _ = fail.try_send(Error::internal(format!("task {task} failed: {error}")));
        }
    }
}

async fn repeat(task: &str, period: Duration, mut work: Repeatable, drain: &Drain, stats: &Stats) {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            () = drain.started() => return,
            _ = ticks.tick() => {}
        }
        if let Err(error) = guarded(async { work().await }).await {
            report(task, &error, stats);
        }
    }
}

fn report(task: &str, error: &Error, stats: &Stats) {
    stats.task_failures.increment();
    tracing::error!(task, %error, "task failed");
}
