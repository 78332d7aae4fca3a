//! A safe face for the ring: starts operations and reports how they ended.
//!
//! Invariant: an operation owns its socket and its bytes until its last completion has been read,
//! so no descriptor is reused and no buffer freed while the kernel holds it. The two `*_now`
//! calls borrow the caller's memory instead, and do not return before the kernel has let go.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem::{self, ManuallyDrop};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use io_uring::types::{CancelBuilder, Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, Probe, cqueue, opcode, squeue};
use slab::Slab;
use tokio::io::ReadBuf;
use tokio::io::unix::AsyncFd;

use super::buffers::{self, Buffers, Filled};
use crate::os::clock;

// The queues count against RLIMIT_MEMLOCK, so they are small. Neither loses an entry when full.
const SUBMISSIONS: u32 = 256;
const COMPLETIONS: u32 = 1024;

/// The `user_data` of the one operation that may be borrowing a caller's memory.
const BORROWING: u64 = u64::MAX;
/// The `user_data` of a cancellation, whose target reports the outcome.
const CANCELLING: u64 = u64::MAX - 1;

/// How long a ring that is being dropped waits for the kernel to give its buffers back.
const TEARDOWN: Duration = Duration::from_secs(1);

pub(super) struct Kernel {
    ring: IoUring,
    buffers: ManuallyDrop<Buffers>,
    operations: Slab<Operation>,
    /// Completions taken off the ring and not yet reported.
    completed: VecDeque<cqueue::Entry>,
    borrowing_result: Option<i32>,
}

/// Names an operation until its last completion is reported.
#[derive(Clone, Copy)]
pub(super) struct OperationId(u32);

struct Operation {
    owner: usize,
    kind: OperationKind,
    _socket: Arc<TcpStream>,
}

enum OperationKind {
    Receive,
    AwaitReadable,
    Send(Vec<u8>),
}

pub(super) enum Completion {
    /// A receive delivered bytes or ended, or both. `Ok(0)` is the end of the stream.
    Received {
        bytes: Option<Filled>,
        ended: Option<io::Result<usize>>,
    },
    /// A wait for bytes is over, whatever the reason.
    Readable,
    Sent {
        bytes: Vec<u8>,
        count: io::Result<usize>,
    },
}

impl Kernel {
    /// Makes each of the three io_uring system calls, since seccomp may deny any one of them.
    pub(super) fn new() -> io::Result<Self> {
        // Not DEFER_TASKRUN: the reactor sleeps in epoll, which would hear of completions late.
        let ring = IoUring::builder()
            .setup_cqsize(COMPLETIONS)
            .setup_submit_all()
            .setup_coop_taskrun()
            .setup_taskrun_flag()
            .build(SUBMISSIONS)
            .map_err(|error| match error.raw_os_error() {
                Some(libc::EINVAL) => too_old(),
                _ => error,
            })?;
        let mut supported = Probe::new();
        ring.submitter().register_probe(&mut supported)?;
        // Multishot receive cannot be probed for, but it came in the same release as this.
        if !supported.is_supported(opcode::SendZc::CODE) {
            return Err(too_old());
        }
        ring.submit()?;
        // SAFETY: `drop` frees the buffers only once no operation is left.
        let buffers = unsafe { Buffers::register(&ring) }?;
        Ok(Self {
            ring,
            buffers: ManuallyDrop::new(buffers),
            operations: Slab::new(),
            completed: VecDeque::new(),
            borrowing_result: None,
        })
    }

    /// Registers with the current runtime a descriptor that is readable when completions wait.
    pub(super) fn watch(&self) -> io::Result<AsyncFd<OwnedFd>> {
        // SAFETY: the ring keeps its descriptor open for as long as `self` is borrowed.
        crate::os::socket::readability(unsafe { BorrowedFd::borrow_raw(self.ring.as_raw_fd()) })
    }

    /// Receives into the shared buffers until cancelled, out of buffers or at the stream's end.
    pub(super) fn receive(&mut self, owner: usize, socket: &Arc<TcpStream>) -> OperationId {
        let entry = opcode::RecvMulti::new(Fd(socket.as_raw_fd()), buffers::GROUP).build();
        self.start(owner, socket, OperationKind::Receive, entry)
    }

