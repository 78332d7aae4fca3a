//! Timeouts, retries, the breaker and errors.

use std::iter::repeat_with;
use std::time::Duration;

use bosun_context::error::Error;
use http::StatusCode;
use tonic::{Code, Request, Status};
use tonic_health::pb::health_client::HealthClient;

use super::{Act, Server, check, question, until, unused_port};
use crate::{SafeToRetry, Upstream, safe};

const SHORT: Duration = Duration::from_millis(50);

pub(super) fn unavailable() -> Act {
    Act::grpc(Status::unavailable("busy"))
}

pub(super) fn busy() -> Act {
    Act::http(StatusCode::SERVICE_UNAVAILABLE)
}

#[tokio::test]
async fn clients_connect_lazily_and_an_absent_upstream_is_unavailable() {
    let port = unused_port();
    let address = port.local_addr().unwrap().to_string();
    let (channel, http) = (
        crate::grpc(&address).unwrap(),
        crate::http(&address).unwrap(),
    );

    let status = check(&channel, question()).await.unwrap_err();
    assert!(!status.message().contains(&address), "{status}");
    let logged = bosun_context::error::Error::from(status.clone()).to_string();
    assert!(logged.contains(&address), "{logged}");
    let relayed = Status::from(Error::relay(status));
    assert!(relayed.code() == Code::Unavailable && !relayed.message().contains(&address));
    let error = Error::from(http.get("/?key=hunter2").send().await.unwrap_err());
    assert!(
        error.code() == Code::Unavailable && !error.to_string().contains("hunter2"),
        "{error}"
    );

    let _server = Server::on(port);
    check(&channel, question()).await.unwrap();
    assert_eq!(
        http.post("/")
            .body("hi")
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap(),
        "hi"
    );
}

#[tokio::test]
async fn a_path_stays_below_the_address() {
    let server = Server::start();
    let http = crate::http(format!("http://{}/v2/", server.address)).unwrap();
    http.get("/orders?open=1").send().await.unwrap();
    http.get("//elsewhere/x").send().await.unwrap();
    http.get(["orders", "../a b?c%"]).send().await.unwrap();
    assert!(
        http.delete(["orders", ".."])
            .send()
            .await
            .unwrap_err()
            .is_builder()
    );
    let paths: Vec<_> = server
        .seen()
        .iter()
        .map(|head| head.uri.to_string())
        .collect();
    assert_eq!(
        paths,
        [
            "/v2/orders?open=1",
            "/v2/elsewhere/x",
            "/v2/orders/..%2Fa%20b%3Fc%25"
        ]
    );
}

#[tokio::test]
async fn a_request_whose_host_was_changed_is_not_sent() {
    let server = Server::start();
    let (client, request) = crate::http(server.name()).unwrap().get("/").build_split();
    let mut request = request.unwrap();
    request.url_mut().set_host(Some("localhost")).unwrap();
    let error = Error::from(client.execute(request).await.unwrap_err());
    assert!(error.to_string().contains("calls only") && server.seen().is_empty());
}

#[tokio::test]
async fn a_lost_http_connection_is_unavailable() {
    let listener = unused_port().listen(1).unwrap();
    let http = crate::http(listener.local_addr().unwrap().to_string()).unwrap();
    let hang_up = async { listener.accept().await.unwrap().0.readable().await };
    let (sent, _) = tokio::join!(http.get("/").send(), hang_up);
    assert_eq!(Error::from(sent.unwrap_err()).code(), Code::Unavailable);
}

#[tokio::test]
async fn a_hung_upstream_times_out() {
    let server = Server::start();
    server.will(repeat_with(|| Act::Hang).take(2));
    let upstream = Upstream::new(server.name()).timeout(SHORT);
    let status = check(&upstream.clone().grpc().unwrap(), question())
        .await
        .unwrap_err();
    assert_eq!(status.code(), Code::DeadlineExceeded);
    let error = upstream.http().unwrap().get("/").send().await.unwrap_err();
    assert_eq!(Error::from(error).code(), Code::DeadlineExceeded);
}

