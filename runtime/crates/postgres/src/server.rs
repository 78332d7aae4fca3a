//! What a pool's connections share: the way to the server, and what is known of the server.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use bosun_engine::os::clock::{AtomicMoment, Moment, Throttle};
use parking_lot::Mutex;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, Row};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use crate::backend::Backend;
use crate::errors::cannot_connect;
use crate::route::{self, QUEUE_WAIT, Route};

/// How long the server may take to answer a question about another connection, or to let the
/// question's connection in.
const PROMPT: Duration = Duration::from_secs(2);
/// Gives a pooler time to see that its client has gone.
const CANCEL_DELAY: Duration = Duration::from_millis(100);
/// How long a cancellation may wait in a full pooler's queue.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(30);
/// How often the server is asked about a query that has had no reply.
const SILENCE: Duration = Duration::from_secs(10);

pub(crate) struct Server {
    pub(crate) limits: PgPoolOptions,
    /// Clones share their TLS configuration, which is slow to build.
    pub(crate) options: Mutex<PgConnectOptions>,
    /// The runtime that made the pool. Only its tasks hold the two locks below, so a stalled
    /// reactor holds neither.
    pub(crate) runtime: Handle,
    /// With the time when it was learned.
    route: tokio::sync::Mutex<Option<(Route, Moment)>>,
    /// For questions about the pool's connections.
    spare: tokio::sync::Mutex<Option<PgConnection>>,
    /// What was last checked before this time, a connection or the route, must be checked again.
    pub(crate) doubted: AtomicMoment,
    /// A read-only server has refused a write since the readiness check last looked.
    pub(crate) refused_write: AtomicBool,
    /// The readiness check's latest connection led to a server that takes writes.
    pub(crate) has_primary: AtomicBool,
    failed_cancels: Throttle,
}

impl Server {
    pub(crate) fn new(options: PgConnectOptions, limits: PgPoolOptions) -> Arc<Self> {
        Arc::new(Self {
            limits,
            options: Mutex::new(options),
            runtime: Handle::current(),
            route: tokio::sync::Mutex::default(),
            spare: tokio::sync::Mutex::default(),
            doubted: AtomicMoment::new(Moment::ZERO),
            refused_write: AtomicBool::new(false),
            has_primary: AtomicBool::new(false),
            failed_cancels: Throttle::default(),
        })
    }

    pub(crate) fn options(&self) -> PgConnectOptions {
        self.options.lock().clone()
    }

    pub(crate) fn doubt(&self) {
        self.doubted.set(Moment::now());
    }

    pub(crate) async fn route(self: &Arc<Self>) -> sqlx::Result<Route> {
        let (server, limit) = (Arc::clone(self), self.limits.get_acquire_timeout());
        self.run_for(limit, async move {
            let mut known = server.route.lock().await;
            if let Some((route, _)) = known.filter(|&(_, at)| at > server.doubted.get()) {
                return Ok(route);
            }
            let without_hooks = PgPoolOptions::new().acquire_timeout(limit);
            let connect = |options| route::open(&without_hooks, options);
            let route = Route::learn(&server.options(), connect).await?;
            if known.replace((route, Moment::now())).map(|old| old.0) != Some(route) {
                route.log();
            }
            Ok(route)
        })
        .await
    }

    /// Opens a connection that the current runtime drives.
    pub(crate) async fn connect(
        self: &Arc<Self>,
    ) -> sqlx::Result<(PgConnection, Route, Option<Backend>)> {
        loop {
            let route = self.route().await?;
            let options = route.adapt(self.options());
            if route.is_multiplexed() {
                let (backend, options) = Backend::tag(options);
                let connection = route::open(&self.limits, options).await?;
                return Ok((connection, route, Some(backend)));
            }
            match route::open(&self.limits, options).await {
                Ok(mut connection) => {
                    if route == Route::Session || route::is_direct(&mut connection).await? {
                        let backend = Backend::identify(&mut connection).await;
                        return Ok((connection, route, backend));
                    }
                }
                Err(error) if route == Route::Direct && route::refuses_mark(&error) => {}
                Err(error) => return Err(error),
            }
            self.doubt(); // The name now leads to a pooler.
        }
    }

    /// Stops the query of a connection that has just been closed. If that takes long, it goes on
    /// in the background.
    pub(crate) async fn cancel(self: Arc<Self>, backend: Backend) {
        let closed = Moment::now();
        let cancelling = tokio::spawn(async move {
            sleep(CANCEL_DELAY).await;
            let stop = move || backend.stop(Moment::now().since(closed));
            if let Err(error) = self.ask(stop, CANCEL_TIMEOUT).await
                && let Some(count) = self.failed_cancels.allow()
            {
                let error = match error {
                    sqlx::Error::PoolTimedOut => "the server or its pooler did not answer".into(),
                    error => cannot_connect(error).to_string(),
                };
                tracing::warn!(error, count, "cannot cancel a query whose caller has gone");
            }
        });
        let _ = timeout(PROMPT, cancelling).await;
    }

    /// Ends once the server is sure that no reply is coming. A long query never ends this.
    pub(crate) async fn notice_loss(self: Arc<Self>, backend: Option<Backend>) {
        let Some(question) = backend.and_then(Backend::is_not_working) else {
            return std::future::pending().await;
        };
        let mut was_not_working = false;
        loop {
            let question = question.clone();
            let is_not_working = self.ask(|| question, PROMPT).await.unwrap_or(false);
            // After only one such answer, the reply might be on its way.
            if is_not_working && was_not_working {
                return;
            }
            was_not_working = is_not_working;
            sleep(SILENCE).await;
        }
    }

    /// The question is put into words only once the server is listening.
    async fn ask(
        self: &Arc<Self>,
        question: impl FnOnce() -> String + Send + 'static,
        limit: Duration,
    ) -> sqlx::Result<bool> {
        let server = Arc::clone(self);
        self.run_for(limit, async move {
            let mut spare = server.spare.lock().await;
            let mut connection = if let Some(mut kept) = spare.take()
                && let Ok(Ok(())) = timeout(QUEUE_WAIT, kept.ping()).await
            {
                kept
            } else {
                let new = timeout(PROMPT, PgConnection::connect_with(&server.options())).await;
                let mut new = new.map_err(io::Error::from)??;
                new.ping().await?;
                new
            };
            let answer = route::ask(&mut connection, &question()).await?;
            *spare = Some(connection);
            answer.try_get(0)
        })
        .await
    }

    pub(crate) fn take_spare(&self) -> Option<PgConnection> {
        self.spare.try_lock().ok()?.take()
    }

    async fn run_for<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl Future<Output = sqlx::Result<T>> + Send + 'static,
    ) -> sqlx::Result<T> {
        let task = self
            .runtime
            .spawn(async move { timeout(limit, work).await });
        let in_time = task.await.map_err(|_| sqlx::Error::PoolClosed)?;
        in_time.map_err(|_| sqlx::Error::PoolTimedOut)?
    }
}
