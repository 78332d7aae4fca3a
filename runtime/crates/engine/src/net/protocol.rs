//! The seam between the engine, which knows connections, and whatever is spoken over them.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Closer, Connection};
use crate::load_shed::RunQueue;

/// What a listener's connections speak.
pub trait Protocol: Send + Sync {
    /// Makes one worker's instance of the protocol. For a reactor, this runs on that reactor's
    /// thread.
    fn start(self: Arc<Self>, executor: Executor) -> Arc<dyn ProtocolWorker>;
}

/// Serves the connections of one worker.
pub trait ProtocolWorker: Send + Sync {
    /// Resolves when the protocol has ended, or has handed the connection over.
    ///
    /// The future must poll `closer` whenever it waits, which is how timeouts and the drain reach
    /// the protocol.
    fn serve(self: Arc<Self>, connection: Connection, closer: &mut Closer) -> BoxFuture<'_, ()>;
}

/// Where a worker's tasks run.
#[derive(Clone)]
pub enum Executor {
    /// On one reactor, whose run queue sheds load.
    Reactor(Arc<RunQueue>),
    /// On the connection's own thread, which has a `LocalSet`.
    Thread,
    /// On any thread of a work-stealing runtime.
    Runtime,
}
