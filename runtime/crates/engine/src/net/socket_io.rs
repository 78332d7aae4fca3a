//! A connection's transport, with the accounting that each read and write must keep up to date.

use std::io::{self, IoSlice};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use tokio::io::ReadBuf;

use super::Transport;
use super::receive_buffer::ReceiveBuffer;
use super::send_buffer::SendBuffer;
use crate::memory::{Account, SMALL_MESSAGE};
use crate::os::socket::{self, TcpMonitor};

pub(super) struct SocketIo {
    pub(super) transport: Transport,
    pub(super) monitor: TcpMonitor,
    pub(super) send_buffer: SendBuffer,
    pub(super) receive_buffer: ReceiveBuffer,
    /// Bytes that have been read from the socket, and not yet by the protocol.
    pub(super) peeked: Bytes,
    pub(super) is_shut_down: bool,
    /// The reader's waker and the writer's waker, since closing a socket wakes neither task.
    pub(super) wakers: [Option<Waker>; 2],
}

impl SocketIo {
    pub(super) fn new(transport: Transport) -> Self {
        Self {
            monitor: TcpMonitor::new(transport.socket().fd()),
            transport,
            send_buffer: SendBuffer::default(),
            receive_buffer: ReceiveBuffer::default(),
            peeked: Bytes::new(),
            is_shut_down: false,
            wakers: [None, None],
        }
    }

    /// Turns the kernel's auto-tuning of the receive buffer back on, once the memory shortage is
    /// over.
    #[cold]
    pub(super) fn restore_receive_buffer(&mut self, account: &Account) {
        let budget = account.budget();
        if let Some(fd) = self.transport.socket().fd()
            && budget.waiting() == 0
            && budget.usage().has_plenty()
        {
            self.receive_buffer.expect(fd, SMALL_MESSAGE, None);
        }
    }

    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        let read = self.transport.poll_read(cx, buf);
        self.monitor.received(buf.filled().len() - before);
        read
    }

    pub(super) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
        account: &Arc<Account>,
    ) -> Poll<io::Result<usize>> {
        if (self.send_buffer).is_stale(account, bufs.iter().map(|buf| buf.len()).sum()) {
            let queued = self.transport.socket().fd().and_then(socket::send_queue);
            self.send_buffer.measured(account, queued.unwrap_or(0));
        }
        let written = ready!(self.transport.poll_write(cx, bufs))?;
        self.monitor.sent(written);
        self.send_buffer.wrote(account, written);
        Poll::Ready(Ok(written))
    }
}
