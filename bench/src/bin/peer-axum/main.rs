//! Stock axum. `MIDDLEWARE` adds the usual production layers; `TLS_CERT` and `TLS_KEY` add TLS.

mod middleware;

use std::time::Duration;
use std::{env, io};

use axum::body::Bytes;
use axum::extract::Query;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
use rustix::time::{ClockId, clock_gettime};
use serde::Deserialize;

fn main() -> io::Result<()> {
    let mut app = Router::new()
        .route("/json", get(async || Json(peers::GREETING)))
        .route("/echo", post(async |body: Bytes| body))
        .route("/cpu", get(cpu));
    if env::var_os("MIDDLEWARE").is_some() {
        app = middleware::around(app);
    }
    // Serving the router itself would rebuild its routes for each connection.
    let app = app.into_make_service();
    peers::runtime()?.block_on(async {
        let listener = peers::listen()?;
        if let (Some(cert), Some(key)) = (env::var_os("TLS_CERT"), env::var_os("TLS_KEY")) {
            let config = RustlsConfig::from_pem_file(cert, key).await?;
            axum_server::from_tcp_rustls(listener.into_std()?, config)?
                .map(|tls| tls.acceptor(NoDelayAcceptor::new()))
                .serve(app)
                .await
        } else {
            // It fails only for a connection that is gone already.
            let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
            axum::serve(listener, app).await
        }
    })
}

#[derive(Deserialize)]
struct Burn {
    us: u64,
}

/// Burns thread CPU time in `spawn_blocking`, as `lab` does in its business pool.
async fn cpu(Query(Burn { us }): Query<Burn>) -> &'static str {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let job = tokio::task::spawn_blocking(move || {
        if us > 0 {
            let until = used() + Duration::from_micros(us);
            while used() < until {}
        }
    });
    job.await.expect("the job does not panic");
    "done"
}
