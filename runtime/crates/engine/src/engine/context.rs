//! What the threads of a running service share.

use std::sync::Arc;

use bosun_config::Settings;
use tokio::sync::OwnedSemaphorePermit;

use super::threads::Threads;
use crate::lifecycle::Lifecycle;
use crate::net::{Acceptor, Admission, Admitted, Listener, NetContext, Protocol};
use crate::os::stack::StackSource;
use crate::plan::{Host, Plan};
use crate::stats::Stats;

pub struct EngineContext {
    pub settings: Settings,
    pub host: Host,
    pub plan: Plan,
    pub endpoints: Vec<Endpoint>,
    pub net: Arc<NetContext>,
    pub lifecycle: Lifecycle,
    pub stats: Arc<Stats>,
    pub threads: Threads,
    pub stacks: Arc<dyn StackSource>,
}

/// Who may connect to a listener, and the protocol that the listener serves.
pub struct Endpoint {
    pub admission: Arc<Admission>,
    pub protocol: Arc<dyn Protocol>,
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
