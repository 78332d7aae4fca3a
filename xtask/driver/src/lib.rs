//! Clients that put a service under load, for the tests, the soak and the end-to-end test.
//!
//! They share no code with Bosun's runtime.

pub mod client;
pub mod footprint;
pub mod link;
pub mod mix;
pub mod overload;
pub mod pressure;
