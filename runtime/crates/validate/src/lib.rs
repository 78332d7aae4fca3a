//! Checks each message of a call against its `buf.validate` rules, before the handler has it.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-http` and the crates below that.

mod body;
mod moved;
mod patterns;
mod rules;

pub use self::body::ValidatedBody;
pub use self::rules::Rules;
