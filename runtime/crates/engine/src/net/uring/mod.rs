//! The proactor: a reactor's socket reads and writes complete through its own io_uring.
//!
//! Tokio still runs the reactor. The ring's descriptor is one more source in its epoll set, so
//! timers and tokio's own sockets work as they always do.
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
//! A small request costs one poll of its task, no allocation and no system call of its own: it
//! arrives by a receive that stays armed, and its response leaves with the others of that turn.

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
