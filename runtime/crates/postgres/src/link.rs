//! One connection to the server, and what is known of its state.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use bosun_engine::os::clock::Moment;
use futures_util::StreamExt;
use sqlx::postgres::{PgQueryResult, PgRow, PgStatement, PgTransactionManager, PgTypeInfo};
use sqlx::{Connection, Describe, Executor, PgConnection, Postgres, Row, SqlStr};
use sqlx_core::transaction::TransactionManager;
use tokio::task::yield_now;
use tokio::time::timeout;

use crate::errors::sqlstate;
use crate::health::{Health, State};
use crate::query::{BATCH, Query, Sink};
use crate::route::{Route, ask};
use crate::server::Server;

/// A connection that has been idle for this long is checked before it is used, for as long again.
const IDLE: Duration = Duration::from_millis(500);
/// How long a query that nobody waits for may still take. Most end sooner, and their connections
/// are kept.
const GRACE: Duration = Duration::from_millis(250);
/// sqlx reads on for as long as rows are there, so a large result would hold up its reactor.
const BATCHES_IN_A_TURN: usize = 512;

pub(crate) struct Link {
    raw: PgConnection,
    pub(crate) route: Route,
    health: Health,
    /// A statement may have begun a transaction that sqlx does not know of.
    pub(crate) may_be_in_transaction: bool,
    /// Bosun has put a transaction around one statement, and has yet to end it.
    pub(crate) owes_commit: bool,
    pub(crate) expires: Moment,
    pub(crate) last_used: Moment,
    last_checked: Moment,
}

impl Link {
    pub(crate) async fn open(server: &Arc<Server>) -> sqlx::Result<Box<Self>> {
        let began = Moment::now();
        let (raw, route, backend) = server.connect().await?;
        // Connections that open together are not all replaced together.
        let lifetime = server.limits.get_max_lifetime();
        let lifetime = lifetime.map(|most| most - (most / 10).mul_f64(fastrand::f64()));
        let now = Moment::now();
        Ok(Box::new(Self {
            raw,
            route,
            health: Health::new(Arc::clone(server), backend),
            may_be_in_transaction: false,
            owes_commit: false,
            expires: lifetime.map_or(Moment::NEVER, |lifetime| now + lifetime),
            last_used: now,
            last_checked: began,
        }))
    }

    /// Sends a query as it is.
    pub(crate) async fn send(
        &mut self,
        query: &mut Query,
        sink: &mut impl Sink,
    ) -> sqlx::Result<()> {
        let mut steps = self.raw.fetch_many(query);
        for batches in 1_usize.. {
            // Gives whether there is more to read.
            let mut room = BATCH;
            let batch = poll_fn(|cx| {
                while room > 0 {
                    match steps.poll_next_unpin(cx)? {
                        Poll::Ready(Some(step)) => sink.put(step),
                        Poll::Ready(None) => return Poll::Ready(Ok(false)),
                        Poll::Pending if room == BATCH => return Poll::Pending,
                        Poll::Pending => break,
                    }
                    room -= 1;
                }
                Poll::Ready(Ok(true))
            });
            if !self.health.watch(batch).await? {
                break;
            }
            sink.flush().await;
            if batches.is_multiple_of(BATCHES_IN_A_TURN) {
                yield_now().await;
            }
        }
        self.health.state = State::Ready;
        Ok(())
    }

    /// Runs a statement of Bosun's own that returns a row.
    pub(crate) async fn ask(&mut self, sql: &str) -> sqlx::Result<PgRow> {
        self.health.finish(ask(&mut self.raw, sql)).await
    }

    /// Runs a statement of Bosun's own.
    pub(crate) async fn tell(&mut self, sql: &str) -> sqlx::Result<()> {
        (self.send(&mut Query::text(sql), &mut PgQueryResult::default())).await
    }

    /// Ends the transaction that Bosun put around a statement, as the server would have ended the
    /// statement's own: `COMMIT` rolls back if the statement failed.
    pub(crate) async fn settle(&mut self) -> sqlx::Result<()> {
        if self.owes_commit {
            self.health.finish(self.raw.flush()).await?;
            // Even a commit that fails ends the transaction. One that is dropped may be unsent.
            let committed = self.tell("COMMIT").await;
            self.owes_commit = false;
            committed?;
        }
        Ok(())
    }

