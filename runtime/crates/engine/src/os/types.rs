//! What the calls of both `linux` and `portable` return.

use std::time::Duration;

/// A thread's id in the kernel.
pub type Tid = i32;

/// What the scheduler knows about a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Schedule {
    /// The thread is on a CPU or waiting for one, as opposed to asleep in a system call.
    pub(crate) runnable: bool,
    /// CPU time so far, in steps of 10 ms.
    pub(crate) cpu: Duration,
}

/// The time that a thread has spent running, and waiting to run.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuDemand {
    pub running: Duration,
    /// Ready to run, while something else had the CPU or a quota withheld it.
    pub waiting: Duration,
}

/// What the kernel knows of a TCP connection's progress.
#[derive(Clone, Copy, Debug, Default)]
pub struct TcpStatus {
    /// Bytes written that the peer has not acknowledged. Zero once the peer has reset the
    /// connection.
    pub unacknowledged: usize,
    pub acknowledged: u64,
    pub since_data_received: Duration,
    pub since_data_sent: Duration,
    /// Any TCP segment counts, including the peer's FIN.
    pub since_segment_received: Duration,
    /// The shortest round trip that the kernel has measured, if it reports one.
    pub round_trip: Option<Duration>,
}
