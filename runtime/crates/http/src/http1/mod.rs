//! An HTTP/1 connection.
//!
//! While requests arrive, hyper drives the connection. Once the connection has been quiet for a
//! moment, hyper's state and buffers are dropped until the client sends again. A busy client is
//! told to leave with `Connection: close`, so its next request never races with a close.

mod buffers;
mod input;
mod io;

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use bosun_engine::net::{Closer, Connection, QUIET};
use bosun_engine::os::clock::Moment;
use bosun_engine::os::timer::Timer;
use bosun_engine::stats::Limit;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper_util::rt::TokioIo;

pub(crate) use self::io::Http1Io;
use self::io::Shared;
use super::dispatch::Dispatch;
use super::request_body::RawBody;
use super::response_body::ResponseBody;
use super::response_future::ResponseFuture;
use super::server::ServedConnection;

/// The most that is read at once, and the unwritten bytes at which a response is held back.
const BUFFER: usize = 128 * 1024;
/// A quiet connection keeps its buffers for as long as it had been busy, up to this time. A busy
/// connection's timer then seldom fires.
const KEEP_BUFFERS: Duration = Duration::from_secs(2);

pub(super) async fn serve(
    mut connection: Connection,
    closer: &mut Closer,
    http: Arc<ServedConnection>,
) {
    // The future is boxed, so that an idle connection does not keep the space for hyper's state.
    while let Some((idle, has_input)) = Box::pin(serve_active(connection, closer, &http)).await {
        connection = idle;
        if !has_input && closer.peek(&mut connection).await.is_none() {
            return;
        }
    }
}

enum SessionEnd {
    Quiet,
    Finished(hyper::Result<()>),
    Closed,
}

/// Serves requests until the connection is quiet. Returns the connection, and whether part of a
/// request is waiting in it. Returns `None` if the protocol has ended.
async fn serve_active(
    connection: Connection,
    closer: &mut Closer,
    http: &Arc<ServedConnection>,
) -> Option<(Connection, bool)> {
    let (net, settings) = (&http.net, http.settings());
    let shared = Arc::new(Shared::default());
    let service = HyperService {
        dispatch: RefCell::new(Dispatch::new(http)),
        http: Arc::clone(http),
        shared: Arc::clone(&shared),
    };
    let io = Http1Io::new(connection, Arc::clone(http), Arc::clone(&shared));
    let mut hyper = Builder::new()
        .header_read_timeout(None)
        // Copying a response into one buffer costs less than `writev` and hyper's queue for it.
        .writev(false)
        .max_header_size(settings.max_headers)
        .max_buf_size(BUFFER.max(2 * settings.max_headers))
        .serve_connection(TokioIo::new(io), service)
        .with_upgrades();

    let (began, mut timer) = (Moment::now(), Timer::default());
    let longest = KEEP_BUFFERS.min(settings.header_timeout / 2);
    let end = poll_fn(|cx| {
        if let Poll::Ready(result) = Pin::new(&mut hyper).poll(cx) {
            return Poll::Ready(SessionEnd::Finished(result));
        }
        shared.after_poll(cx, http);
        if closer.poll(cx).is_ready() {
            return Poll::Ready(SessionEnd::Closed);
        }
        // With a body unread, only hyper knows that what follows is not a request.
        let is_in_request = shared.is_in_head() || http.must_close.load(Relaxed);
        if !net.handle.is_idle() || net.is_write_blocked() || is_in_request {
            return Poll::Pending;
        }
        if shared.have_buffers_grown() && !net.account.budget().usage().has_plenty() {
            return Poll::Ready(SessionEnd::Quiet);
        }
        let last_active = net.handle.last_active.get();
        let due = last_active + last_active.since(began).max(QUIET).min(longest);
        match timer.is_armed_for(due) {
            true => Poll::Pending,
            false => timer.poll(cx, due).map(|()| SessionEnd::Quiet),
        }
    })
    .await;

    let Some(parts) = hyper.into_parts() else {
        net.handle.upgrade();
        closer.expect_input();
        return None;
    };
    let (mut connection, unused) = (parts.io.into_inner().into_connection(), parts.read_buf);
    match end {
        // hyper reveals a pipelined request's partial headers only now, so their timeout starts
        // now.
        SessionEnd::Quiet => {
            let has_input = connection.unread(&unused);
            return Some((connection, has_input));
        }
        SessionEnd::Finished(Err(error)) if !error.is_parse() && !http.must_close.load(Relaxed) => {
            tracing::debug!(peer = %net.peer, ?error, "connection failed");
        }
        SessionEnd::Finished(result) => {
            if result.as_ref().is_err_and(hyper::Error::is_parse_too_large) {
                net.report(Limit::MaxHeaders);
            }
            if result.is_err() || !unused.is_empty() || http.must_close.load(Relaxed) {
                closer.expect_input();
            }
        }
        SessionEnd::Closed => {}
    }
    None
}

struct HyperService {
    /// hyper calls a service by shared reference.
    dispatch: RefCell<Dispatch>,
    http: Arc<ServedConnection>,
    shared: Arc<Shared>,
}

impl hyper::service::Service<Request<Incoming>> for HyperService {
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = ResponseFuture;

    fn call(&self, request: Request<Incoming>) -> ResponseFuture {
        self.shared.head_ended(&self.http.net);
        self.http.has_unstarted.store(true, Relaxed);
        let request = RawBody::http1(request, &self.http);
        self.dispatch.borrow_mut().call(request, false)
    }
}
