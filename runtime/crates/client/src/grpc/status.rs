//! How a gRPC call ended, and what that means for its caller, its retries and the breaker.

use std::time::Duration;

use bosun_context::grpc_headers;
use bosun_engine::os::clock::Moment;
use bosun_engine::stats::Code;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode, response};
use tonic::Status;
use tonic::metadata::MetadataMap;

use crate::attempt::{Attempt, Availability};
use crate::call::Call;
use crate::failure::CallFailure;
use crate::retry::Retry;
use crate::target::Target;

pub(super) enum CallEnd {
    /// With the trailers, or the headers of a response that has nothing else.
    Answered(Code, HeaderMap),
    Failed(CallFailure),
}

impl CallEnd {
    /// The call's end, if its response's headers settle it: a handler's error, or a proxy's.
    pub(super) fn of_headers(head: &mut response::Parts) -> Option<Self> {
        if let Some(code) = grpc_headers::code(&head.headers) {
            return Some(Self::Answered(code, std::mem::take(&mut head.headers)));
        }
        let kind = head.headers.get(CONTENT_TYPE);
        let is_foreign = kind.is_some_and(|kind| !kind.as_bytes().starts_with(b"application/grpc"));
        (head.status != StatusCode::OK || is_foreign)
            .then_some(Self::Failed(CallFailure::NoStatus(head.status)))
    }

    pub(super) fn of_trailers(trailers: Option<HeaderMap>) -> Self {
        let trailers = trailers.unwrap_or_default();
        match grpc_headers::code(&trailers) {
            Some(code) => Self::Answered(code, trailers),
            None => Self::Failed(CallFailure::NoStatus(StatusCode::OK)),
        }
    }

    /// Gives the attempt its verdict.
    pub(super) fn judge(mut self, attempt: Attempt, deadline: Moment, has_messages: bool) -> Self {
        // The upstream's timer for the deadline may fire first. grpc-go then resets the call,
        // tonic answers `CANCELLED`, and a proxy in front of either answers 502.
        let could_be_timer = matches!(
            self,
            Self::Answered(Code::Cancelled, _)
                | Self::Failed(CallFailure::Reset(_) | CallFailure::NoStatus(_))
        );
        let is_late = attempt.has_reached(deadline, Moment::now());
        if could_be_timer && is_late {
            self = Self::Failed(CallFailure::Timeout);
        }
        let rule = &attempt.upstream().shared.breaker.rule;
        let verdict = match (&self, self.code()) {
            (Self::Failed(CallFailure::BadRequest(_)), _) => Availability::Untested,
            (Self::Failed(CallFailure::Broken(_)), _) => Availability::Lost,
            (Self::Failed(CallFailure::Unreachable(_)), _) => Availability::Unavailable,
            (Self::Failed(CallFailure::Timeout), _) => attempt.timeout_verdict(),
            (_, Code::DeadlineExceeded) if is_late => attempt.timeout_verdict(),
            // A server that stops ends all its streams at once.
            (_, code) if rule.counts_code(code) && has_messages => Availability::Lost,
            (_, code) if rule.counts_code(code) => Availability::Unavailable,
            (Self::Failed(CallFailure::Reset(_)), _) | (_, Code::Cancelled) => {
                Availability::Untested
            }
            _ => Availability::Available,
        };
        attempt.end(verdict);
        self
    }

    fn code(&self) -> Code {
        match self {
            Self::Answered(code, _) => *code,
            Self::Failed(failure) => failure.code(),
        }
    }

    /// By gRFC A6, where a pushback that is negative or malformed forbids a retry.
    pub(super) fn retry(&self) -> Retry {
        let pushback = match self {
            _ if self.code() != Code::Unavailable => return Retry::Never,
            Self::Answered(_, headers) => headers.get("grpc-retry-pushback-ms"),
            Self::Failed(_) => None,
        };
        let Some(pushback) = pushback else {
            return Retry::SOON;
        };
        let millis = pushback.to_str().ok().and_then(|n| n.parse::<i32>().ok());
        match millis.map(u64::try_from) {
            Some(Ok(millis)) => Retry::Pushback(Duration::from_millis(millis)),
            _ => Retry::Never,
        }
    }

    /// Records the call, and gives what tonic is to see. An error is marked as the upstream's.
    pub(super) fn conclude(self, mut call: Call, target: &Target) -> Result<HeaderMap, Status> {
        match self {
            Self::Answered(code, mut headers) => {
                call.set_code(code, None);
                drop_unreadable_details(&mut headers);
                if code != Code::Ok {
                    grpc_headers::set_upstream(&mut headers, target);
                }
                Ok(headers)
            }
            Self::Failed(failure) => {
                call.set_code(failure.code(), failure.kind());
                let mut status = failure.into_status(target);
                grpc_headers::set_upstream(status.metadata_mut().as_mut(), target);
                Err(status)
            }
        }
    }
}

/// tonic panics on details that are not Base64.
fn drop_unreadable_details(headers: &mut HeaderMap) {
    let name = Status::GRPC_STATUS_DETAILS;
    if let Some(details) = headers.get(&name) {
        let alone =
            MetadataMap::from_headers([(name.clone(), details.clone())].into_iter().collect());
        if (alone.get_bin(name.as_str())).is_none_or(|details| details.to_bytes().is_err()) {
            headers.remove(name);
        }
    }
}
