//! Runs a handler for each connection, and applies the closing rules around it.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::Poll;

use bosun_context::error::Result;
use bosun_context::{RequestContext, RequestScope};
use bosun_engine::net::{
    self, Action, CloseSignal, Closer, ConnectionState, Executor, Protocol, ProtocolWorker,
};
use bosun_engine::os::clock::{Moment, Throttle};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Connection;
use super::flags::WatchFlags;

pub type ConnectionHandler =
    Box<dyn Fn(Connection) -> BoxFuture<'static, Result<()>> + Send + Sync>;

pub struct TcpProtocol {
    name: Arc<str>,
    handler: ConnectionHandler,
    access_log: bool,
    errors_logged: Throttle,
}

impl TcpProtocol {
    pub fn new(name: &str, handler: ConnectionHandler, access_log: bool) -> Self {
        Self {
            name: name.into(),
            handler,
            access_log,
            errors_logged: Throttle::default(),
        }
    }

    async fn run(&self, connection: net::Connection, closer: &mut Closer) {
        let (state, flags) = (Arc::clone(connection.state()), Arc::<WatchFlags>::default());
        // The server may be the first to send, and the protocol cannot tell a client to stop
        // writing.
        closer.opened();
        closer.expect_input();
        state.handle.pin_to_worker();

        let connection = Connection::new(connection, Arc::clone(&flags));
        let handler = async {
            let outcome = AssertUnwindSafe(async { (self.handler)(connection).await });
            self.report(outcome.catch_unwind().await.ok(), &state, &flags);
        };
        let mut handler = pin!(Some(handler));
        let (name, account) = (Arc::clone(&self.name), Arc::clone(&state.account));
        let context = RequestContext::for_connection(name, state.accepted, account);
        let mut scope = RequestScope::new(Arc::new(context));
        poll_fn(|cx| {
            if let Some(running) = handler.as_mut().as_pin_mut() {
                flags.is_watched.store(true, Relaxed);
                if scope.enter(|| running.poll(cx)).is_ready() {
                    handler.set(None);
                }
                flags.is_watched.swap(false, SeqCst);
            }
            while let Poll::Ready(action) = closer.poll(cx) {
                if action != Action::Shutdown {
                    return Poll::Ready(());
                }
                end_reads(&state, &flags, closer);
            }
            // The handler may have moved the connection to a task of its own.
            match handler.is_none() && state.is_released() {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
        if self.access_log {
            scope.enter(|| self.log(&state));
        }
    }

    /// `outcome` is `None` after a panic, which the panic hook has logged.
    fn report(&self, outcome: Option<Result<()>>, state: &ConnectionState, flags: &WatchFlags) {
        let (stats, listener, peer) = (state.service.listener(), &*self.name, state.peer);
        match outcome {
            None => stats.panics.increment(),
            Some(Ok(())) => {}
            Some(Err(error)) if flags.has_failed.load(Relaxed) => {
                tracing::debug!(listener, %peer, %error, "connection failed");
            }
            Some(Err(error)) => {
                stats.errors.increment();
                // The log is throttled, since a peer can cause such an error with a malformed
                // frame.
                if let Some(count) = self.errors_logged.allow() {
                    tracing::warn!(listener, %peer, %error, count, "connection handler failed");
                }
            }
        }
    }

    fn log(&self, state: &ConnectionState) {
        tracing::info!(
            target: "bosun::access",
            listener = &*self.name,
            duration_ms = Moment::now().since(state.accepted).as_micros() as f64 / 1e3,
            peer = %state.peer,
            "connection"
        );
    }
}

/// Fails an idle connection's reads, and leaves it open for whatever its handler has to finish.
///
/// Reporting an end of stream instead would let the handler take half a message for a whole
/// message.
fn end_reads(state: &ConnectionState, flags: &WatchFlags, closer: &mut Closer) {
    let _ = flags.read_error.set(match state.handle.signal() {
        signal if signal >= CloseSignal::Drain => ErrorKind::ConnectionAborted,
        _ => ErrorKind::TimedOut,
    });
    state.handle.begin_request();
    closer.opened();
    state.wake_reader();
}

impl Protocol for TcpProtocol {
    fn start(self: Arc<Self>, _: Executor) -> Arc<dyn ProtocolWorker> {
        self
    }
}

impl ProtocolWorker for TcpProtocol {
    fn serve(self: Arc<Self>, io: net::Connection, closer: &mut Closer) -> BoxFuture<'_, ()> {
        Box::pin(async move { self.run(io, closer).await })
    }
}
