//! A small HTTP/1 server that keeps answering when the process is out of descriptors, or when
//! somebody holds connections to it open.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_request;
use http::StatusCode;
use hyper::server::conn::http1::Builder;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use crate::os::files;
use crate::serve::check_host;

/// Beyond this many connections, the oldest is closed.
const MAX_CONNECTIONS: usize = 32;
/// Descriptors held back, to be given up for a probe at the file limit.
const SPARES: usize = 4;
/// For a request's headers, and between requests.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Serves `routes` on the current runtime for as long as that lasts.
pub(super) fn serve(listener: std::net::TcpListener, routes: Router) -> io::Result<()> {
    let routes = routes.layer(map_request(async |request: Request| {
        let checked = check_host(&request).map_err(|why| (StatusCode::BAD_REQUEST, why));
        checked.map(|()| request)
    }));
    tokio::spawn(accept(TcpListener::from_std(listener)?, routes));
    Ok(())
}

async fn accept(listener: TcpListener, routes: Router) {
    let mut tasks = JoinSet::new();
    let mut by_age = VecDeque::<AbortHandle>::new();
    let mut spares = Vec::new();
    loop {
        spares.extend((spares.len()..SPARES).map_while(|_| File::open("/dev/null").ok()));
        let mut accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = tasks.join_next() => continue,
        };
        if accepted.as_ref().is_err_and(files::exhausted) && spares.pop().is_some() {
            // The kernel refuses before it looks at the queue, so nobody may be waiting.
            match futures_util::FutureExt::now_or_never(listener.accept()) {
                Some(retried) => accepted = retried,
                None => continue,
            }
        }
        let Ok((stream, _)) = accepted else {
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        by_age.retain(|task| !task.is_finished());
        if by_age.len() >= MAX_CONNECTIONS
            && let Some(oldest) = by_age.pop_front()
        {
            oldest.abort();
        }
        by_age.push_back(tasks.spawn(serve_connection(stream, routes.clone())));
    }
}

async fn serve_connection(stream: TcpStream, routes: Router) {
    let connection = Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(TIMEOUT)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    if let Err(error) = connection.await {
        tracing::debug!(%error, "admin connection failed");
    }
}
