//! Listeners, admission, TLS and the I/O back ends.

#[cfg(feature = "io-uring")]
#[allow(dead_code, unused_imports)]
pub(crate) mod uring;
