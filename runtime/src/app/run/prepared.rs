//! The second stage: the set-up has returned, and each readiness check has a first result.

use bosun_context::error::Result;
use bosun_engine::Endpoint;

use super::bound::{Bound, Port};
use super::foundation::Foundation;
use crate::admin::Ports;
use crate::app::background::Background;
use crate::app::readiness;

pub(super) struct Prepared {
    /// `None` if the service has no routes. Its port for HTTP and gRPC is then closed.
    pub(super) http: Option<(Port, Endpoint)>,
    pub(super) named: Vec<(Port, Endpoint)>,
    pub(super) admin: Ports,
    pub(super) background: Vec<Background>,
}

impl Prepared {
    pub(super) async fn wait_for(bound: Bound, foundation: &mut Foundation) -> Result<Self> {
        let work = foundation.app.set_up().await?;
        let http = match (work.endpoints.http, bound.http) {
            (Some(endpoint), port) => Some((port?, endpoint)),
            (None, _unused) => None,
        };
        let (lifecycle, threads) = (&foundation.shared.lifecycle, &foundation.threads);
        readiness::start(work.checks, lifecycle, threads, &foundation.runtime).await?;
        Ok(Self {
            http,
            named: bound.named.into_iter().zip(work.endpoints.named).collect(),
            admin: bound.admin,
            background: work.background,
        })
    }
}
