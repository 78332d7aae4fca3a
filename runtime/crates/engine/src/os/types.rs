//! What the calls of both `linux` and `portable` return.

use std::time::Duration;

/// A thread's id in the kernel.
pub type Tid = i32;

/// What the scheduler knows about a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Schedule {
    /// It is on a CPU or waiting for one, as opposed to asleep in a system call.
    pub(crate) runnable: bool,
    /// CPU time so far, in steps of 10 ms.
    pub(crate) cpu: Duration,
}

/// The time that a thread has wanted a CPU for.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuDemand {
    pub running: Duration,
    /// Ready to run, while something else had the CPU or a quota withheld it.
    pub waiting: Duration,
}

/// What the kernel knows of a TCP connection's progress.
#[derive(Clone, Copy, Debug, Default)]
pub struct TcpStatus {
    /// Data written that the peer has not acknowledged. None is left once the peer has reset.
    pub unacknowledged: usize,
    pub acknowledged: u64,
    pub since_data_received: Duration,
    pub since_data_sent: Duration,
    /// Any segment counts, the peer's FIN too.
    pub since_segment_received: Duration,
    /// The shortest that the kernel has seen, if it says.
    pub round_trip: Option<Duration>,
}
