//! Periodic and long-running tasks. They run on the `app` thread.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc::Sender;
use tokio::time::{MissedTickBehavior, interval};

use super::tasks::{Tasks, guarded};
use crate::error::{Error, Result};
use crate::lifecycle::Drain;

pub(super) type Repeatable = Box<dyn FnMut() -> BoxFuture<'static, Result<()>> + Send>;

pub(super) enum Background {
    Every(Duration, Repeatable),
    Once(BoxFuture<'static, Result<()>>),
}

/// Starts the tasks that the set-up registered. `fail` stops the service.
pub(super) fn start(
    all: Vec<(&'static str, Background)>,
    tasks: &Tasks,
    drain: &Drain,
    fail: &Sender<Error>,
) {
    for (task, work) in all {
        let (stats, drain, fail) = (tasks.stats.clone(), drain.clone(), fail.clone());
        let report = move |error: &Error| {
            stats.task_failures.increment();
            tracing::error!(task, %error, "task failed");
        };
        let tracker = &tasks.tracker;
        match work {
            Background::Once(work) => tracker.spawn(async move {
                if let Err(error) = guarded(work).await {
                    report(&error);
                    let _ = fail.try_send(Error::internal(format!("task {task} failed: {error}")));
                }
            }),
            Background::Every(period, mut work) => tracker.spawn(async move {
                let mut ticks = interval(period);
                ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
                loop {
                    tokio::select! {
                        biased;
                        () = drain.started() => return,
                        _ = ticks.tick() => {}
                    }
                    if let Err(error) = guarded(async { work().await }).await {
                        report(&error);
                    }
                }
            }),
        };
    }
}
