//! Runs axum and tonic services on boss threads, pinned reactors and bounded business pools.
//!
//! A service is plain axum routers and tonic services. Bosun owns the threads underneath them, and
//! `BOSUN_*` variables choose how those are arranged. Handlers run on a reactor and hand blocking
//! work to a [`Pool`], so a request that does not block pays for no change of thread.
//!
//! ```no_run
//! use std::process::ExitCode;
//!
//! use axum::{Router, extract::State, routing::post};
//! use bosun::Pool;
//!
//! fn main() -> ExitCode {
//!     bosun::service!().run(async |app, (): ()| {
//!         app.http(Router::new().route("/hash", post(hash)).with_state(app.business()));
//!         Ok(())
//!     })
//! }
//!
//! async fn hash(State(pool): State<Pool>, text: String) -> bosun::Result<String> {
//!     Ok(pool.run(move || digest(&text)).await?) // `?` works in a tonic method too
//! }
//! # fn digest(text: &str) -> String { text.into() }
//! ```
//!
//! Start at [`Service`], and see [`App`] for what a set-up can do. gRPC, the outbound clients,
//! OTLP, the profiler and the test harness are the default features `grpc`, `client`, `otlp`,
//! `profiler` and `testing`.

// The full build finds what nothing uses.
#![cfg_attr(
    not(all(
        feature = "auth",
        feature = "client",
        feature = "otlp",
        feature = "rest",
        feature = "testing",
        feature = "validate",
        not(portable)
    )),
    allow(dead_code, unused_imports)
)]
#![cfg_attr(test, allow(clippy::disallowed_methods))]

#[cfg(not(unix))]
compile_error!("Bosun runs on Linux and macOS; on Windows, use WSL");

// A module uses only those above it, which `xtask/tests/tidy.rs` checks.
mod code;
mod crypto;
mod os;

mod config;

mod plan;

mod lifecycle;
mod load_shed;
mod memory;
mod stats;

#[cfg(feature = "grpc")]
mod decoding;
mod export;

mod context;

mod error;

#[cfg(feature = "auth")]
pub mod auth;
#[cfg(feature = "client")]
pub mod client;
mod pool;
#[cfg(feature = "rest")]
mod rest;
#[cfg(feature = "validate")]
mod validate;

#[cfg(feature = "openapi")]
pub mod openapi;

mod telemetry;

mod net;

mod engine;

pub mod messaging;
mod serve;
pub mod tcp;

mod admin;

#[cfg(feature = "tune-http")]
mod tune;

mod app;

#[cfg(feature = "postgres")]
pub mod postgres;

#[cfg(feature = "testing")]
pub mod testing;
pub mod ws;

pub use self::app::{App, CommandContext, Service, Tasks};
pub use self::config::{ListenerSpec, PoolSpec, Secret};
pub use self::context::{Context, RequestTimeout, deadline, request_id};
pub use self::error::{Error, JobError, Result};
pub use self::lifecycle::Drain;
pub use self::net::PeerCertificates;
pub use self::pool::Pool;
#[cfg(feature = "grpc")]
pub use self::serve::GrpcService;
