//! Checks each message of a call against its `buf.validate` rules, before the handler has it.

mod body;
mod moved;
mod patterns;
mod rules;

pub(crate) use self::body::ValidatedBody;
pub(crate) use self::rules::Rules;
