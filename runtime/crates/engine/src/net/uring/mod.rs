//! The proactor: a reactor's socket reads and writes complete through its own io_uring.
//!
//! Tokio still runs the reactor. The ring's descriptor is one more source in tokio's epoll set, so
//! timers and tokio's own sockets work as they always do. A *turn* is one round of starting
//! operations, submitting them and handling their completions.
//!
//! | Module | Its one job |
//! | --- | --- |
//! | `buffers` | the memory that the kernel receives into |
//! | `kernel` | operations in flight, and all that they borrow |
//! | `direct` | reads and writes that need not wait, and so bypass the ring |
//! | `connection` | one socket's state machine and its back-pressure |
//! | `proactor` | the connections of one ring, and the turn that moves them on |
//! | `ring`, `stream` | the handles that the engine and hyper hold |
//!
//! A small request costs one poll of its task, no allocation and no system call of its own. The
//! request arrives by a receive that stays armed, and its response is sent with the other responses
//! of that turn.

mod buffers;
mod connection;
mod direct;
mod kernel;
mod proactor;
mod ring;
mod stream;
#[cfg(test)]
mod tests;

pub(crate) use ring::{Ring, probe};
pub(crate) use stream::UringStream;
