//! Reads and writes that go straight between a socket and the caller's memory.
//!
//! These calls never wait, so they are plain system calls. Through the ring they would cost one
//! system call each as well, and the caller could not return while the kernel refused the
//! submission.

#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::net::TcpStream;

use socket2::SockRef;
use tokio::io::ReadBuf;

/// Receives into `buf`, or fails with `WouldBlock`.
pub(super) fn receive(socket: &TcpStream, buf: &mut ReadBuf<'_>) -> io::Result<usize> {
    // SAFETY: the kernel only ever writes initialised bytes.
    let room = unsafe { buf.unfilled_mut() };
    let count = SockRef::from(socket).recv_with_flags(room, libc::MSG_DONTWAIT)?;
    // SAFETY: the kernel has written that many bytes.
    unsafe { buf.assume_init(count) };
    buf.advance(count);
    Ok(count)
}

/// Sends from `slices`, or fails with `WouldBlock`.
pub(super) fn send(socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    let slices = &slices[..slices.len().min(libc::UIO_MAXIOV as usize)];
    SockRef::from(socket).send_vectored_with_flags(slices, libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL)
}
