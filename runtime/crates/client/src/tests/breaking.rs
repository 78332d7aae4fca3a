//! What opens the breaker, and what must not.

use std::iter::repeat_with;
use std::time::Duration;

use bosun_context::error::Error;
use futures_util::future::join_all;
use http::StatusCode;
use tonic::{Code, Status};

use super::calls::{busy, unavailable};
use super::statuses::{Behaviour, Scripted};
use super::{Act, Server, check, question, until};
use crate::{Breaker, Upstream, safe};

const THRESHOLD: usize = 10;

/// With a breaker that, once open, stays so for the whole test.
pub(super) fn upstream(address: String, rule: Breaker) -> Upstream {
    Upstream::new(address).breaker(rule.pause(Duration::from_hours(1)))
}

#[tokio::test]
async fn a_failing_upstream_is_left_alone_until_a_probe_succeeds() {
    let server = Server::start();
    let (channel, http) = (
        crate::grpc(server.name()).unwrap(),
        crate::http(server.name()).unwrap(),
    );

    server.will(repeat_with(unavailable).take(1000));
    until(async || {
        check(&channel, question())
            .await
            .unwrap_err()
            .message()
            .contains("breaker")
    })
    .await;
    assert!(server.seen().len() >= THRESHOLD);
    server.will(repeat_with(busy).take(1000));
    until(async || match http.get("/").send().await {
        Ok(_) => false,
        Err(error) => Error::from(error).code() == Code::Unavailable,
    })
    .await;

    server.will([]);
    until(async || check(&channel, question()).await.is_ok()).await;
    until(async || http.get("/").send().await.is_ok()).await;
    check(&channel, question()).await.unwrap();
    http.get("/").send().await.unwrap();
}

#[tokio::test]
async fn callers_mistakes_and_short_deadlines_leave_the_breaker_closed() {
    let server = Server::start();
    let channel = crate::grpc(server.name()).unwrap();
    for _ in 0..2 * THRESHOLD {
        server.will([Act::grpc(Status::not_found(""))]);
        assert_eq!(
            check(&channel, question()).await.unwrap_err().code(),
            Code::NotFound
        );
    }
    server.will(repeat_with(|| Act::Hang).take(1000));
    for _ in 0..2 * THRESHOLD {
        let mut request = safe(question());
        request.set_timeout(Duration::from_millis(2));
        assert_eq!(
            check(&channel, request).await.unwrap_err().code(),
            Code::DeadlineExceeded
        );
    }
}

#[tokio::test]
async fn the_rule_decides_which_grpc_answers_count() {
    let strict = || Breaker::default().failures(3).grpc_codes([Code::Unknown]);
    let early: fn(Status) -> Act = Act::grpc;
    let mut cases = vec![
        (Breaker::default(), early, Code::Unavailable, THRESHOLD),
        (Breaker::default(), Act::late, Code::Unavailable, THRESHOLD),
        (Breaker::default(), Act::late, Code::Unknown, 15),
        (Breaker::off(), early, Code::Unavailable, 15),
        (strict(), early, Code::Unknown, 3),
        (strict(), early, Code::Unavailable, 15),
    ];
    let others = (1..=16).map(Code::from).filter(|c| *c != Code::Unavailable);
    cases.extend(others.map(|code| (Breaker::default(), early, code, 15)));
    for (rule, act, code, reached) in cases {
        let (server, case) = (Server::start(), format!("{code:?} under {rule:?}"));
        let channel = upstream(server.name(), rule).grpc().unwrap();
        server.will(repeat_with(|| act(Status::new(code, "bad card"))).take(15));
        for _ in 0..15 {
            check(&channel, question()).await.unwrap_err();
        }
        assert_eq!(server.seen().len(), reached, "{case}");
    }
}

#[tokio::test]
async fn the_rule_decides_which_http_answers_count() {
    let strict = || Breaker::default().http_statuses([StatusCode::INTERNAL_SERVER_ERROR]);
    for (rule, status, reached) in [
        (Breaker::default(), 500, 15),
        (Breaker::default(), 501, 15),
        (Breaker::default(), 429, 15),
        (Breaker::default(), 502, THRESHOLD),
        (Breaker::default(), 503, THRESHOLD),
        (Breaker::off(), 503, 15),
        (strict(), 500, THRESHOLD),
    ] {
        let (server, status) = (Server::start(), StatusCode::from_u16(status).unwrap());
        let http = upstream(server.name(), rule).http().unwrap();
        server.will(repeat_with(|| Act::http(status)).take(15));
        for _ in 0..15 {
            drop(http.get("/").send().await);
        }
        assert_eq!(server.seen().len(), reached, "{status}");
    }
}

#[tokio::test]
async fn the_calls_on_one_lost_connection_are_one_failure() {
    let server = Scripted::start(Behaviour::CloseAfter(3 * THRESHOLD));
    let channel = upstream(server.name(), Breaker::default()).grpc().unwrap();
    for _ in 0..2 {
        let calls = repeat_with(|| check(&channel, question())).take(3 * THRESHOLD);
        for status in join_all(calls).await.into_iter().map(Result::unwrap_err) {
            assert_eq!(status.message(), "the connection to an upstream failed");
        }
    }
}
