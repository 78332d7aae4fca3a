//! Keeps `cargo test` after `cargo build` from recompiling most of a service's dependencies.
//!
//! The test harness uses reqwest, which turns on features of crates that every service has. Cargo
//! would compile those crates again for the tests, and every crate that depends on them. This crate
//! has no code. Its manifest turns those features on in every build.
//!
//! It may depend only on small crates that are not Bosun's. The template's `rebuilds` tests name
//! any feature that is missing here.
