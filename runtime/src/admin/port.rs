//! A small HTTP/1 server that keeps answering when the process is out of descriptors, or when
//! somebody holds connections to it open.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_request;
use bosun_engine::os::files;
use bosun_http::check_host;
use futures_util::FutureExt;
use http::StatusCode;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tower::ServiceExt;

/// Beyond this many connections, the oldest that is not being answered is closed.
const MAX_CONNECTIONS: usize = 32;
/// Descriptors held back, to be given up for a probe at the file limit.
const SPARES: usize = 4;
/// For a request's headers, and between requests.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Has a weak reference for each request of a connection that is being answered.
type Answering = Arc<()>;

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
    let mut by_age = VecDeque::<(AbortHandle, Answering)>::new();
    let mut spares = Vec::new();
    loop {
        spares.extend((spares.len()..SPARES).map_while(|_| File::open("/dev/null").ok()));
        let mut accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = tasks.join_next() => continue,
        };
        if accepted.as_ref().is_err_and(files::exhausted) && spares.pop().is_some() {
            // The kernel refuses before it looks at the queue, so nobody may be waiting.
            match listener.accept().now_or_never() {
                Some(retried) => accepted = retried,
                None => continue,
            }
        }
        let Ok((stream, _)) = accepted else {
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        by_age.retain(|(task, _)| !task.is_finished());
        let idle = || {
            by_age
                .iter()
                .position(|(_, answering)| Arc::weak_count(answering) == 0)
        };
        if by_age.len() >= MAX_CONNECTIONS
            && let Some((oldest, _)) = by_age.remove(idle().unwrap_or(0))
        {
            oldest.abort();
        }
        let answering = Answering::default();
        let task = tasks.spawn(serve_connection(
            stream,
            routes.clone(),
            Arc::clone(&answering),
        ));
        by_age.push_back((task, answering));
        // A request that has arrived is read before those behind it can push it out.
        tokio::task::yield_now().await;
    }
}

async fn serve_connection(stream: TcpStream, routes: Router, answering: Answering) {
    let service = service_fn(|request| {
        let guard = Arc::downgrade(&answering);
        (routes.clone().oneshot(request)).inspect(move |_| drop(guard))
    });
    let connection = Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(TIMEOUT)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    if let Err(error) = connection.await {
        tracing::debug!(%error, "admin connection failed");
    }
}
