//! A pool of sqlx's connections that keeps each query on its reactor, and migrations.
//!
//! A query passes through these modules:
//!
//! 1. `executor` takes it from sqlx's API, and `observer` starts its span.
//! 2. `lender` gets a place from `slots`, and fills the place with a `link` from `server`.
//! 3. `link` sends the query. Behind a pooler in transaction mode, `pooler` first decides how.
//! 4. `lender` takes the link back. If the caller left early, `link` cleans up or has `server` cancel.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-telemetry` and the crates below
//! that.

#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod backend;
mod connection;
mod durations;
mod errors;
mod executor;
mod health;
mod lender;
mod link;
mod metrics;
mod migrations;
mod monitor;
mod observer;
mod parameters;
mod pool;
mod pooler;
mod query;
mod route;
mod server;
mod shape;
mod slots;
mod sql;
mod statements;
mod url;

pub use self::connection::{Connection, PoolConnection, Transaction};
pub use self::metrics::Databases;
pub use self::migrations::migrate;
pub use self::monitor::Monitor;
pub use self::pool::{Pool, connect, default_limits, open};
