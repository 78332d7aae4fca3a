//! Oversized and malformed requests get a prompt answer and cost bounded memory.

use axum::{Router, body::Body, extract::DefaultBodyLimit, routing::post};
use bytes::Bytes;
use futures_util::StreamExt;

use crate::support::{Frame, Frames, Http1, Http2, Lab, in_every_model, in_models, serve};

/// What a hostile client may add to the service's memory. Each tries to add several times this.
const ALLOWANCE_MIB: u64 = 16;

/// Runs `abuse` against one reactor on each back end, and checks the service's memory and health.
fn costs_bounded_memory(abuse: impl AsyncFn(&Lab) + Sync) {
    in_models(
        |model| model.name == "pooled",
        async |model| {
            let lab = model.lab(&[("BOSUN_STALL_WARN", "30s")]).await;
            lab.http2().await.get("/json").await.ok();
            let before = lab.peak_resident_mib();
            abuse(&lab).await;
            lab.get("/json").await.ok();
            let after = lab.peak_resident_mib();
            assert!(after <= before + ALLOWANCE_MIB, "{before} to {after} MiB");
        },
    );
}

#[test]
fn oversized_headers_are_a_431() {
    in_every_model(async |model| {
        let lab = model.lab(&[("BOSUN_MAX_HEADERS", "16KiB")]).await;
        for (length, status) in [(12_000, 200), (20_000, 431)] {
            let value = "x".repeat(length);
            let mut http1 = lab.http1().await;
            let header = format!("x-big: {value}");
            http1.begin("GET /json", &[&header]).await.unwrap();
            assert_eq!(http1.reply().await.unwrap().status, status);

            let http2 = lab.http2().await;
            let (response, _) = http2.begin("GET /json", &[("x-big", &value)]).await;
            assert_eq!(Http2::reply(response).await.unwrap().status, status);
        }
    });
}

#[test]
fn an_oversized_body_is_a_413_before_it_ends() {
    in_every_model(async |model| {
        let lab = model.lab(&[("BOSUN_MAX_BODY", "8KiB")]).await;
        lab.http1()
            .await
            .post("/echo", &[], &[b'x'; 8192])
            .await
            .ok();
        let too_much = "x".repeat(8193);

        let mut chunked = lab.http1().await;
        let encoding = ["transfer-encoding: chunked"];
        chunked.begin("POST /echo", &encoding).await.unwrap();
        let chunk = format!("{:x}\r\n{too_much}\r\n", too_much.len());
        chunked.send(chunk).await.unwrap();
        chunked.reply().await.unwrap().problem(413);

        let http2 = lab.http2().await;
        let (response, mut upload) = http2.begin("POST /echo", &[]).await;
        upload.send_data(too_much.into(), false).unwrap();
        Http2::reply(response).await.unwrap().problem(413);
    });
}

/// Closing a socket with unread data resets it, which would take the answer from such a client.
#[test]
fn a_client_that_sends_all_before_it_reads_still_gets_its_413() {
    in_every_model(async |model| {
        let lab = model.lab(&[("BOSUN_MAX_BODY", "8KiB")]).await;
        let reply = lab
            .http1()
            .await
            .post("/echo", &[], &vec![0; 8 << 20])
            .await;
        reply.problem(413);
    });
}

#[tokio::test]
async fn a_route_can_raise_the_limit_or_stream() {
    let buffered = post(async |body: Bytes| body.len().to_string());
    let streamed = post(async |body: Body| {
        let sizes = body.into_data_stream().map(|piece| piece.unwrap().len());
        sizes
            .fold(0, async |sum, size| sum + size)
            .await
            .to_string()
    });
    let routes = Router::new()
        .route("/raised", buffered.layer(DefaultBodyLimit::max(200_000)))
        .route("/streamed", streamed);
    let service = serve(&[("BOSUN_MAX_BODY", "8KiB")], routes).await;
    let mut client = Http1::connect(service.addr()).await;
    for path in ["/raised", "/streamed"] {
        let reply = client.post(path, &[], &vec![0; 100_000]).await;
        assert_eq!(reply.ok(), "100000");
    }
}