    pub(super) fn await_readable(&mut self, owner: usize, socket: &Arc<TcpStream>) -> OperationId {
        let entry = opcode::PollAdd::new(Fd(socket.as_raw_fd()), libc::POLLIN as u32).build();
        self.start(owner, socket, OperationKind::AwaitReadable, entry)
    }

    /// Sends some of `bytes`, waiting for room in the socket if it must.
    pub(super) fn send(
        &mut self,
        owner: usize,
        socket: &Arc<TcpStream>,
        bytes: Vec<u8>,
    ) -> OperationId {
        let entry = opcode::Send::new(Fd(socket.as_raw_fd()), bytes.as_ptr(), clamp(bytes.len()))
            .flags(libc::MSG_NOSIGNAL)
            .build();
        self.start(owner, socket, OperationKind::Send(bytes), entry)
    }

    pub(super) fn cancel(&mut self, operation: OperationId) {
        let entry = opcode::AsyncCancel::new(operation.0.into()).build();
        // SAFETY: a cancellation refers to no memory and no descriptor.
        unsafe { self.push(&entry.user_data(CANCELLING)) };
    }

    /// Receives straight into `buf`, or fails with `WouldBlock`.
    pub(super) fn receive_now(
        &mut self,
        socket: &TcpStream,
        buf: &mut ReadBuf<'_>,
    ) -> io::Result<usize> {
        // SAFETY: the kernel only ever writes initialised bytes.
        let room = unsafe { buf.unfilled_mut() };
        let (start, len) = (room.as_mut_ptr().cast(), clamp(room.len()));
        let entry = opcode::Recv::new(Fd(socket.as_raw_fd()), start, len).flags(libc::MSG_DONTWAIT);
        // SAFETY: the socket and the buffer are borrowed for the whole call.
        let count = unsafe { self.complete_now(entry.build()) }?;
        // SAFETY: the kernel has written that many bytes.
        unsafe { buf.assume_init(count) };
        buf.advance(count);
        Ok(count)
    }

