//! The budget for memory that is held on peers' behalf.
//!
//! Each connection has an [`Account`], and whatever holds bytes for it holds a [`Charge`]. A charge
//! never fails, since its bytes exist already. Before more bytes come to exist, their reader asks
//! the [`policy`], and waits or refuses if the answer is no.
//!
//! Charges cannot see what a handler copies or what the service holds for itself. So the process's
//! resident memory is measured as traffic flows, and the budget shrinks by what is unexplained.

mod account;
mod budget;
mod monitor;
mod policy;

pub(crate) use self::account::{Account, Charge, Reservation};
pub(crate) use self::budget::{Budget, Kind};
pub(crate) use self::monitor::monitor;
pub(crate) use self::policy::{Pressure, SMALL_MESSAGE};
