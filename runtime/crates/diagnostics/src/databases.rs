//! The threads page's figures for database pools and their statements.

use opentelemetry::KeyValue;
use serde::Serialize;

use super::window::{Figure, Window, label};

const POOL: &str = "db.client.connection.pool.name";
const DEAREST_SHOWN: usize = 8;

#[derive(Default, Serialize)]
pub(super) struct DatabaseRow {
    pub(super) name: String,
    pub(super) limit: u64,
    /// The connections in use, and the queries waiting for one, at the end of the window.
    pub(super) used: u64,
    pub(super) waiting: u64,
    /// How often a query or a transaction got a connection, and its mean wait.
    pub(super) uses_per_second: f64,
    pub(super) wait_ms: Option<f64>,
    /// The queries that were shed, or that got no connection in time.
    pub(super) refused_per_second: f64,
}

pub(super) fn pools(window: &Window) -> Vec<DatabaseRow> {
    window.rows("db.client.connection.max", |window, own| {
        let sum = |metric| window.sum(metric, own);
        let used = [own, &[KeyValue::new("db.client.connection.state", "used")]].concat();
        let waits = sum("db.client.connection.wait_time");
        DatabaseRow {
            name: label(own, POOL).unwrap_or_default(),
            limit: sum("db.client.connection.max").whole(),
            used: window.sum("db.client.connection.count", &used).whole(),
            waiting: sum("db.client.connection.pending_requests").whole(),
            uses_per_second: waits.frequency(),
            wait_ms: waits.mean_ms(),
            refused_per_second: sum("db.client.connection.timeouts").rate()
                + sum("bosun.db.connection.shed").rate(),
        }
    })
}

#[derive(Serialize)]
pub(super) struct StatementRow {
    text: String,
    /// How many connections the statement kept busy, on average.
    connections: f64,
    per_second: f64,
    mean_ms: Option<f64>,
    /// The count and the time from the service's start.
    total: u64,
    total_ms: f64,
}

/// The statements that took most time in the window, and then those that have since the start.
pub(super) fn dearest_statements(window: &Window) -> Vec<StatementRow> {
    let text_of = |labels: &[KeyValue]| {
        let text = label(labels, "db.query.text").filter(|text| text != "_OTHER");
        text.or_else(|| label(labels, "db.query.summary"))
    };
    let row = |(text, durations): (String, Figure)| StatementRow {
        text,
        connections: durations.rate(),
        per_second: durations.frequency(),
        mean_ms: durations.mean_ms(),
        total: durations.count_and_mean_ms().0,
        total_ms: durations.value() * 1e3,
    };
    let all = window.sum_by(&["db.client.operation.duration"], text_of);
    let mut rows = Vec::from_iter(all.into_iter().map(row));
    // A statement that is cheap now does not hide one that has been dear.
    let cost = |row: &StatementRow| ((row.connections * 100.0) as u64, row.total_ms as u64);
    rows.sort_by_key(|row| std::cmp::Reverse(cost(row)));
    rows.truncate(DEAREST_SHOWN);
    rows
}
