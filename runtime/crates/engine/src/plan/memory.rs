//! How much memory the service may use, and how much of that memory is for peers' data.

use bosun_config::{BOSUN_MAX_REQUESTS, BOSUN_MEMORY_LIMIT, Settings};

use super::host::Host;
use super::words::size;

/// About how much memory the costliest idle connection takes: HTTP/2, with a quiet gRPC stream.
const PLAIN_CONNECTION: usize = 32 * 1024;
const TLS_CONNECTION: usize = 48 * 1024;
const REQUEST: usize = 16 * 1024;
const MAX_DEFAULT_REQUESTS: usize = 16_384;

pub(super) struct Memory {
    pub(super) limit: usize,
    pub(super) budget: usize,
    pub(super) reason: String,
}

impl Memory {
    pub(super) fn new(settings: &Settings, host: &Host) -> Self {
        let bounds = [
            (settings.memory_limit, BOSUN_MEMORY_LIMIT.variable()),
            (
                host.memory_group.as_ref().map(|group| group.limit),
                "the cgroup's limit",
            ),
            (Some(host.physical_memory), "the machine's memory"),
        ];
        let known = bounds
            .into_iter()
            .filter_map(|(bytes, source)| Some((bytes?, source)));
        let (limit, source) = known
            .min_by_key(|(bytes, _)| *bytes)
            .expect("the machine's memory is a bound");
        let budget = limit / 2;
        let reason = format!(
            "The memory budget for peers' data is {}: half of {source}, {}.",
            size(budget),
            size(limit)
        );
        Self {
            limit,
            budget,
            reason,
        }
    }

    /// How many connections the budget allows, and why.
    pub(super) fn connections(&self, settings: &Settings) -> (usize, String) {
        let each = match settings.tls() {
            Some(_) => TLS_CONNECTION,
            None => PLAIN_CONNECTION,
        };
        ((self.budget / each).max(1), each_of_budget(each))
    }

    /// How many requests may wait for their handlers, and why.
    pub(super) fn requests(&self, settings: &Settings) -> (usize, String) {
        match (settings.max_requests, self.budget / REQUEST) {
            (Some(cap), _) => (cap, format!("{BOSUN_MAX_REQUESTS} says so")),
            (None, MAX_DEFAULT_REQUESTS..) => {
                (MAX_DEFAULT_REQUESTS, "the memory budget allows more".into())
            }
            (None, cap) => (cap.max(1), each_of_budget(REQUEST)),
        }
    }
}

fn each_of_budget(bytes: usize) -> String {
    format!("one for each {} of the memory budget", size(bytes))
}
