//! The `app` thread, which runs the set-up, what that spawns, and the shutdown hooks. It starts
//! first and stops last, so what the set-up opens outlives every request.

use std::time::Duration;
use std::{io, mem};

use bosun_context::error::{Error, Result};
use bosun_engine::lifecycle::Phase;
use bosun_engine::{EventLoop, Threads};
use futures_util::future::LocalBoxFuture;
use tokio::sync::oneshot;
use tokio::task::LocalSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::App;
use super::background::Background;
use super::endpoints::{EndpointBuilder, Endpoints};
use super::mistakes::set_up_failed;
use super::readiness::Check;
use super::tasks::guarded;

/// What all shutdown hooks together may take. The chart's grace period allows for it.
const HOOKS_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) type Setup = Box<dyn FnOnce(&mut App) -> LocalBoxFuture<'_, Result<()>> + Send>;

/// Binds a set-up function to its settings.
pub(crate) fn erase<S, F>(setup: F, settings: S) -> Setup
where
    S: Send + 'static,
    F: AsyncFnOnce(&mut App, S) -> Result<()> + Send + 'static,
{
    Box::new(move |app| Box::pin(setup(app, settings)))
}

/// What a set-up leaves to be started.
pub(super) struct Work {
    pub(super) endpoints: Endpoints,
    pub(super) checks: Vec<Check>,
    pub(super) background: Vec<Background>,
}

/// The main thread's handle to the `app` thread.
pub(super) struct AppThread {
    work: oneshot::Receiver<Result<Work>>,
    finished: oneshot::Receiver<()>,
}

impl AppThread {
    pub(super) fn start(
        threads: &Threads,
        event_loop: EventLoop,
        mut app: App,
        setup: Setup,
        builder: EndpointBuilder,
    ) -> io::Result<Self> {
        let (hand_over, work) = oneshot::channel();
        let (finish, finished) = oneshot::channel();
        threads.spawn_loop("app".into(), event_loop, move |threads, runtime| {
            LocalSet::new().block_on(&runtime, async {
                let stopping = app.lifecycle.reached(Phase::Stopping);
                let serve = async {
                    let outcome = guarded(async {
                        let outcome = setup(&mut app).await;
                        app.mistakes.check(outcome)?;
                        Ok(Work {
                            endpoints: builder.build(mem::take(&mut app.registered))?,
                            checks: mem::take(&mut app.checks),
                            background: mem::take(&mut app.background),
                        })
                    });
                    let _ = hand_over.send(outcome.await);
                    std::future::pending().await
                };
                tokio::select! {
                    () = serve => {}
                    () = stopping => {}
                }
                run_hooks(&mut app).await;
                let _ = finish.send(());
                threads.stopped().await;
            });
            runtime.shutdown_background();
        })?;
        Ok(Self { work, finished })
    }

    pub(super) async fn set_up(&mut self) -> Result<Work> {
        let outcome = (&mut self.work).await?;
        outcome.map_err(set_up_failed)
    }

    /// Before the phase is `Stopping`, this resolves only if the thread dies.
    pub(super) async fn death(&mut self) -> Error {
        let _ = (&mut self.finished).await;
        Error::internal("the app thread died")
    }

    /// Waits for the hooks, which run once the phase is `Stopping`.
    pub(super) async fn shut_down(self) {
        const MARGIN: Duration = Duration::from_millis(500);
        if !self.finished.is_terminated()
            && timeout(HOOKS_TIMEOUT + MARGIN, self.finished)
                .await
                .is_err()
        {
            tracing::error!("the app thread is blocked; exiting without its shutdown hooks");
        }
    }
}

async fn run_hooks(app: &mut App) {
    let deadline = Instant::now() + HOOKS_TIMEOUT;
    while let Some((hook, work)) = app.hooks.pop() {
        // A hook that hangs leaves a fifth of the time to the hooks after it.
        let left = deadline.saturating_duration_since(Instant::now());
        let spared = if app.hooks.is_empty() { 0 } else { 1 };
        match timeout_at(deadline - left * spared / 5, guarded(work)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::error!(hook, %error, "shutdown hook failed"),
            Err(_) => tracing::error!(hook, "shutdown hook timed out"),
        }
    }
}
