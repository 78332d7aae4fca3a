//! Generates services with the real cargo-generate, outside the checkout, and builds and runs them.

mod service;

mod builds;
mod generation;
mod manual;
mod rebuilds;
mod registry;
mod tune;
mod upgrade;
mod workspace;
