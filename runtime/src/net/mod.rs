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
mod send_buffer;
mod socket;
mod socket_io;
mod timeouts;
mod tls;
#[cfg(io_uring)]
mod uring;

pub(crate) use self::acceptor::Acceptor;
pub(crate) use self::admission::{Admission, AdmissionRules, Admitted, Hook};
pub(crate) use self::close::{Action, Closer};
pub(crate) use self::connection::{Connection, ConnectionState};
pub(crate) use self::context::NetContext;
pub(crate) use self::handle::{CloseSignal, ConnectionHandle};
pub(crate) use self::intake::{Intake, Silence};
pub(crate) use self::listener::{Listener, bind_plain};
pub(crate) use self::protocol::{Executor, Protocol, ProtocolWorker};
pub(crate) use self::receive_buffer::FIRST_RECEIVE_BUFFER;
pub(crate) use self::registry::{Connections, Slot};
pub(crate) use self::socket::{Driver, Socket, Transport};
pub(crate) use self::timeouts::{QUIET, Timeouts};
pub use self::tls::PeerCertificates;
pub(crate) use self::tls::{Certificates, TlsServer};

/// Whether this process may use io_uring, and if not, why and the remedy.
pub(crate) fn probe_io_uring() -> Result<(), String> {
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
