//! Limits each client address to a number of requests a minute.

use std::{
    net::{IpAddr, SocketAddr},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use axum::{
    extract::{ConnectInfo, Request, State},
    http::header::RETRY_AFTER,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};

use crate::greeter;

#[derive(serde::Deserialize)]
pub struct Settings {
    requests_a_minute: NonZeroU32,
}

pub async fn setup(app: &mut bosun::App, settings: Settings) -> bosun::Result<()> {
    let quota = Quota::per_minute(settings.requests_a_minute);
    let limiter = Arc::new(RateLimiter::keyed(quota));
    let layer = from_fn_with_state(Arc::clone(&limiter), limit);
    app.http(greeter::routes("Hello".into()).route_layer(layer));

    // Without this, the limiter remembers every address it has ever seen.
    app.every("forget clients", Duration::from_secs(60), move || {
        limiter.retain_recent();
        async { Ok(()) }
    });
    Ok(())
}

async fn limit(
    State(limiter): State<Arc<DefaultKeyedRateLimiter<IpAddr>>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let Err(until) = limiter.check_key(&peer.ip()) else {
        return next.run(request).await;
    };
    let seconds = until.wait_time_from(limiter.clock().now()).as_secs() + 1;
    let error = bosun::Error::new(tonic::Code::ResourceExhausted, "too many requests");
    ([(RETRY_AFTER, seconds.to_string())], error).into_response()
}
