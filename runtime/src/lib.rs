//! Runs axum and tonic services on boss threads, pinned reactors and bounded business pools.

mod net;
