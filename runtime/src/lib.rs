//! Runs axum and tonic services on boss threads, pinned reactors and bounded business pools.

mod os;

mod config;
mod plan;

mod lifecycle;
mod stats;

mod context;
mod error;

mod pool;

mod net;

mod telemetry;

pub use self::config::{PoolSpec, Secret};
pub use self::context::{RequestTimeout, deadline, request_id};
pub use self::error::{Error, JobError, Result};
pub use self::lifecycle::Drain;
pub use self::pool::Pool;
