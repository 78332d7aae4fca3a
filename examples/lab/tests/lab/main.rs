//! Tests the runtime from outside, through real processes, sockets and signals.
//!
//! Timeouts are shortened through variables. A test asserts outcomes and lower bounds on time,
//! never how fast something was, so it passes on a loaded machine.

#[allow(dead_code, unused_imports)]
mod support;
