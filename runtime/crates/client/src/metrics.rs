//! The durations and retries of outbound calls. Each runtime counts its own, because an
//! OpenTelemetry instrument would have all reactors take one lock.
//!
//! Labels come from the service's code and the upstream's status, never from a URL's path.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bosun_context::export::AttributeSink;
use bosun_context::trace::conventions::{code_name, label_rpc};
use bosun_engine::stats::{Code, Histogram};
use foldhash::HashMap;
use http::StatusCode;
use opentelemetry::KeyValue;
use parking_lot::Mutex;

/// Beyond this many, a new upstream or method is counted as [`OTHER`].
const MAX_SERIES: usize = 2000;
const OTHER: &str = "_OTHER";

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Peer {
    pub(super) host: Arc<str>,
    pub(super) port: u16,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum CallKind {
    /// The method and the status.
    Grpc(String, Code),
    Http(&'static str, Option<StatusCode>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CallSeries {
    pub(super) peer: Peer,
    pub(super) kind: CallKind,
    /// The `error.type`, where the upstream gave no status.
    pub(super) failure: Option<&'static str>,
}

impl Peer {
    fn other() -> Self {
        Self {
            host: OTHER.into(),
            port: 0,
        }
    }

    fn label(&self, out: &mut impl AttributeSink) {
        out.text("server.address", &self.host);
        out.integer("server.port", self.port.into());
    }
}

impl CallSeries {
    /// All but `error.type`.
    pub(super) fn label(&self, out: &mut impl AttributeSink) {
        self.peer.label(out);
        match &self.kind {
            CallKind::Grpc(method, code) => label_rpc(out, method, *code),
            CallKind::Http(method, status) => {
                out.text("http.request.method", method);
                if let Some(status) = status {
                    out.integer("http.response.status_code", status.as_u16().into());
                }
            }
        }
    }

    pub(super) fn error_type(&self) -> Option<&str> {
        self.failure.or(match &self.kind {
            CallKind::Grpc(_, code) if *code != Code::Ok => Some(code_name(*code)),
            CallKind::Http(_, Some(status)) if status.as_u16() >= 400 => Some(status.as_str()),
            _ => None,
        })
    }
}

/// One runtime's counts. Only a scrape contends for their locks.
#[derive(Default)]
pub(super) struct CallStats {
    durations: Mutex<HashMap<CallSeries, Histogram>>,
    retries: Mutex<BTreeMap<Peer, u64>>,
}

impl CallStats {
    pub(super) fn record(&self, series: &CallSeries, duration: Duration) {
        let mut durations = self.durations.lock();
        if let Some(histogram) = durations.get_mut(series) {
            return histogram.record(duration);
        }
        let mut series = series.clone();
        if durations.len() >= MAX_SERIES {
            series.peer = Peer::other();
            if let CallKind::Grpc(method, _) = &mut series.kind {
                *method = OTHER.into();
            }
        }
        durations.entry(series).or_default().record(duration);
    }

    pub(super) fn retried(&self, peer: &Peer) {
        let mut retries = self.retries.lock();
        let fits = retries.len() < MAX_SERIES || retries.contains_key(peer);
        let peer = if fits { peer.clone() } else { Peer::other() };
        *retries.entry(peer).or_default() += 1;
    }
}

/// Each series' labels and value.
#[derive(Default)]
pub struct CallMetrics {
    pub grpc: Vec<(Vec<KeyValue>, Histogram)>,
    pub http: Vec<(Vec<KeyValue>, Histogram)>,
    pub retries: Vec<(Vec<KeyValue>, u64)>,
}

impl CallMetrics {
    pub(super) fn sum<'a>(all: impl Iterator<Item = &'a CallStats>) -> Self {
        let mut durations = HashMap::<CallSeries, Histogram>::default();
        let mut retries = BTreeMap::<Peer, u64>::new();
        for stats in all {
            for (series, histogram) in &*stats.durations.lock() {
                let sum = durations.entry(series.clone()).or_default();
                sum.merge(histogram);
            }
            for (peer, count) in &*stats.retries.lock() {
                *retries.entry(peer.clone()).or_default() += count;
            }
        }
        let mut metrics = Self::default();
        for (peer, count) in retries {
            let mut labels = Vec::new();
            peer.label(&mut labels);
            metrics.retries.push((labels, count));
        }
        for (series, histogram) in durations {
            let mut labels = Vec::new();
            series.label(&mut labels);
            series
                .error_type()
                .inspect(|error| labels.text("error.type", error));
            match series.kind {
                CallKind::Grpc(..) => metrics.grpc.push((labels, histogram)),
                CallKind::Http(..) => metrics.http.push((labels, histogram)),
            }
        }
        metrics
    }
}
