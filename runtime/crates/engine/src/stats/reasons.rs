//! Why work was refused or a connection closed. Each variant is a metric's label, so each set is
//! fixed.

use bosun_config::{
    BOSUN_DRAIN_TIMEOUT, BOSUN_HEADER_TIMEOUT, BOSUN_IDLE_TIMEOUT, BOSUN_IO_TIMEOUT,
    BOSUN_MAX_BODY, BOSUN_MAX_CONNECTION_AGE, BOSUN_MAX_CONNECTIONS, BOSUN_MAX_HEADERS,
    BOSUN_MEMORY_LIMIT, BOSUN_PROXY_PROTOCOL, Setting,
};

/// Why a job never ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    QueueFull,
    /// Jobs have been arriving faster than they finish, and this job would have waited too long.
    Overloaded,
    Expired,
    /// The job's caller left while the job waited.
    Abandoned,
    Stopped,
}

impl Refusal {
    pub const ALL: [Self; 5] = [
        Self::QueueFull,
        Self::Overloaded,
        Self::Expired,
        Self::Abandoned,
        Self::Stopped,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::QueueFull => "queue_full",
            Self::Overloaded => "overloaded",
            Self::Expired => "expired",
            Self::Abandoned => "abandoned",
            Self::Stopped => "stopped",
        }
    }
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shed {
    MaxRequests,
    Memory,
    /// The request's reactor has been getting requests faster than it can start them.
    Overloaded,
}

impl Shed {
    pub const ALL: [Self; 3] = [Self::MaxRequests, Self::Memory, Self::Overloaded];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::MaxRequests => "max_requests",
            Self::Memory => "memory",
            Self::Overloaded => "overloaded",
        }
    }
}

/// The limit for which a connection was closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    HeaderTimeout,
    IoTimeout,
    PingTimeout,
    IdleTimeout,
    DrainTimeout,
    MaxConnections,
    MaxConnectionAge,
    MaxHeaders,
    MaxBody,
    Memory,
    /// Too many HTTP/2 frames that carry nothing.
    FrameFlood,
    /// A listed load balancer sent something other than a PROXY header.
    ProxyHeader,
}

impl Limit {
    pub const ALL: [Self; 12] = [
        Self::HeaderTimeout,
        Self::IoTimeout,
        Self::PingTimeout,
        Self::IdleTimeout,
        Self::DrainTimeout,
        Self::MaxConnections,
        Self::MaxConnectionAge,
        Self::MaxHeaders,
        Self::MaxBody,
        Self::Memory,
        Self::FrameFlood,
        Self::ProxyHeader,
    ];

    pub fn as_str(self) -> &'static str {
        self.names().0
    }

    /// The variable that sets the limit, if there is one.
    pub(crate) fn setting(self) -> Option<&'static str> {
        self.names().1.map(Setting::variable)
    }

    /// Whether a healthy service with healthy clients reaches this limit.
    pub(crate) fn is_routine(self) -> bool {
        matches!(self, Self::IdleTimeout | Self::MaxConnectionAge)
    }

    fn names(self) -> (&'static str, Option<&'static Setting>) {
        match self {
            Self::HeaderTimeout => ("header_timeout", Some(&BOSUN_HEADER_TIMEOUT)),
            Self::IoTimeout => ("io_timeout", Some(&BOSUN_IO_TIMEOUT)),
            Self::PingTimeout => ("ping_timeout", Some(&BOSUN_IO_TIMEOUT)),
            Self::IdleTimeout => ("idle_timeout", Some(&BOSUN_IDLE_TIMEOUT)),
            Self::DrainTimeout => ("drain_timeout", Some(&BOSUN_DRAIN_TIMEOUT)),
            Self::MaxConnections => ("max_connections", Some(&BOSUN_MAX_CONNECTIONS)),
            Self::MaxConnectionAge => ("max_connection_age", Some(&BOSUN_MAX_CONNECTION_AGE)),
            Self::MaxHeaders => ("max_headers", Some(&BOSUN_MAX_HEADERS)),
            Self::MaxBody => ("max_body", Some(&BOSUN_MAX_BODY)),
            Self::Memory => ("memory", Some(&BOSUN_MEMORY_LIMIT)),
            Self::FrameFlood => ("frame_flood", None),
            Self::ProxyHeader => ("proxy_header", Some(&BOSUN_PROXY_PROTOCOL)),
        }
    }
}
