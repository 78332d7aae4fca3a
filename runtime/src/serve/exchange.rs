//! A request from its first header to its response's last byte, and its record afterwards.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use http::{Method, StatusCode};
use tonic::Code;

use super::connection::Connection;
use super::head::{Ending, Head};
use crate::context::{Carried, RequestContext};
use crate::error;
use crate::os::clock::Moment;
use crate::stats::{KnownMethod, Outcome};

#[derive(Clone, Copy)]
pub(super) enum Protocol {
    Http(KnownMethod),
    Grpc,
}

/// Held first by the handler's future and then by the response's body. Dropping it records the
/// request, so each is counted exactly once however it ends.
pub(super) struct Exchange {
    pub(super) connection: Arc<Connection>,
    /// How the request will be recorded if it ends now.
    outcome: Outcome,
    request: Carried,
    /// Kept only for a span or the access log.
    head: Option<Box<Head>>,
    has_place: bool,
}

/// User code panicked. The panic hook has logged it.
pub(super) struct Panicked;

impl Exchange {
    #[inline]
    pub(super) fn begin(
        connection: &Arc<Connection>,
        context: Arc<RequestContext>,
        protocol: Protocol,
        head: Option<Box<Head>>,
    ) -> Self {
        connection.link.begin();
        Self {
            connection: Arc::clone(connection),
            outcome: match protocol {
                Protocol::Http(method) => Outcome::Http(method, error::client_left()),
                Protocol::Grpc => Outcome::Grpc(Code::Cancelled),
            },
            request: Carried::new(context),
            head,
            has_place: false,
        }
    }

    #[inline]
    pub(super) fn context(&self) -> &Arc<RequestContext> {
        self.request.get().expect("an exchange carries its request")
    }

    #[inline]
    pub(super) fn is_grpc(&self) -> bool {
        matches!(self.outcome, Outcome::Grpc(_))
    }

    #[inline]
    pub(super) fn is_head(&self) -> bool {
        matches!(self.outcome, Outcome::Http(method, _) if method == (&Method::HEAD).into())
    }

    #[inline]
    pub(super) fn set_status(&mut self, status: StatusCode) {
        if let Outcome::Http(_, recorded) = &mut self.outcome {
            *recorded = status;
        }
    }

    pub(super) fn set_code(&mut self, code: Code) {
        self.outcome = Outcome::Grpc(code);
    }

    /// Runs `work` as this request: logs carry its id, and a panic fails it alone.
    #[inline]
    pub(super) fn run<T>(&mut self, work: impl FnOnce() -> T) -> Result<T, Panicked> {
        self.request
            .enter(|| catch_unwind(AssertUnwindSafe(work)).map_err(|_| Panicked))
    }

    /// Counts it against `BOSUN_MAX_REQUESTS`, if there is room.
    #[inline]
    pub(super) fn take_place(&mut self) -> bool {
        self.has_place = self.connection.server.places.take(self.connection.worker);
        self.has_place
    }

    #[inline]
    pub(super) fn leave_place(&mut self) {
        if std::mem::take(&mut self.has_place) {
            let connection = &self.connection;
            connection.server.places.give_back(connection.worker);
        }
    }

    fn record(&self, now: Moment) {
        let (server, context) = (&self.connection.server, self.context());
        let mut requests = self.connection.stats().requests.lock();
        // A gRPC path is the client's text until the service shows that it has such a method.
        let route = context.route().filter(|path| match self.outcome {
            Outcome::Http(..) | Outcome::Grpc(Code::Ok) => true,
            Outcome::Grpc(_) => requests.has_route(path) || server.grpc.declares(path),
        });
        let duration = now.since(context.started);
        requests.record(route, self.outcome.clone(), duration);
        drop(requests);
        if let Some(head) = &self.head {
            let ending = Ending {
                connection: &self.connection,
                context,
                route,
                outcome: &self.outcome,
                duration,
            };
            self.request.clone().enter(|| head.report(&ending));
        }
    }
}

impl Drop for Exchange {
    #[inline]
    fn drop(&mut self) {
        let now = Moment::now();
        self.leave_place();
        self.record(now);
        // No wake-up: on HTTP/1 this is the connection's own task, and on HTTP/2 the stream's task
        // keeps the connection busy for longer.
        let link = &self.connection.link;
        link.last_active.set(now);
        link.end();
    }
}
