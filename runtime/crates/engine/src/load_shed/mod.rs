//! Load shedding: telling overload from a burst, and the queue in which a busy reactor's requests
//! wait.

mod overload;
mod run_queue;
mod time_slice;

pub use self::overload::Overload;
pub(crate) use self::run_queue::RunQueue;
pub use self::run_queue::{Decision, Ticket};
