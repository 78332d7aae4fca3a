//! Listening sockets. Accepted sockets inherit their options, which saves calls on each accept.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use bosun_config::{ListenerSettings, Setting, Settings};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use socket2::{Domain, Socket, TcpKeepalive, Type};

use super::receive_buffer;
use crate::os;

const MAX_UNSENT: u32 = 256 * 1024;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} ({variable}): {cause}; {}", self.remedy())]
pub struct BindError {
    variable: String,
    address: SocketAddr,
    cause: io::Error,
}

impl BindError {
    fn remedy(&self) -> String {
        let advice = match self.cause.kind() {
            io::ErrorKind::AddrInUse => "stop the program that has the port, or choose another",
            io::ErrorKind::PermissionDenied => "choose a port above 1023",
            _ => "choose an address that this machine has",
        };
        format!("{advice} with {}", self.variable)
    }
}

/// A socket that listens for the service's own traffic.
#[derive(Debug)]
pub struct Listener(Socket);

impl Listener {
    /// Binds `count` sockets to a listener's address. The kernel spreads connections over them.
    pub fn bind(
        listener: &ListenerSettings,
        settings: &Settings,
        count: usize,
    ) -> Result<(Vec<Self>, SocketAddr), BindError> {
        let bind = || {
            // Bind without SO_REUSEPORT first. With that option, binding a port that another copy
            // of the service holds would succeed silently.
            let mut sockets = vec![bound(listener.address, false)?];
            let address = local_address(&sockets[0])?;
            if count > 1 {
                sockets.clear();
                for _ in 0..count {
                    sockets.push(bound(address, true)?);
                }
            }
            for socket in &sockets {
                tune(socket, settings)?;
                socket.listen(settings.backlog.try_into().unwrap_or(i32::MAX))?;
            }
            Ok((sockets.into_iter().map(Self).collect(), address))
        };
        bind().map_err(|cause| BindError {
            variable: listener.setting.to_string(),
            address: listener.address,
            cause,
        })
    }

    /// The next waiting connection, non-blocking. An IPv4 peer has an IPv4 address, even on a
    /// dual-stack socket.
    pub(super) fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let (socket, peer) = os::socket::accept(&self.0)?;
        let mut peer = peer.as_socket().ok_or(io::ErrorKind::InvalidData)?;
        peer.set_ip(peer.ip().to_canonical());
        Ok((socket.into(), peer))
    }

    pub(super) fn has_waiting(&self) -> bool {
        let mut listener = [PollFd::new(&self.0, PollFlags::IN)];
        poll(&mut listener, Some(&Timespec::default())) == Ok(1)
    }

    /// Stops new TCP handshakes from starting, and lets those under way finish.
    ///
    /// Closing a listener resets the connections that reached its queue after the last accept, and
    /// those clients may have written a request. Once the listener is sealed, its queue can be
    /// emptied for good.
    pub(super) fn seal(&self) -> io::Result<()> {
        os::socket::seal(&self.0)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Binds the admin or the debug port, non-blocking.
pub fn bind_plain(
    setting: &Setting,
    address: SocketAddr,
) -> Result<(TcpListener, SocketAddr), BindError> {
    let bind = || {
        let socket = bound(address, false)?;
        socket.listen(128)?;
        let address = local_address(&socket)?;
        Ok((socket.into(), address))
    };
    bind().map_err(|cause| BindError {
        variable: setting.to_string(),
        address,
        cause,
    })
}

fn bound(address: SocketAddr, shared: bool) -> io::Result<Socket> {
    let socket = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        // `[::]` means every interface, on a kernel without IPv6 too.
        Err(e)
            if Errno::from_io_error(&e) == Some(Errno::AFNOSUPPORT) && is_dual_stack(address) =>
        {
            return bound((Ipv4Addr::UNSPECIFIED, address.port()).into(), shared);
        }
        socket => socket?,
    };
    if is_dual_stack(address) {
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(shared)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

fn is_dual_stack(address: SocketAddr) -> bool {
    address.is_ipv6() && address.ip().is_unspecified()
}

fn local_address(socket: &Socket) -> io::Result<SocketAddr> {
    Ok(socket
        .local_addr()?
        .as_socket()
        .ok_or(io::ErrorKind::InvalidData)?)
}

fn tune(socket: &Socket, settings: &Settings) -> io::Result<()> {
    // The kernel would otherwise queue megabytes for each slow reader. Those bytes count against
    // the pod's memory, and delay HTTP/2 pings.
    os::socket::limit_unsent(socket, MAX_UNSENT);
    if let Some(idle) = settings.tcp_keepalive {
        // The kernel counts whole seconds. A dead peer is found after twice the idle time.
        let second = Duration::from_secs(1);
        let keepalive = TcpKeepalive::new()
            .with_time(idle.max(second))
            .with_interval((idle / 4).max(second))
            .with_retries(4);
        socket.set_tcp_keepalive(&keepalive)?;
    }
    match settings.recv_buffer {
        Some(size) => socket.set_recv_buffer_size(size)?,
        None => os::socket::start_receiving_small(socket, receive_buffer::FIRST_RECEIVE_BUFFER),
    }
    if let Some(size) = settings.send_buffer {
        socket.set_send_buffer_size(size)?;
    }
    Ok(())
}
