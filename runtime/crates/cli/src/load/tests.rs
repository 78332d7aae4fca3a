//! Which ends of a connection count as errors, against servers that answer once and hang up.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{Counts, LoadGenerator, Protocol, Workload};

async fn answer_http1(socket: TcpStream, announces: bool) {
    let mut lines = BufReader::new(socket).lines();
    while let Ok(Some(line)) = lines.next_line().await
        && !line.is_empty()
    {}
    let header = if announces {
        "connection: close\r\n"
    } else {
        ""
    };
    let response = format!("HTTP/1.1 204 No Content\r\n{header}\r\n");
    let _ = lines.get_mut().write_all(response.as_bytes()).await;
}

async fn answer_http2(socket: TcpStream, announces: bool) {
    let Ok(mut connection) = h2::server::handshake(socket).await else {
        return;
    };
    let mut answered = 0;
    while let Some(Ok((_request, mut respond))) = connection.accept().await {
        match (announces, answered) {
            (true, 0) => connection.graceful_shutdown(),
            (false, 1) => return,
            _ => {}
        }
        let _ = respond.send_response(Response::new(()), true);
        answered += 1;
    }
}

/// The counts of one caller, once it has been through a few connections.
async fn count(protocol: Protocol, announces: bool) -> Counts {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request = Request::get("http://localhost/").body(Bytes::new());
    let workload = Workload {
        requests: vec![request.unwrap()],
        protocol,
        pause: Duration::ZERO,
        wait_limit: Duration::from_secs(60),
        check: |_| Ok(()),
    };
    let load = LoadGenerator::start(&workload, &listener.local_addr().unwrap().to_string(), 1);
    for _ in 0..3 {
        let (socket, _) = listener.accept().await.unwrap();
        match protocol {
            Protocol::Http1 => answer_http1(socket, announces).await,
            Protocol::Http2 { .. } => answer_http2(socket, announces).await,
        }
    }
    let _fourth = listener.accept().await.unwrap();
    load.take()
}

#[tokio::test]
async fn a_close_is_an_error_unless_the_server_announced_it() {
    for protocol in [Protocol::Http1, Protocol::Http2 { streams: 1 }] {
        for (announces, errors) in [(true, 0), (false, 3)] {
            let counts = count(protocol, announces).await;
            let found = (counts.connections, counts.errors);
            assert_eq!(found, (4, errors), "{:?}", counts.causes);
            assert!(counts.successes() >= 3);
        }
    }
}