    /// Sends straight from `slices`, or fails with `WouldBlock`.
    pub(super) fn send_now(
        &mut self,
        socket: &TcpStream,
        slices: &[IoSlice<'_>],
    ) -> io::Result<usize> {
        // SAFETY: all zeroes is a message with no address, data or control part.
        let mut message: libc::msghdr = unsafe { mem::zeroed() };
        message.msg_iov = slices.as_ptr().cast_mut().cast(); // An `IoSlice` is an `iovec`.
        message.msg_iovlen = slices.len().min(libc::UIO_MAXIOV as usize) as _;
        let entry = opcode::SendMsg::new(Fd(socket.as_raw_fd()), &message)
            .flags((libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) as u32);
        // SAFETY: the socket, the message and the slices are borrowed for the whole call.
        unsafe { self.complete_now(entry.build()) }
    }

    /// Whether [`Self::submit`] has anything to hand over or to fetch.
    pub(super) fn needs_submit(&mut self) -> bool {
        let queue = self.ring.submission();
        !queue.is_empty() || queue.cq_overflow() || queue.taskrun()
    }

    /// Hands the kernel all that was started, and collects what has completed. Makes no system
    /// call when none is needed.
    pub(super) fn submit(&mut self) {
        self.collect();
        while self.needs_submit() {
            self.enter(0);
        }
    }

    pub(super) fn has_completions(&self) -> bool {
        !self.completed.is_empty()
    }

    /// The oldest completion collected, and the owner that its operation was started with.
    pub(super) fn next_completion(&mut self) -> Option<(usize, Completion)> {
        let entry = self.completed.pop_front()?;
        let id = entry.user_data() as usize;
        let bytes = Filled::of(&entry);
        if cqueue::more(entry.flags()) {
            let owner = self.operations[id].owner;
            return Some((owner, Completion::Received { bytes, ended: None }));
        }
        let Operation { owner, kind, .. } = self.operations.remove(id);
        let count = outcome(entry.result());
        let completion = match kind {
            OperationKind::Receive => Completion::Received {
                bytes,
                ended: Some(count),
            },
            OperationKind::AwaitReadable => Completion::Readable,
            OperationKind::Send(bytes) => Completion::Sent { bytes, count },
        };
        Some((owner, completion))
    }

    pub(super) fn empty_into(&mut self, filled: Filled, bytes: &mut Vec<u8>) {
        self.buffers.empty_into(filled, bytes);
    }

    fn start(
        &mut self,
        owner: usize,
        socket: &Arc<TcpStream>,
        kind: OperationKind,
        entry: squeue::Entry,
    ) -> OperationId {
        let id = self.operations.insert(Operation {
            owner,
            kind,
            _socket: Arc::clone(socket),
        });
        // SAFETY: the entry refers to the socket, to the shared buffers or to the heap memory of
        // `kind`. All stay until the operation is removed, on its last completion.
        unsafe { self.push(&entry.user_data(id as u64)) };
        OperationId(id as u32)
    }

    /// Runs an operation that never waits, and so completes within the call that submits it.
    ///
    /// # Safety
    ///
    /// What `entry` refers to must be valid until this returns.
    unsafe fn complete_now(&mut self, entry: squeue::Entry) -> io::Result<usize> {
        // SAFETY: nothing below returns or unwinds before the completion has been seen.
        unsafe { self.push(&entry.user_data(BORROWING)) };
        loop {
            self.enter(1);
            if let Some(result) = self.borrowing_result.take() {
                return outcome(result);
            }
        }
    }

    /// # Safety
    ///
    /// What `entry` refers to must be valid until its last completion.
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: the caller's promise.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.enter(0);
        }
    }

    /// One system call. Callers repeat it until it has had the effect that they need.
    fn enter(&mut self, wait_for: usize) {
        if let Err(error) = self.ring.submit_and_wait(wait_for) {
            let passing = [libc::EINTR, libc::EAGAIN, libc::EBUSY, libc::ENOMEM];
            if !passing.contains(&error.raw_os_error().unwrap_or(0)) {
                // Only closing the ring's descriptor behind its back leads here. Unwinding would
                // free memory that a queued entry points to.
                eprintln!("io_uring_enter failed on a ring that worked before: {error}");
                std::process::abort();
            }
            std::thread::yield_now();
        }
        self.collect();
    }

    fn collect(&mut self) {
        for entry in self.ring.completion() {
            match entry.user_data() {
                BORROWING => self.borrowing_result = Some(entry.result()),
                CANCELLING => {}
                _ => self.completed.push_back(entry),
            }
        }
    }

    /// Cancels every operation, and says whether all ended in time.
    fn cancel_all(&mut self) -> bool {
        let entry = opcode::AsyncCancel2::new(CancelBuilder::any()).build();
        // SAFETY: a cancellation refers to no memory and no descriptor.
        unsafe { self.push(&entry.user_data(CANCELLING)) };
        let deadline = clock::instant() + TEARDOWN;
        while !self.operations.is_empty() && clock::instant() < deadline {
            let limit = Timespec::from(TEARDOWN / 100);
            let limit = SubmitArgs::new().timespec(&limit);
            // Whether it timed out or failed, the loop's condition decides what happens next.
            let _ = self.ring.submitter().submit_with_args(1, &limit);
            self.collect();
            while self.next_completion().is_some() {}
        }
        self.operations.is_empty()
    }
}

impl Drop for Kernel {
    /// Closing a ring ends its operations only some time later, so they are ended here first.
    fn drop(&mut self) {
        if self.operations.is_empty() || self.cancel_all() {
            // SAFETY: no receive is in flight, and the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.buffers) };
        } else {
            mem::forget(mem::take(&mut self.operations));
        }
    }
}

fn outcome(result: i32) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
}

fn clamp(len: usize) -> u32 {
    len.min(i32::MAX as usize) as u32
}

fn too_old() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "it needs Linux 6.0 or later")
}
