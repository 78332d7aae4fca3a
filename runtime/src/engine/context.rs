//! What the threads of a running service have in common.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::threads::Threads;
use crate::config::Settings;
use crate::lifecycle::Lifecycle;
use crate::net::{Acceptor, Admission, Admitted, Listener, NetContext, Protocol};
use crate::plan::{Host, Plan};
use crate::stats::Stats;

pub(crate) struct EngineContext {
    pub(crate) settings: Settings,
    pub(crate) host: Host,
    pub(crate) plan: Plan,
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) net: Arc<NetContext>,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) stats: Arc<Stats>,
    pub(crate) threads: Threads,
}

/// Who may connect to a listener, and what is spoken there.
pub(crate) struct Endpoint {
    pub(crate) admission: Arc<Admission>,
    pub(crate) protocol: Arc<dyn Protocol>,
}

impl EngineContext {
    pub(super) fn acceptor(
        &self,
        endpoint: usize,
        listener: Arc<Listener>,
        deliver: impl Fn(Admitted, OwnedSemaphorePermit) + Send + Sync + 'static,
    ) -> Arc<Acceptor> {
        let admission = Arc::clone(&self.endpoints[endpoint].admission);
        Acceptor::new(listener, admission, self.lifecycle.clone(), deliver)
    }
}
