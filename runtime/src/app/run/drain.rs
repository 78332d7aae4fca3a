//! From the request to stop until no work is left, in the order that loses no request.

use std::time::Duration;

use bosun_config::Settings;
use bosun_engine::Engine;
use bosun_engine::lifecycle::Phase;
use bosun_engine::net::CloseSignal;
use bosun_engine::pool::JobPool;
use tokio::time::{Instant, sleep, timeout};

use super::foundation::Foundation;

/// How long a quiet connection has to send one more request, whose response tells it to reconnect.
const RECONNECT_GRACE: Duration = Duration::from_secs(1);
/// The longest wait for the listeners to close. A healthy thread closes them at once, and a stalled
/// thread never does.
const LISTENER_CLOSE_TIMEOUT: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub(super) async fn run(settings: &Settings, engine: &Engine, foundation: &Foundation) {
    let (pools, tasks) = (&foundation.pools, &foundation.tasks);
    let (lifecycle, connections) = (
        &foundation.shared.lifecycle,
        &foundation.shared.net.connections,
    );
    // The delay is for load balancers, and a service with no listener has none.
    let delay = match engine.has_listeners() {
        true => settings.drain_delay,
        false => Duration::ZERO,
    };
    lifecycle.advance(Phase::Unready);
    tracing::info!(delay_ms = delay.as_millis() as u64, "unready");
    if !delay.is_zero() {
        // By half-time new connections go to other pods, so clients can move at their own pace.
        sleep(delay / 2).await;
        connections.signal_open(CloseSignal::Reconnect);
        sleep(delay / 2).await;
    }

    let deadline = Instant::now() + settings.drain_timeout;
    lifecycle.advance(Phase::Draining);
    // Listeners close first, or a client that was told to reconnect would come back here.
    let _ = timeout(LISTENER_CLOSE_TIMEOUT, engine.listeners_closed()).await;
    connections.signal_all(CloseSignal::Reconnect);
    tracing::info!(connections = connections.open(), "draining");

    let left = || {
        let jobs = pools.all().map(JobPool::unfinished).sum::<usize>();
        (connections.open(), jobs, tasks.running())
    };
    let finished = async {
        engine.listeners_closed().await;
        while left() != (0, 0, 0) {
            sleep(POLL_INTERVAL).await;
        }
    };
    let close_idle = async {
        sleep(RECONNECT_GRACE.min(settings.drain_timeout / 2)).await;
        connections.signal_all(CloseSignal::Drain);
        tokio::time::sleep_until(deadline).await;
    };
    tokio::select! {
        () = finished => {}
        () = close_idle => {}
    }

    let (cut_connections, cut_jobs, cut_tasks) = left();
    connections.signal_all(CloseSignal::Abort);
    if (cut_connections, cut_jobs, cut_tasks) == (0, 0, 0) {
        tracing::info!(cut_connections, cut_jobs, cut_tasks, "stopped");
    } else {
        let advice = "end streams when the drain starts, or raise BOSUN_DRAIN_TIMEOUT";
        tracing::warn!(cut_connections, cut_jobs, cut_tasks, advice, "stopped");
    }
}
