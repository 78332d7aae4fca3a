//! Where one signal is sent, and how.

use std::path::PathBuf;
use std::time::Duration;

use http::HeaderMap;
use reqwest::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Traces,
    Metrics,
    Logs,
}

impl Signal {
    pub(crate) const ALL: [Self; 3] = [Self::Traces, Self::Metrics, Self::Logs];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Traces => "traces",
            Self::Metrics => "metrics",
            Self::Logs => "logs",
        }
    }

    /// What the variables for its batches start with.
    pub(crate) fn processor(self) -> &'static str {
        match self {
            Self::Traces => "OTEL_BSP",
            Self::Metrics => "OTEL_METRIC",
            Self::Logs => "OTEL_BLRP",
        }
    }

    pub(crate) fn grpc_path(self) -> &'static str {
        match self {
            Self::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            Self::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
            Self::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OtlpProtocol {
    Http,
    Grpc,
}

pub(crate) struct Destination {
    pub(crate) signal: Signal,
    pub(crate) protocol: OtlpProtocol,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) gzip: bool,
    /// For one message, retries included. [`Duration::MAX`] is no limit.
    pub(crate) timeout: Duration,
    /// In place of the system's.
    pub(crate) roots: Option<PathBuf>,
    /// The files of the certificate and of its key.
    pub(crate) identity: Option<[PathBuf; 2]>,
    /// Metrics have none.
    pub(crate) batching: Option<Batching>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Batching {
    /// The longest that a record waits for others.
    pub(crate) delay: Duration,
    /// The most records that wait, and that are in one message. Their bytes have bounds too.
    pub(crate) queue: u32,
    pub(crate) batch: u32,
}
