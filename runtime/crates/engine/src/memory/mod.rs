//! The budget for memory that is held on peers' behalf. `docs/reliability.md` has its rules.
//!
//! Whatever holds bytes for a connection holds a [`Charge`] on the connection's [`Account`]. A
//! large message also takes a [`Reservation`] for its whole cost before it is read, from one
//! first-in, first-out queue. An outbound call takes an [`AnswerRoom`] from the same queue, if its
//! response is likely to be large. Small requests never queue behind large messages: they may use a
//! margin above the budget, and are refused beyond that margin. A connection or stream that waits
//! for its peer keeps a [`Stall`], through which the monitor task cancels it as a last resort.
//!
//! In this module, a *waiter* is a message or request in the queue, and a *holder* is one that has
//! been admitted. Reserved bytes that have not arrived are *promised*. If the peer is slow they
//! become *lendable*, and faster messages may *borrow* them.
//!
//! Charges cannot see what a handler copies or what the service holds for itself. So the process
//! and its cgroup are measured as traffic flows, and the budget shrinks by the memory that no
//! charge explains.

mod account;
mod answer;
mod budget;
mod decoded;
mod footprint;
mod monitor;
mod queue;
mod refusal;
mod reservation;
mod stall;
#[cfg(test)]
mod tests;
mod ticket;
mod usage;

pub use self::account::{Account, Charge};
pub use self::answer::AnswerRoom;
pub use self::budget::{Budget, OutOfMemory, Shortage};
pub(crate) use self::footprint::Footprint;
pub use self::footprint::spare;
pub(crate) use self::monitor::monitor;
pub use self::queue::LONGEST_WAIT;
pub use self::refusal::Refusal;
pub(crate) use self::reservation::Backlog;
pub use self::reservation::{Progress, Reservation};
pub use self::stall::Stall;
pub use self::ticket::Ticket;
pub use self::usage::{Kind, SMALL_MESSAGE, UNCHARGED};
