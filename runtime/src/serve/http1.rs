//! An HTTP/1 connection.
//!
//! While requests come, hyper drives it. Once it has been quiet for a moment, hyper's state and
//! buffers are dropped, and it rests until the client speaks again. Only a resting connection is
//! closed for being idle, so a busy client never has its next request race with a close: it is told
//! with `Connection: close` instead.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use hyper::server::conn::http1::Builder;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;

use super::alarm::Alarm;
use super::connection::Connection;
use super::dispatch::Dispatch;
use super::download::Unsent;
use super::wire::Wire;
use crate::net::{Order, Roster};
use crate::os::clock::Moment;

/// A connection that has been busy for long waits as long before it rests, up to this. Its timer
/// then seldom fires.
const MOST_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn serve(mut wire: Wire, connection: Arc<Connection>, mut head_due: Moment) {
    let settings = &connection.server.settings;
    loop {
        connection.head_due.set(head_due);
        // Boxed, or a resting connection would keep the space for it.
        let Some(rested) = Box::pin(converse(wire, &connection)).await else {
            return;
        };
        wire = rested;
        let idle_due = connection.link.last_active.get() + settings.idle_timeout;
        if wire.ahead().is_empty() && !wire.read_ahead(idle_due).await {
            let _ = wire.shutdown().await;
            return;
        }
        head_due = Moment::now() + settings.header_timeout;
    }
}

enum End {
    Quiet,
    Closed(hyper::Result<()>),
    Dropped,
}

/// Serves requests until the connection is quiet, and gives it back. `None` if it is finished.
async fn converse(wire: Wire, connection: &Arc<Connection>) -> Option<Wire> {
    /// The most that is read at once, and the unwritten bytes at which a response is held back.
    const BUFFER: usize = 192 * 1024;
    let (link, settings) = (&connection.link, &connection.server.settings);
    let most_patience = MOST_PATIENCE
        .min(settings.header_timeout / 2)
        .min(settings.idle_timeout);
    let began = Moment::now();
    let mut http = Builder::new()
        .header_read_timeout(None)
        // Copying a response into one buffer costs less than `writev` and hyper's queue for it.
        .writev(false)
        .max_header_size(settings.max_headers)
        .max_buf_size(BUFFER.max(2 * settings.max_headers))
        .serve_connection(
            TokioIo::new(wire),
            Dispatch::new(connection, Unsent::default()),
        )
        .with_upgrades();

    let mut alarm = Alarm::default();
    let end = poll_fn(|cx| {
        if let Poll::Ready(result) = Pin::new(&mut http).poll(cx) {
            return Poll::Ready(End::Closed(result));
        }
        let order = link.watch(cx.waker());
        if order == Order::Cut {
            return Poll::Ready(End::Dropped);
        }
        if link.is_busy() || connection.write_blocked.load(Relaxed) {
            return Poll::Pending;
        }
        // Part of a later request's head is found on going quiet, and gets its own timeout then.
        match connection.head_due.get() {
            Moment::NEVER => {
                let last_active = link.last_active.get();
                let patience = match order {
                    Order::Leave => Roster::QUIET,
                    _ => last_active.since(began).max(Roster::QUIET),
                };
                let due = last_active + patience.min(most_patience);
                alarm.poll(cx, due).map(|()| End::Quiet)
            }
            due => alarm.poll(cx, due).map(|()| End::Dropped),
        }
    })
    .await;

    let Some(parts) = http.into_parts() else {
        link.upgrade();
        return None;
    };
    let (mut wire, unused) = (parts.io.into_inner(), parts.read_buf);
    match end {
        End::Quiet => {
            wire.unread(&unused);
            return Some(wire);
        }
        End::Closed(Err(error)) if !error.is_parse() => {
            tracing::debug!(peer = %connection.peer, ?error, "connection failed");
        }
        End::Closed(result) => {
            if result.is_err() || !unused.is_empty() || connection.body_unread.load(Relaxed) {
                drop(unused);
                wire.linger().await;
            }
        }
        End::Dropped => {}
    }
    None
}
