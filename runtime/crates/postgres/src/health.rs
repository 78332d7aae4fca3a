//! Whether a connection is ready for a query, as each exchange on it shows.
//!
//! Any future may be dropped half-way. So an exchange first marks the connection as busy, and only
//! one that ends well takes the mark off.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, Sleep, sleep};

use crate::backend::Backend;
use crate::errors::{connection_lost, ends_connection, is_read_only, sqlstate};
use crate::server::Server;

/// A wait that outlasts two of these ticks makes Bosun ask the server about it.
const TICK: Duration = Duration::from_secs(2);

pub(crate) struct Health {
    pub(crate) server: Arc<Server>,
    pub(crate) backend: Option<Backend>,
    pub(crate) state: State,
    /// Runs on from one query to the next, so that a query sets no timer.
    tick: Pin<Box<Sleep>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Ready,
    /// A request may be unsent, or a reply unread.
    Busy,
    Broken,
}

impl Health {
    pub(crate) fn new(server: Arc<Server>, backend: Option<Backend>) -> Self {
        Self {
            server,
            backend,
            state: State::Ready,
            tick: Box::pin(sleep(TICK)),
        }
    }

    pub(crate) fn mark_busy(&mut self) {
        if self.state == State::Ready {
            self.state = State::Busy;
        }
    }

    /// Waits for a part of an exchange, unless the server says that no reply is coming.
    pub(crate) async fn watch<T>(
        &mut self,
        part: impl Future<Output = sqlx::Result<T>>,
    ) -> sqlx::Result<T> {
        if self.state == State::Broken {
            return Err(connection_lost());
        }
        self.mark_busy();
        let (mut part, mut ticks) = (pin!(part), 0);
        let mut loss = None::<BoxFuture<()>>;
        let result = poll_fn(|cx| {
            if let Poll::Ready(result) = part.as_mut().poll(cx) {
                return Poll::Ready(result);
            }
            while ticks < 2 {
                ready!(self.tick.as_mut().poll(cx));
                self.tick.as_mut().reset(Instant::now() + TICK);
                ticks += 1;
            }
            let notice = || Arc::clone(&self.server).notice_loss(self.backend).boxed();
            ready!(loss.get_or_insert_with(notice).poll_unpin(cx));
            Poll::Ready(Err(connection_lost()))
        });
        result.await.inspect_err(|error| self.note(error))
    }

    /// Waits for a whole exchange.
    pub(crate) async fn finish<T>(
        &mut self,
        all: impl Future<Output = sqlx::Result<T>>,
    ) -> sqlx::Result<T> {
        let value = self.watch(all).await?;
        self.state = State::Ready;
        Ok(value)
    }

    fn note(&mut self, error: &sqlx::Error) {
        // A statement's name can be taken only if the route is no longer what it was.
        let is_name_taken = sqlstate(error) == Some("42P05");
        if ends_connection(error) || is_name_taken || matches!(error, sqlx::Error::Protocol(_)) {
            self.state = State::Broken;
            self.server.doubt();
        } else if is_read_only(error) {
            self.server.refused_write.store(true, Relaxed);
        }
    }
}
