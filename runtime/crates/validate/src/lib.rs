//! Checks each message of a call against its `buf.validate` rules, before the handler has it.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-grpc` and the crates below that.

mod body;
mod moved;
mod patterns;
mod rules;

use std::sync::Arc;

use bosun_context::error::Result;
use bosun_grpc::MessageRules;
use prost_reflect::MessageDescriptor;

use self::rules::Rules;

/// Compiles the rules of a request message, for the gRPC server. Returns `None` if neither the
/// message nor any message within it has a rule.
pub fn compile(message: &MessageDescriptor) -> Result<Option<Arc<dyn MessageRules>>> {
    Ok(Rules::of(message)?.map(|rules| Arc::new(rules) as _))
}
