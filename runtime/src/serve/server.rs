//! What all of a service's connections share. Requests read it and do not write to it, but for the
//! count of those that are waiting.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use crossbeam_utils::CachePadded;

use super::grpc::{Grpc, GrpcRoutes};
use super::{Streams, routes};
use crate::config::Settings;
use crate::error::Result;
use crate::lifecycle::Lifecycle;
use crate::stats::Stats;

pub(crate) struct Server {
    pub(super) http: Router,
    pub(super) grpc: Grpc,
    pub(super) settings: Settings,
    pub(super) streams: Streams,
    pub(super) stats: Arc<Stats>,
    /// Requests whose handler has had to wait. One that answers at once only reads this.
    waiting: CachePadded<AtomicUsize>,
}

impl Server {
    pub(crate) fn new(
        http: Router,
        grpc: GrpcRoutes,
        settings: Settings,
        streams: Streams,
        lifecycle: Lifecycle,
        stats: Arc<Stats>,
    ) -> Result<Self> {
        Ok(Self {
            http: routes::observe(http),
            grpc: grpc.finish(lifecycle)?,
            settings,
            streams,
            stats,
            waiting: CachePadded::default(),
        })
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.waiting.load(Relaxed) >= self.settings.max_requests
    }

    pub(super) fn begin_waiting(&self) {
        self.waiting.fetch_add(1, Relaxed);
    }

    pub(super) fn end_waiting(&self) {
        self.waiting.fetch_sub(1, Relaxed);
    }
}
