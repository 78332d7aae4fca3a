//! What an operator sees: logs, traces, metrics and the debug pages.

mod collector;
mod debug;
mod export;
mod logs;
mod metrics;
mod prometheus;
mod traces;

use crate::support::{Lab, Reply, get};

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

    async fn scrape(&self) -> Scrape {
        Scrape(get(self.admin, "/metrics").await.ok().to_owned())
    }
}

/// The text of `/metrics`.
struct Scrape(String);

impl Scrape {
    /// The series of a metric that have all of `labels`, each written as `name="value"`.
    fn series(&self, name: &str, labels: &[&str]) -> Vec<(&str, f64)> {
        let samples = self.0.lines().filter_map(|line| line.rsplit_once(' '));
        let wanted = samples.filter(|(series, _)| {
            series.split('{').next() == Some(name) && labels.iter().all(|l| series.contains(l))
        });
        let parsed = wanted.map(|(series, value)| (series, value.parse().unwrap()));
        parsed.collect()
    }

    fn sum(&self, name: &str, labels: &[&str]) -> f64 {
        let series = self.series(name, labels);
        series.iter().map(|(_, value)| value).sum()
    }
}
