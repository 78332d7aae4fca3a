//! An HTTP/2 connection, and the tasks of its streams.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioIo, TokioTimer};
use pin_project_lite::pin_project;

use super::alarm::Alarm;
use super::connection::{Busy, Connection};
use super::dispatch::Dispatch;
use super::download::{self, Awaiting, Unsent};
use super::wire::Wire;
use crate::net::Order;
use crate::os::clock::Moment;

const MAX_STREAMS: u32 = 256;
/// The longest that GOAWAY waits for a moment with no open stream.
const GAP_WAIT: Duration = Duration::from_secs(1);
/// How long a client has, after the first GOAWAY, to send the requests that it had queued.
const NOTICE: Duration = Duration::from_millis(500);
/// How long a client with no open stream has to acknowledge GOAWAY.
const FAREWELL: Duration = Duration::from_secs(2);

/// Where the streams of an HTTP/2 connection run.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Streams {
    /// As tasks of the connection's runtime.
    OnRuntime,
    /// On the connection's own thread, which has a `LocalSet`.
    OnThread,
}

pub(super) async fn serve(mut wire: Wire, connection: Arc<Connection>, head_due: Moment) {
    let (link, settings) = (&connection.link, &connection.server.settings);
    wire.begin_http2();
    connection.head_due.set(head_due);
    let (counter, unsent) = Unsent::tracked();
    let dispatch = Dispatch::new(&connection, counter);
    let http = Builder::new(Executor(Arc::clone(&connection)))
        .timer(TokioTimer::new())
        .keep_alive_interval(settings.io_timeout)
        .keep_alive_timeout(settings.io_timeout)
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(settings.max_headers.try_into().unwrap_or(u32::MAX))
        .enable_connect_protocol()
        .serve_connection(TokioIo::new(wire), dispatch);
    let mut http = pin!(http);

    let mut alarm = Alarm::default();
    let mut stage = Stage::Serving;
    poll_fn(|cx| {
        loop {
            let order = link.watch(cx.waker());
            if stage == Stage::Serving && order > Order::Stay {
                stage = Stage::Choosing(Moment::now());
            }
            // Before hyper is polled, so that GOAWAY shares a write with the last response.
            if matches!(stage, Stage::Choosing(_)) && (!link.is_busy() || order >= Order::Leave) {
                stage = Stage::Warned(Moment::now());
                connection.notice_due.store(true, Relaxed);
            }
            if let Poll::Ready(result) = http.as_mut().poll(cx) {
                if let Err(error) = result {
                    tracing::debug!(peer = %connection.peer, ?error, "connection failed");
                }
                return Poll::Ready(());
            }
            if order == Order::Cut {
                return Poll::Ready(());
            }

            // While writes are blocked, the wire's own timeout is in charge.
            let blocked = connection.write_blocked.load(Relaxed);
            let (head_due, idle_since) = match (blocked, link.is_busy()) {
                (true, _) => (Moment::NEVER, Moment::NEVER),
                (false, true) => (connection.head_due.get(), Moment::NEVER),
                (false, false) => (connection.head_due.get(), link.last_active.get()),
            };
            let due = match stage {
                Stage::Serving => connection.expires.min(idle_since + settings.idle_timeout),
                Stage::Choosing(since) => since + GAP_WAIT,
                Stage::Warned(since) => since + NOTICE,
                Stage::Going(since) if unsent.any() => idle_since.max(since) + settings.io_timeout,
                Stage::Going(since) => idle_since.max(since) + FAREWELL,
            };
            ready!(alarm.poll(cx, due.min(head_due)));
            stage = match stage {
                _ if head_due < due => return Poll::Ready(()),
                Stage::Serving => Stage::Choosing(Moment::now()),
                Stage::Choosing(_) => {
                    connection.notice_due.store(true, Relaxed);
                    Stage::Warned(Moment::now())
                }
                Stage::Warned(_) => {
                    connection.notice_due.store(false, Relaxed);
                    http.as_mut().graceful_shutdown();
                    Stage::Going(Moment::now())
                }
                Stage::Going(_) => return Poll::Ready(()),
            };
        }
    })
    .await;
}

/// How far a connection is toward closing, and since when.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Serving,
    /// Waiting for a gap between calls. hyper's client, and so tonic's, fails the next call that it
    /// is given if GOAWAY reaches it during one.
    Choosing(Moment),
    /// GOAWAY with no ping. The h2 crate's client answers a ping ahead of the requests that it has
    /// queued, and the server would take that answer to mean that no more are coming.
    Warned(Moment),
    /// GOAWAY, a ping, and GOAWAY again, so requests already on their way are still served.
    Going(Moment),
}

#[derive(Clone)]
struct Executor(Arc<Connection>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, stream: F) {
        let task = StreamTask {
            stream,
            starved_since: Moment::NEVER,
            alarm: Alarm::default(),
            busy: Busy::new(&self.0),
        };
        match self.0.server.streams {
            Streams::OnRuntime => tokio::spawn(task),
            Streams::OnThread => tokio::task::spawn_local(task),
        };
    }
}

pin_project! {
    /// Drives one stream, and resets it if the client gives its response no flow-control window.
    struct StreamTask<F> {
        #[pin]
        stream: F,
        starved_since: Moment,
        alarm: Alarm,
        busy: Busy,
    }
}

impl<F: Future<Output = ()>> Future for StreamTask<F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let (progress, awaiting) = download::observe(|| this.stream.poll(cx));
        match awaiting {
            _ if progress.is_ready() => return progress,
            Some(Awaiting::Peer) => *this.starved_since = Moment::now(),
            Some(Awaiting::Handler) => *this.starved_since = Moment::NEVER,
            None => {}
        }
        let timeout = this.busy.0.server.settings.io_timeout;
        this.alarm.poll(cx, *this.starved_since + timeout)
    }
}