    pub(crate) async fn is_in_transaction(&mut self) -> sqlx::Result<bool> {
        if self.may_be_in_transaction && !self.raw.is_in_transaction() {
            let row = self.ask("SELECT now() <> statement_timestamp()").await?;
            self.may_be_in_transaction = row.try_get(0)?;
        }
        Ok(self.may_be_in_transaction || self.raw.is_in_transaction())
    }

    /// Begins a transaction or, inside one, a savepoint.
    pub(crate) async fn begin(&mut self, statement: Option<SqlStr>) -> sqlx::Result<()> {
        self.settle().await?;
        let begin = PgTransactionManager::begin(&mut self.raw, statement);
        self.health.finish(begin).await
    }

    pub(crate) async fn commit(&mut self) -> sqlx::Result<()> {
        (self
            .health
            .finish(PgTransactionManager::commit(&mut self.raw)))
        .await
    }

    pub(crate) async fn rollback(&mut self) -> sqlx::Result<()> {
        (self
            .health
            .finish(PgTransactionManager::rollback(&mut self.raw)))
        .await
    }

    /// The rollback is sent with whatever is sent next.
    pub(crate) fn queue_rollback(&mut self) {
        PgTransactionManager::start_rollback(&mut self.raw);
        self.health.mark_busy();
    }

    pub(crate) async fn prepare(
        &mut self,
        sql: SqlStr,
        parameters: &[PgTypeInfo],
    ) -> sqlx::Result<PgStatement> {
        (self.health.finish(self.raw.prepare_with(sql, parameters))).await
    }

    pub(crate) async fn describe(&mut self, sql: SqlStr) -> sqlx::Result<Describe<Postgres>> {
        self.health.finish(self.raw.describe(sql)).await
    }

    /// For code that may leave the connection in any state.
    pub(crate) fn raw(&mut self) -> &mut PgConnection {
        self.may_be_in_transaction = true;
        self.health.mark_busy();
        &mut self.raw
    }

    /// Whether no transaction is open, and no reply unread.
    pub(crate) fn is_clean(&self) -> bool {
        self.health.state == State::Ready
            && !(self.owes_commit || self.may_be_in_transaction || self.raw.is_in_transaction())
    }

    /// Makes a link clean. Otherwise closes the link, and stops any query of its on the server.
    pub(crate) async fn recover(mut self: Box<Self>) -> Option<Box<Self>> {
        let finishing = async {
            while let Err(error) = self.health.finish(self.raw.flush()).await {
                // An abandoned query's own error is nobody's concern.
                if self.health.state == State::Broken || sqlstate(&error).is_none() {
                    return Err(error);
                }
            }
            self.settle().await?;
            self.is_in_transaction().await
        };
        match timeout(GRACE, finishing).await {
            Ok(Ok(false)) => return Some(self),
            Ok(Ok(true)) => close(self.raw).await,
            // The server may not know that the connection is lost.
            Ok(Err(_)) | Err(_) => {
                drop(self.raw);
                self.health.server.cancel(self.health.backend?).await;
            }
        }
        None
    }

    pub(crate) fn needs_check(&self, now: Moment) -> bool {
        now.since(self.last_used) >= IDLE || now >= self.expires || self.is_doubted()
    }

    fn is_doubted(&self) -> bool {
        self.last_checked <= self.health.server.doubted.get()
    }

    /// Whether the connection is still worth using.
    pub(crate) async fn check(&mut self) -> bool {
        let now = Moment::now();
        let has_failed_over = self.is_doubted() && self.health.server.has_primary.load(Relaxed);
        self.last_checked = now;
        let checking = async {
            if !has_failed_over {
                return self.raw.ping().await.is_ok();
            }
            let row = ask(&mut self.raw, IS_READ_ONLY).await;
            let is_read_only = row.and_then(|row| row.try_get(0));
            if matches!(is_read_only, Ok(true)) {
                tracing::info!("closing a read-only connection to PostgreSQL");
            }
            matches!(is_read_only, Ok(false))
        };
        now < self.expires && timeout(IDLE, checking).await.unwrap_or(false)
    }

    pub(crate) async fn close(self: Box<Self>) {
        close(self.raw).await;
    }
}

pub(crate) const IS_READ_ONLY: &str = "SELECT current_setting('transaction_read_only')::bool";

/// Says goodbye if that can be done at once, which keeps the server's log quiet.
pub(crate) async fn close(connection: PgConnection) {
    let _ = timeout(Duration::from_millis(50), connection.close()).await;
}
