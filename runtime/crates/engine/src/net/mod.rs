//! A connection's life, from the listening port to its close, and the I/O back ends under it.

mod acceptor;
mod admission;
mod close;
mod connection;
mod context;
mod handle;
mod intake;
mod listener;
mod protocol;
mod proxy;
mod receive_buffer;
mod registry;
mod secured;
mod send_buffer;
mod socket;
mod socket_io;
mod timeouts;
mod tls;
mod transport;
#[cfg(io_uring)]
mod uring;

pub(crate) use self::acceptor::Acceptor;
pub(crate) use self::admission::Admitted;
pub use self::admission::{Admission, AdmissionRules, Hook};
pub use self::close::{Action, Closer};
pub use self::connection::{Connection, ConnectionState};
pub use self::context::NetContext;
pub use self::handle::CloseSignal;
pub(crate) use self::handle::ConnectionHandle;
pub use self::intake::{Intake, Silence};
pub use self::listener::{Listener, bind_plain};
pub use self::protocol::{Executor, Protocol, ProtocolWorker};
pub use self::receive_buffer::FIRST_RECEIVE_BUFFER;
pub use self::registry::Connections;
pub(crate) use self::registry::Slot;
pub use self::secured::SocketPointer;
pub(crate) use self::socket::Driver;
pub use self::socket::Socket;
pub use self::timeouts::QUIET;
pub(crate) use self::timeouts::Timeouts;
pub use self::tls::{Certificates, PeerCertificates, TlsServer};
pub(crate) use self::transport::Transport;

/// Fails with the reason and the remedy if this process cannot use io_uring.
pub fn probe_io_uring() -> Result<(), String> {
    #[cfg(io_uring)]
    return uring::probe().map_err(|error| {
        format!(
            "{error}; it needs Linux 6.0 and a seccomp profile that allows it, which containers' \
             default ones do not"
        )
    });
    #[cfg(not(io_uring))]
    Err("this binary lacks it; add `io-uring` to the features of its `bosun` dependency".into())
}
