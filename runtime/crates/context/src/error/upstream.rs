//! What other libraries' errors say about a call to a database or another service.

use std::error::Error;

use axum::BoxError;

/// Names the upstream in the log.
#[derive(Debug, thiserror::Error)]
#[error("calling {0}")]
pub struct Calling(pub String, #[source] pub BoxError);

pub(super) enum UpstreamFailure {
    TimedOut,
    /// With what the client is told.
    Unavailable(&'static str),
}

#[cfg(feature = "grpc")]
const UNAVAILABLE: UpstreamFailure =
    UpstreamFailure::Unavailable("a service that this one needs is unavailable");

#[cfg_attr(not(feature = "grpc"), allow(unused_variables))]
pub(super) fn classify(error: &(dyn Error + 'static)) -> Option<UpstreamFailure> {
    #[cfg(feature = "postgres")]
    if error
        .downcast_ref()
        .is_some_and(super::database::is_unavailable)
    {
        return Some(UpstreamFailure::Unavailable("the database is unavailable"));
    }
    #[cfg(feature = "grpc")]
    match error.downcast_ref().map(tonic::Status::code) {
        Some(tonic::Code::DeadlineExceeded) => return Some(UpstreamFailure::TimedOut),
        Some(tonic::Code::Unavailable) => return Some(UNAVAILABLE),
        _ => {}
    }
    #[cfg(feature = "client")]
    match as_reqwest(error) {
        Some(error) if error.is_connect() => return Some(UNAVAILABLE),
        Some(error) if error.is_timeout() => return Some(UpstreamFailure::TimedOut),
        Some(error) if is_lost_connection(error) => return Some(UNAVAILABLE),
        Some(error) => match error.status().map(|status| status.as_u16()) {
            Some(502 | 503) => return Some(UNAVAILABLE),
            Some(504) => return Some(UpstreamFailure::TimedOut),
            _ => {}
        },
        _ => {}
    }
    None
}

/// A cause as the log is to show it.
pub(super) fn for_log(cause: BoxError) -> BoxError {
    #[cfg(feature = "postgres")]
    let cause = super::database::database_for_log(cause);
    #[cfg(feature = "grpc")]
    if let Some(status) = cause.downcast_ref::<tonic::Status>()
        && status.source().is_none()
        && let Some(upstream) = crate::grpc_headers::upstream(status.metadata().as_ref())
    {
        return Calling(upstream.to_owned(), cause).into();
    }
    cause
}

/// Whether a request under way failed with its connection, and not with its own body.
#[cfg(feature = "client")]
pub fn is_lost_connection(error: &reqwest::Error) -> bool {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let mut causes = causes.filter_map(|cause| cause.downcast_ref::<hyper::Error>());
    causes.next().is_some_and(|cause| !cause.is_user())
}

/// The query of the URL that reqwest's errors show. It may hold a key.
#[cfg(feature = "client")]
pub(super) fn query<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a str> {
    as_reqwest(error)?.url()?.query()
}

#[cfg(feature = "client")]
fn as_reqwest<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a reqwest::Error> {
    match error.downcast_ref() {
        Some(reqwest_middleware::Error::Reqwest(error)) => Some(error),
        _ => error.downcast_ref(),
    }
}
