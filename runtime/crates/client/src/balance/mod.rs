//! Which of an upstream's addresses gets a call. Both protocols choose alike.
//!
//! The addresses and their health are shared by all reactors, in atomics. Each reactor has a
//! [`Subset`] of them, which holds its own connections.

mod addresses;
mod backend;
mod subset;
#[cfg(test)]
mod tests;

pub(super) use self::addresses::{
    Addresses, REFRESH, REPAIR, Resolver, addresses, system_resolver,
};
pub(super) use self::backend::Backend;
pub(super) use self::subset::{Lease, Member, Subset};