#[tokio::test]
async fn a_stream_is_cut_by_its_deadline_and_not_by_the_clients_timeout() {
    let server = Server::start();
    let mut client = HealthClient::new(Upstream::new(server.name()).timeout(SHORT).grpc().unwrap());
    let mut watch = async |timeout: Option<Duration>| {
        let mut stream = None;
        // A busy machine may need several tries to open a stream in so short a time.
        until(async || {
            let mut request = Request::new(question());
            timeout.inspect(|timeout| request.set_timeout(*timeout));
            stream = client.watch(request).await.ok();
            stream.is_some()
        })
        .await;
        stream.unwrap().into_inner()
    };
    let (mut endless, mut bounded) = (watch(None).await, watch(Some(4 * SHORT)).await);

    let status = loop {
        if let Err(status) = bounded.message().await {
            break status;
        }
    };
    assert_eq!(status.code(), Code::DeadlineExceeded);
    endless.message().await.unwrap().unwrap();
    assert!(
        tokio::time::timeout(SHORT, endless.message())
            .await
            .is_err()
    );
}

#[tokio::test]
async fn grpc_retries_only_safe_calls_that_met_a_passing_fault() {
    let server = Server::start();
    let channel = crate::grpc(server.name()).unwrap();
    for (request, acts, want, attempts) in [
        (
            Request::new(question()),
            vec![unavailable()],
            Err(Code::Unavailable),
            1,
        ),
        (safe(question()), vec![unavailable(), busy()], Ok(()), 3),
        (
            safe(question()),
            vec![Act::grpc(Status::internal(""))],
            Err(Code::Internal),
            1,
        ),
        (
            safe(question()),
            repeat_with(unavailable).take(9).collect(),
            Err(Code::Unavailable),
            3,
        ),
    ] {
        server.will(acts);
        let got = check(&channel, request)
            .await
            .map_err(|status| status.code());
        assert_eq!((got, server.seen().len()), (want, attempts));
    }
}

#[tokio::test]
async fn http_retries_only_safe_requests_that_met_a_passing_fault() {
    let server = Server::start();
    let http = crate::http(server.name()).unwrap();
    let later = || Act::http((StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "120")]));
    for (is_safe, acts, want, attempts) in [
        (false, vec![busy()], (503, ""), 1),
        (true, vec![busy(), busy()], (200, "body"), 3),
        (
            true,
            vec![Act::http(StatusCode::INTERNAL_SERVER_ERROR)],
            (500, ""),
            1,
        ),
        (true, vec![later()], (503, ""), 1),
    ] {
        server.will(acts);
        let mut request = http.put("/").body("body");
        if is_safe {
            request = request.with_extension(SafeToRetry);
        }
        let response = request.send().await.unwrap();
        let (status, body) = (response.status().as_u16(), response.text().await.unwrap());
        assert_eq!(
            ((status, body.as_str()), server.seen().len()),
            (want, attempts)
        );
    }
}

#[tokio::test]
async fn a_pushback_delays_or_forbids_the_retry() {
    let server = Server::start();
    let channel = crate::grpc(server.name()).unwrap();
    for (pushback, attempts, least) in [
        ("300", 2, 300),
        ("0", 2, 0),
        ("-1", 1, 0),
        ("soon", 1, 0),
        ("3600000", 1, 0),
    ] {
        let mut status = Status::unavailable("");
        (status.metadata_mut()).insert("grpc-retry-pushback-ms", pushback.parse().unwrap());
        server.will([Act::grpc(status)]);
        let started = std::time::Instant::now();
        let succeeded = check(&channel, safe(question())).await.is_ok();
        let got = (succeeded, server.seen().len());
        assert_eq!(got, (attempts == 2, attempts), "{pushback}");
        assert!(started.elapsed() >= Duration::from_millis(least));
    }
}
