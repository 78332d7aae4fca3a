//! What an operator sees: logs, traces, metrics and the debug pages.

mod collector;
mod debug;
mod export;
mod logs;
mod losses;
mod messages;
mod metrics;
mod prometheus;
mod queries;
mod subscriber;
mod traces;
mod variables;

use crate::support::{Lab, Reply, Scrape};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

/// The header of a caller in [`TRACE`].
fn traceparent(flags: &str) -> String {
    format!("traceparent: 00-{TRACE}-{CALLER}-{flags}")
}

impl Lab {
    /// Sends a request such as `GET /json` over a new connection.
    async fn send_with(&self, request: &str, headers: &[&str]) -> Reply {
        let mut client = self.http1().await;
        client.begin(request, headers).await.unwrap();
        client.reply().await.unwrap()
    }
}
