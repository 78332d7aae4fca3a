//! What all of a service's connections share.

use std::sync::Arc;

use axum::Router;
use http::Extensions;

use super::Streams;
use super::grpc::{Grpc, GrpcRoutes};
use super::places::Places;
use super::routes::Routes;
use crate::config::Settings;
use crate::error::Result;
use crate::lifecycle::Lifecycle;
use crate::stats::Stats;

pub(crate) struct Server {
    /// One for each worker.
    pub(super) http: Box<[Routes]>,
    pub(super) grpc: Grpc,
    pub(super) settings: Settings,
    pub(super) streams: Streams,
    pub(super) stats: Arc<Stats>,
    pub(super) places: Places,
    /// Empty, with room for what Bosun and axum add. A clone is cheaper than growing a map twice.
    pub(super) roomy_extensions: Extensions,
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
            http: Routes::new(http, stats.workers.len()),
            grpc: grpc.finish(lifecycle)?,
            places: Places::new(settings.max_requests, stats.workers.len()),
            roomy_extensions: roomy_extensions(),
            settings,
            streams,
            stats,
        })
    }
}

/// `Extensions` has no `with_capacity`, but clearing one keeps its table.
fn roomy_extensions() -> Extensions {
    let mut extensions = Extensions::new();
    extensions.insert(0_u8);
    extensions.insert(0_u16);
    extensions.insert(0_u32);
    extensions.insert(0_u64);
    extensions.clear();
    extensions
}