#[test]
fn malformed_requests_are_a_400() {
    in_every_model(async |model| {
        let lab = model.lab(&[]).await;
        for request in [
            "nonsense\r\n\r\n",
            "GET /json HTTP/1.1\r\nno colon\r\n\r\n",
            "GET /js\0on HTTP/1.1\r\nhost: a\r\n\r\n",
            "POST /echo HTTP/1.1\r\nhost: a\r\ncontent-length: -1\r\n\r\n",
            "POST /echo HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab",
            "POST /echo HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n",
        ] {
            let mut client = lab.http1().await;
            client.send(request).await.unwrap();
            assert_eq!(client.reply().await.unwrap().status, 400, "{request:?}");
            client.closed().await;
        }
    });
}

#[test]
fn endless_http1_headers_and_bodies_cost_bounded_memory() {
    costs_bounded_memory(async |lab| {
        let piece = vec![b'x'; 1 << 20];
        for start in [
            "GET /json HTTP/1.1\r\nx-endless: ",
            "POST /echo HTTP/1.1\r\nhost: a\r\ncontent-length: 9000000000\r\n\r\n",
        ] {
            let mut client = lab.http1().await;
            client.send(start).await.unwrap();
            for _ in 0..64 {
                if client.send(&piece).await.is_err() {
                    break;
                }
            }
        }
    });
}

#[test]
fn endless_http2_headers_cost_bounded_memory() {
    costs_bounded_memory(async |lab| {
        let mut client = Frames::connect(lab.addr).await;
        let head = Frames::head("GET", "/json");
        client.send(Frame::HEADERS, 0, 1, &head).await.unwrap();
        let more = Frames::fields(&[("x-more", &"x".repeat(120))]).repeat(100);
        for _ in 0..5000 {
            if client.send(Frame::CONTINUATION, 0, 1, &more).await.is_err() {
                break;
            }
        }
        client.closed().await;
    });
}

#[test]
fn http2_reset_churn_costs_bounded_memory() {
    costs_bounded_memory(async |lab| {
        let cancel = u32::from(h2::Reason::CANCEL).to_be_bytes();
        for _ in 0..10 {
            let mut client = Frames::connect(lab.addr).await;
            for stream in (1..4000).step_by(2) {
                let opened = client.get(stream, "/sleep?ms=20000").await;
                let reset = client.send(Frame::RESET, 0, stream, &cancel).await;
                if opened.and(reset).is_err() {
                    break;
                }
            }
            // The server has dealt with them all once it has answered this, or hung up.
            let _ = client.send(Frame::PING, 0, 0, &[0; 8]).await;
            while client
                .next()
                .await
                .is_ok_and(|frame| frame.kind != Frame::PING)
            {}
        }
    });
}

#[tokio::test]
async fn http2_streams_are_bounded_on_each_connection() {
    let lab = Lab::start(&[]).await;
    let mut client = Frames::connect(lab.addr).await;
    let settings = client.until(|frame| frame.kind == Frame::SETTINGS).await;
    let mut entries = settings.payload.chunks(6);
    let max_streams = entries.find(|entry| entry[..2] == [0, 3]).unwrap();
    assert!(u32::from_be_bytes(max_streams[2..].try_into().unwrap()) <= 1024);
}

#[tokio::test]
async fn curl_reads_an_early_answer_to_an_upload_over_http2() {
    let lab = Lab::start(&[]).await;
    let body = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&body, vec![0; 5_000_000]).unwrap();
    for (path, status) in [("/echo", "413"), ("/missing", "404")] {
        let mut curl = tokio::process::Command::new(xtask::tools::curl().unwrap());
        curl.args([
            "--silent",
            "--http2-prior-knowledge",
            "--output",
            "/dev/null",
        ])
        .args([
            "--noproxy",
            "*",
            "--write-out",
            "%{http_code}",
            "--data-binary",
        ])
        .arg(format!("@{}", body.path().display()))
        .arg(format!("http://{}{path}", lab.addr));
        let output = crate::support::soon(curl.output()).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), status, "{path}");
    }
}
