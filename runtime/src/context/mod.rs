//! What travels with a request: its id, its trace, its deadline and its route.

mod body;
mod carry;
mod current;
mod forwarded;
pub(crate) mod grpc_headers;
mod id;
mod retry_after;
mod route;
mod timeout;
pub(crate) mod trace;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub(crate) use self::body::BodyFailure;
use self::body::BodyState;
pub use self::carry::Context;
pub(crate) use self::current::{Activity, RequestScope, current, scope, with_current};
pub(crate) use self::forwarded::ForwardedHeaders;
pub(crate) use self::id::{REQUEST_ID, RequestId};
pub(crate) use self::retry_after::retry_after;
pub(crate) use self::route::{Route, RouteSlot};
pub use self::timeout::RequestTimeout;
use self::trace::Trace;
use crate::code::Code;
use crate::memory::Account;
use crate::os::clock::{AtomicMoment, Moment, nanos};

#[derive(Debug)]
pub(crate) struct RequestContext {
    pub(crate) id: RequestId,
    pub(crate) trace: Trace,
    pub(crate) forwarded: ForwardedHeaders,
    pub(crate) started: Moment,
    /// Set once the request is routed.
    pub(crate) route: RouteSlot,
    /// The status that a gRPC method gave, where layers stand between it and the connection.
    pub(crate) grpc_code: OnceLock<Code>,
    pub(crate) body: BodyState,
    /// Its connection's, which pays for the bodies of its outbound calls too.
    pub(crate) account: Option<Arc<Account>>,
    deadline: AtomicMoment,
    /// The nanoseconds that the deadline was set from.
    timeout: AtomicU64,
}

impl RequestContext {
    #[inline]
    pub(crate) fn new(
        id: RequestId,
        trace: Trace,
        started: Moment,
        timeout: Option<Duration>,
    ) -> Self {
        let timeout = timeout.unwrap_or(Duration::MAX);
        Self {
            id,
            trace,
            forwarded: ForwardedHeaders::default(),
            started,
            route: RouteSlot::default(),
            grpc_code: OnceLock::new(),
            body: BodyState::default(),
            account: None,
            deadline: AtomicMoment::new(started + timeout),
            timeout: AtomicU64::new(nanos(timeout)),
        }
    }

    /// For a connection to a named listener, which stands for all that is asked over it.
    pub(crate) fn for_connection(
        listener: Arc<str>,
        accepted: Moment,
        account: Arc<Account>,
    ) -> Self {
        Self {
            account: Some(account),
            route: RouteSlot::new(Some(Route::Listener(listener))),
            ..Self::new(RequestId::random(), Trace::unsampled(), accepted, None)
        }
    }

    /// The same request, for work that must outlast its deadline.
    pub(crate) fn detached(&self) -> Self {
        Self {
            route: self.route.clone(),
            forwarded: self.forwarded.clone(),
            account: self.account.clone(),
            ..Self::new(self.id.clone(), self.trace.clone(), self.started, None)
        }
    }

    pub(crate) fn route(&self) -> Option<&str> {
        self.route.get().map(Route::as_str)
    }

    pub(crate) fn is_grpc(&self) -> bool {
        matches!(self.route.get(), Some(Route::Grpc(_)))
    }

    /// [`Moment::NEVER`] if there is none.
    #[inline]
    pub(crate) fn deadline(&self) -> Moment {
        self.deadline.get()
    }

    #[inline]
    pub(crate) fn set_timeout(&self, timeout: Option<Duration>) {
        let timeout = timeout.unwrap_or(Duration::MAX);
        self.timeout.store(nanos(timeout), Relaxed);
        self.deadline.set(self.started + timeout);
    }

    /// Gives the request its whole timeout again, counted from `start`.
    pub(crate) fn restart_timeout(&self, start: Moment) {
        let timeout = Duration::from_nanos(self.timeout.load(Relaxed));
        self.deadline.set(start + timeout);
    }
}

/// The id of the request being served: the client's `x-request-id`, or one that Bosun made.
///
/// It is known in handlers, layers, response streams, pool jobs, [`Tasks`](crate::Tasks) and
/// [WebSockets](crate::ws). [`Context`] takes it into any other task.
pub fn request_id() -> Option<String> {
    with_current(|request| request.id.to_string())
}

/// When the request being served times out, if it does.
///
/// It is known where [`request_id`] is.
pub fn deadline() -> Option<Instant> {
    with_current(RequestContext::deadline)
        .filter(|&deadline| deadline != Moment::NEVER)
        .map(Moment::to_instant)
}
