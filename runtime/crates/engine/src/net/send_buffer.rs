//! Charges the budget for a connection's output that the kernel holds, since cgroup v2 counts that
//! memory too.

use std::sync::Arc;

use crate::memory::{Account, Charge, Kind};

/// Less output than this is covered by the memory that the connection cap allows for each
/// connection.
const UNCHARGED: usize = 16 * 1024;
/// While memory is plentiful, the kernel is asked for the queue's size once in this many bytes of a
/// bulk transfer.
const BULK: usize = 128 * 1024;

/// Assumes that all written bytes are still in the kernel, until the kernel reports otherwise.
#[derive(Default)]
pub(super) struct SendBuffer {
    /// Bytes written since the kernel was last asked.
    recent: usize,
    /// Bytes that the kernel then reported as queued.
    queued: usize,
    charge: Option<Box<Charge>>,
}

impl SendBuffer {
    pub(super) fn is_charged(&self) -> bool {
        self.charge.is_some()
    }

    /// Whether to ask the kernel before `bytes` more are written.
    pub(super) fn is_stale(&self, account: &Account, bytes: usize) -> bool {
        match self.charge {
            _ if self.recent == 0 => false,
            None => self.queued + self.recent + bytes > UNCHARGED,
            Some(_) => self.recent >= BULK || !account.budget().usage().has_plenty(),
        }
    }

    pub(super) fn wrote(&mut self, account: &Arc<Account>, bytes: usize) {
        self.recent += bytes;
        if self.queued + self.recent > UNCHARGED {
            let new = || Box::new(account.charge(Kind::Socket, 0));
            (self.charge.get_or_insert_with(new)).set(self.queued + self.recent);
        }
    }

    pub(super) fn measured(&mut self, account: &Arc<Account>, queued: usize) {
        (self.queued, self.recent) = (queued, 0);
        self.charge.take_if(|_| queued <= UNCHARGED);
        self.wrote(account, 0);
    }
}
