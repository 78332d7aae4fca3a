//! Charges for what the kernel holds of a connection's output, which cgroup v2 counts too.

use std::sync::Arc;

use crate::memory::{Account, Charge, Kind};

/// Less than this is covered by the room that the cap on connections leaves for each.
const UNCHARGED: usize = 16 * 1024;
/// While memory is plentiful, the kernel is asked once in this many bytes of a bulk transfer.
const BULK: usize = 128 * 1024;

/// Takes all that is written to be in the kernel, until the kernel says otherwise.
#[derive(Default)]
pub(super) struct SendBuffer {
    /// Written since the kernel was last asked.
    recent: usize,
    /// What it said then.
    queued: usize,
    charge: Option<Box<Charge>>,
}

impl SendBuffer {
    #[inline]
    pub(super) fn is_charged(&self) -> bool {
        self.charge.is_some()
    }

    /// Whether to ask the kernel before `bytes` more are written.
    #[inline]
    pub(super) fn is_stale(&self, account: &Account, bytes: usize) -> bool {
        match self.charge {
            _ if self.recent == 0 => false,
            None => self.queued + self.recent + bytes > UNCHARGED,
            Some(_) => self.recent >= BULK || !account.budget().usage().has_plenty(),
        }
    }

    #[inline]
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
