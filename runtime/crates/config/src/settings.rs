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
pub struct Settings {
    pub config_file: Option<PathBuf>,

    // Wishes, for the planner. Everything else goes by the plan.
    pub model: Model,
    pub io: Io,
    pub cpu_request: Option<Millicores>,
    pub cpu_limit: Option<Millicores>,
    pub boss_threads: Option<usize>,
    pub worker_threads: Option<usize>,
    pub pin: Pin,
    pub business_threads: Option<usize>,
    pub business_queue: usize,
    pub business_nice: i32,
    pub pools: Vec<PoolSpec>,
    pub memory_limit: Option<usize>,
    pub max_connections: Option<usize>,
    pub max_requests: Option<usize>,

    /// HTTP's first, and then the named ones.
    pub listeners: Vec<ListenerSettings>,
    pub health_path: Option<String>,
    pub admin_listen: SocketAddr,
    pub debug_listen: Option<SocketAddr>,
    pub debug_listen_is_default: bool,
    pub backlog: usize,
    pub tcp_keepalive: Option<Duration>,
    pub recv_buffer: Option<usize>,
    pub send_buffer: Option<usize>,

    pub max_streams: u32,
    pub max_body: usize,
    pub max_fields: usize,
    pub max_headers: usize,
    pub max_handshakes: usize,

    pub header_timeout: Duration,
    pub io_timeout: Duration,
    pub idle_timeout: Duration,
    pub request_timeout: Duration,
    pub max_connection_age: Option<Duration>,
    pub drain_delay: Duration,
    pub drain_timeout: Duration,
    pub stall_warn: Duration,
    pub stall_fatal: Duration,

    pub tls: Option<Tls>,
    pub allow: Vec<IpNet>,
    pub deny: Vec<IpNet>,
    pub proxy_protocol: Vec<IpNet>,

    pub auth: AuthSettings,
    pub grpc_reflection: bool,
    pub docs: bool,

    pub forward_headers: Vec<HeaderName>,
    pub internal_hosts: Vec<HostPattern>,

    pub log_format: LogFormat,
    /// Known to parse as an `EnvFilter`.
    pub log_filter: String,
    pub access_log: bool,

    /// Every setting as it was given, the service's own too.
    pub(super) rows: Vec<Row>,
}

/// A port for the service's own traffic.
#[derive(Clone, Debug)]
pub struct ListenerSettings {
    pub name: String,
    pub variable: String,
    pub address: SocketAddr,
    pub tls: bool,
    pub idle_timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
    /// Never true without a `client_ca`.
    pub client_required: bool,
}

/// Thousandths of a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millicores(pub usize);

impl Millicores {
    pub fn whole(cpus: usize) -> Self {
        Self(cpus * 1000)
    }

    pub fn cpus(self) -> f64 {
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
    pub fn needing_restart(&self, new: &Self) -> Vec<String> {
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
    pub fn is_set(&self, variable: &str) -> bool {
        self.row(variable).is_some_and(|row| row.origin.is_given())
    }

    /// Whether the user gave `variable` a bad value, which has been reported already.
    pub(crate) fn is_refused(&self, variable: &str) -> bool {
        self.row(variable).is_some_and(|row| row.refused)
    }

    /// A problem with `variable`, under the name and with the value that the user typed.
    pub fn problem(&self, variable: &str, cause_and_remedy: impl Display) -> Problem {
        match self.row(variable) {
            Some(row) => Problem::new(&row.origin.label(variable), &row.value, cause_and_remedy),
            None => Problem::about(variable, cause_and_remedy),
        }
    }

    /// Has `config` show what the planner chose for `variable`, if the user left it open.
    pub fn show_planned(&mut self, variable: &str, value: impl Display) {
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
