//! The `app` thread, which runs the set-up, background tasks and shutdown hooks. It starts first
//! and stops last, so what the set-up opens outlives every request.

use std::time::Duration;
use std::{io, mem};

use futures_util::future::LocalBoxFuture;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::LocalSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::endpoints::EndpointBuilder;
use super::tasks::guarded;
use super::{App, background, readiness};
use crate::engine::{Endpoint, Threads};
use crate::error::{Error, Result};
use crate::lifecycle::Phase;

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

/// The main thread's end of it.
pub(super) struct AppThread {
    endpoints: oneshot::Receiver<Result<Vec<Endpoint>>>,
    failures: tokio::sync::mpsc::Receiver<Error>,
    finished: oneshot::Receiver<()>,
}

impl AppThread {
    pub(super) fn start(
        threads: &Threads,
        runtime: Runtime,
        mut app: App,
        setup: Setup,
        builder: EndpointBuilder,
    ) -> io::Result<Self> {
        let (hand_over, endpoints) = oneshot::channel();
        let (fail, failures) = tokio::sync::mpsc::channel(1);
        let (finish, finished) = oneshot::channel();
        threads.spawn("app".into(), move |threads| {
            LocalSet::new().block_on(&runtime, async {
                let stopping = app.lifecycle.reached(Phase::Stopping);
                let serve = async {
                    let outcome = guarded(async {
                        setup(&mut app).await?;
                        builder.build(mem::take(&mut app.registered))
                    })
                    .await;
                    if outcome.is_ok() {
                        readiness::start(&mut app).await;
                        let all = mem::take(&mut app.background);
                        background::start(all, &app.tasks, &app.drain(), &fail);
                    }
                    let _ = hand_over.send(outcome);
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
        Ok(Self {
            endpoints,
            failures,
            finished,
        })
    }

    pub(super) async fn set_up(&mut self) -> Result<Vec<Endpoint>> {
        let outcome = (&mut self.endpoints).await?;
        outcome.map_err(|error| Error::internal(format!("the set-up failed: {error}")))
    }

    /// Resolves when a task that the service cannot do without has failed.
    pub(super) async fn failure(&mut self) -> Error {
        let failure = self.failures.recv().await;
        failure.unwrap_or_else(|| Error::internal("the app thread died"))
    }

    /// Waits for the hooks, which run once the phase is `Stopping`.
    pub(super) async fn shut_down(self) {
        const MARGIN: Duration = Duration::from_millis(500);
        if timeout(HOOKS_TIMEOUT + MARGIN, self.finished)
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
        // One that hangs leaves time for the rest.
        let left = deadline.saturating_duration_since(Instant::now());
        let spared = if app.hooks.is_empty() { 0 } else { 1 };
        match timeout_at(deadline - left * spared / 5, guarded(work)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::error!(hook, %error, "shutdown hook failed"),
            Err(_) => tracing::error!(hook, "shutdown hook timed out"),
        }
    }
}
