//! Bosun's own settings, parsed. `table.rs` gives each one's variable, default and meaning.

use std::fmt::{self, Display};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderName;
use ipnet::IpNet;

use super::auth::AuthSettings;
use super::hosts::HostPattern;
use super::keywords::{Io, LogFormat, Model, Pin};
use super::pool_spec::PoolSpec;
use super::problem::Problem;
use super::tree::{Origin, Row};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) config_file: Option<PathBuf>,

    // Wishes, for the planner. Everything else goes by the plan.
    pub(crate) model: Model,
    pub(crate) io: Io,
    pub(crate) cpu_request: Option<Millicores>,
    pub(crate) cpu_limit: Option<Millicores>,
    pub(crate) boss_threads: Option<usize>,
    pub(crate) worker_threads: Option<usize>,
    pub(crate) pin: Pin,
    pub(crate) business_threads: Option<usize>,
    pub(crate) business_queue: usize,
    pub(crate) business_nice: i32,
    pub(crate) pools: Vec<PoolSpec>,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) max_connections: Option<usize>,
    pub(crate) max_requests: Option<usize>,

    /// HTTP's first, and then the named ones.
    pub(crate) listeners: Vec<ListenerSettings>,
    pub(crate) health_path: Option<String>,
    pub(crate) admin_listen: SocketAddr,
    pub(crate) debug_listen: Option<SocketAddr>,
    pub(crate) debug_listen_is_default: bool,
    pub(crate) backlog: usize,
    pub(crate) tcp_keepalive: Option<Duration>,
    pub(crate) recv_buffer: Option<usize>,
    pub(crate) send_buffer: Option<usize>,

    pub(crate) max_streams: u32,
    pub(crate) max_body: usize,
    pub(crate) max_fields: usize,
    pub(crate) max_headers: usize,
    pub(crate) max_handshakes: usize,

    pub(crate) header_timeout: Duration,
    pub(crate) io_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) request_timeout: Duration,
    pub(crate) max_connection_age: Option<Duration>,
    pub(crate) drain_delay: Duration,
    pub(crate) drain_timeout: Duration,
    pub(crate) stall_warn: Duration,
    pub(crate) stall_fatal: Duration,

    pub(crate) tls: Option<Tls>,
    pub(crate) allow: Vec<IpNet>,
    pub(crate) deny: Vec<IpNet>,
    pub(crate) proxy_protocol: Vec<IpNet>,

    pub(crate) auth: AuthSettings,
    pub(crate) grpc_reflection: bool,
    pub(crate) docs: bool,

    pub(crate) forward_headers: Vec<HeaderName>,
    pub(crate) internal_hosts: Vec<HostPattern>,

    pub(crate) log_format: LogFormat,
    /// Known to parse as an `EnvFilter`.
    pub(crate) log_filter: String,
    pub(crate) access_log: bool,

    /// Every setting as it was given, the service's own too.
    pub(super) rows: Vec<Row>,
}

/// A port for the service's own traffic.
#[derive(Clone, Debug)]
pub(crate) struct ListenerSettings {
    pub(crate) name: String,
    pub(crate) variable: String,
    pub(crate) address: SocketAddr,
    pub(crate) tls: bool,
    pub(crate) idle_timeout: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct Tls {
    pub(crate) cert: PathBuf,
    pub(crate) key: PathBuf,
    pub(crate) client_ca: Option<PathBuf>,
    /// Never true without a `client_ca`.
    pub(crate) client_required: bool,
}

/// Thousandths of a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Millicores(pub(crate) usize);

impl Millicores {
    pub(crate) fn whole(cpus: usize) -> Self {
        Self(cpus * 1000)
    }

    pub(crate) fn cpus(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl Display for Millicores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} CPU{}",
            self.cpus(),
            if self.0 == 1000 { "" } else { "s" }
        )
    }
}

impl Settings {
    /// The variables that differ in `new` and that a running service cannot apply.
    pub(crate) fn needing_restart(&self, new: &Self) -> Vec<String> {
        let is_live = |variable: &str| {
            variable.starts_with("BOSUN_POOL_")
                || matches!(
                    variable,
                    "BOSUN_BUSINESS_THREADS" | "BOSUN_BUSINESS_QUEUE" | "BOSUN_LOG_FILTER"
                )
        };
        let fingerprint =
            |settings: &Self, variable| settings.row(variable).map(|row| row.fingerprint);
        let mut changed: Vec<_> = (self.rows.iter().chain(&new.rows))
            .map(|row| row.variable.as_str())
            .filter(|variable| {
                !is_live(variable) && fingerprint(self, variable) != fingerprint(new, variable)
            })
            .map(str::to_owned)
            .collect();
        changed.sort();
        changed.dedup();
        changed
    }

    /// Whether the user gave `variable` a usable value, in the file or the environment.
    pub(crate) fn is_set(&self, variable: &str) -> bool {
        self.row(variable).is_some_and(|row| row.origin.is_given())
    }

    /// Whether the user gave `variable` a bad value, which has been reported already.
    pub(crate) fn is_refused(&self, variable: &str) -> bool {
        self.row(variable).is_some_and(|row| row.refused)
    }

    /// A problem with `variable`, under the name and with the value that the user typed.
    pub(crate) fn problem(&self, variable: &str, cause_and_remedy: impl Display) -> Problem {
        match self.row(variable) {
            Some(row) => Problem::new(&row.origin.label(variable), &row.value, cause_and_remedy),
            None => Problem::about(variable, cause_and_remedy),
        }
    }

    /// Has `config` show what the planner chose for `variable`, if the user left it open.
    pub(crate) fn show_planned(&mut self, variable: &str, value: impl Display) {
        let is_open = |row: &&mut Row| {
            row.variable == variable && !row.origin.is_given() && row.value == "auto"
        };
        if let Some(row) = self.rows.iter_mut().find(is_open) {
            (row.value, row.origin) = (value.to_string(), Origin::Plan);
        }
    }

    fn row(&self, variable: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.variable == variable)
    }
}
