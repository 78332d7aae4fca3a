//! Handlers that read large responses from an upstream.

use axum::{Router, routing::get};
use bytes::Bytes;
use futures_util::future::join_all;
use tokio::net::TcpListener;

use super::stays_within_the_limit;

#[tokio::test]
async fn calls_wait_for_room_before_they_are_sent() {
    const LENGTH: usize = 3_000_000;
    let body = Bytes::from(vec![b'x'; LENGTH]);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let upstream = listener.local_addr().unwrap().to_string();
    let routes = Router::new().route("/json", get(async move || body));
    tokio::spawn(axum::serve(listener, routes).into_future());

    let vars = [("APP_UPSTREAM", &*upstream), ("BOSUN_WORKER_THREADS", "1")];
    stays_within_the_limit(&vars, async |lab| {
        let fetch = async |_| {
            let reply = lab.http1().await.get("/fetch").await;
            assert_eq!((reply.status, reply.body.len()), (200, LENGTH));
        };
        fetch(0).await;
        join_all((0..150).map(fetch)).await;
        let waited = [r#"effect="waited""#];
        assert!(lab.metric("bosun_memory_shortages_total", &waited).await > 0.0);
    })
    .await;
}
