//! How much a peer may send ahead of the handlers: HTTP/2's receive windows.
//!
//! A window is only permission to send, and takes no memory until it is used. No window goes below
//! the protocol's default. A connection's window covers all of its admitted messages. Connections
//! whose handlers are reading also share a quarter of the memory budget. The connection's window
//! does not count data that waits for a handler, so a stream that is not being read never starves
//! the other streams. The streams' window bounds that data instead, and the h2 crate has one size
//! for all streams.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;
use std::time::Duration;

use bosun_engine::memory::{Account, Budget};
use bosun_engine::os::clock::Moment;
use bosun_engine::os::timer::Timer;

use super::H2;
use crate::inbox::Uploads;

const DEFAULT: usize = 65_535;
/// At a round trip of 20 ms, this carries 100 MB/s.
const WIDEST: usize = 2 << 20;
/// A connection counts as busy for this long once its handlers have read half of a default window
/// within this time.
const BUSY: Duration = Duration::from_secs(1);
/// The streams' window does not grow for this long after it has shrunk.
const SETTLE: Duration = Duration::from_millis(100);

/// What decides a connection's windows.
#[derive(Clone, Copy, Debug, Default)]
struct Demand {
    /// The bytes reserved for the connection's admitted messages, which is more than their length.
    reserved: usize,
    /// How many of the connection's messages wait for memory. Each would fill any window.
    waiters: usize,
    /// The connection's share of the memory for wide windows, or 0.
    share: usize,
    /// The bytes that wait for the connection's handlers, and on how many streams.
    buffered: usize,
    backlogged: usize,
}

impl Demand {
    /// The connection's window, and each stream's.
    fn windows(&self) -> (usize, usize) {
        // Powers of two, so that the sizes seldom change.
        let size = |bytes: usize| (1 << bytes.clamp(1, WIDEST).ilog2()).max(DEFAULT);
        let connection = size(self.reserved.max(self.share));
        let is_backlogged = self.buffered > connection / 2;
        let stream = match self.waiters {
            0 if is_backlogged => size(connection / self.backlogged.max(1)),
            0 => connection,
            // The waiting streams' windows may grow in step with the memory that the admitted
            // messages hold.
            waiters => {
                let room = (WIDEST / 2).max(self.reserved / 16);
                size(connection.min(room / (waiters.max(self.backlogged) + 1)))
            }
        };
        (connection, stream)
    }
}

/// Counts a connection among those that share the memory for wide windows.
struct Share(Arc<Budget>);

impl Share {
    fn take(budget: &Arc<Budget>) -> Self {
        budget.wide_connections.fetch_add(1, Relaxed);
        Self(Arc::clone(budget))
    }

    fn bytes(&self) -> usize {
        self.0.usage().capacity / 4 / self.0.wide_connections.load(Relaxed).max(1)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.wide_connections.fetch_sub(1, Relaxed);
    }
}

pub(super) struct Windows {
    /// A connection that is not busy keeps its share only while that takes nothing from other
    /// connections.
    share: Option<Share>,
    /// The streams' window, and when it last shrank.
    stream: usize,
    shrunk: Moment,
    /// The connection's window, without and with the buffered data, which the h2 crate counts.
    connection: usize,
    target: usize,
    /// When counting began, and the bytes that handlers have read since.
    recent: (Moment, usize),
    busy_until: Moment,
    timer: Timer,
}

impl Windows {
    pub(super) fn new(account: &Account) -> Self {
        let share = Some(Share::take(account.budget())).filter(|share| share.bytes() >= WIDEST);
        let size = if share.is_some() { WIDEST } else { DEFAULT };
        Self {
            share,
            stream: size,
            shrunk: Moment::ZERO,
            connection: size,
            target: size,
            recent: (Moment::ZERO, 0),
            busy_until: Moment::ZERO,
            timer: Timer::default(),
        }
    }

    /// Both windows' size for the handshake.
    pub(super) fn initial(&self) -> u32 {
        self.stream as u32
    }

    /// Chooses the windows' sizes. Call this before a turn reads, when handlers have had their
    /// chance to read.
    pub(super) fn resize(
        &mut self,
        cx: &mut Context<'_>,
        h2: &mut H2,
        account: &Account,
        uploads: &Uploads,
    ) {
        let buffered = uploads.buffered.load(Relaxed);
        let consumed = uploads.consumed.load(Relaxed);
        if consumed >= DEFAULT / 8 || self.busy_until != Moment::ZERO {
            self.watch_use(cx, account, uploads.consumed.swap(0, Relaxed));
        }
        self.share
            .take_if(|share| self.busy_until == Moment::ZERO && share.bytes() < WIDEST);
        let stream;
        (self.connection, stream) = Demand {
            reserved: account.reserved(),
            waiters: account.waiters(),
            share: self.share.as_ref().map_or(0, Share::bytes),
            buffered,
            backlogged: uploads.backlogged.load(Relaxed),
        }
        .windows();
        let is_due =
            stream < self.stream || (stream > self.stream && Moment::now() >= self.shrunk + SETTLE);
        // This fails while the peer has yet to acknowledge the last change, and its acknowledgement
        // brings another turn.
        if is_due && h2.set_initial_window_size(stream as u32).is_ok() {
            if stream < self.stream && buffered > 0 {
                self.shrunk = Moment::now();
            }
            self.stream = stream;
        }
        self.renew(h2, uploads);
    }

    /// Widens the connection's window by the data that has been buffered. Returns whether the
    /// window has grown.
    pub(super) fn renew(&mut self, h2: &mut H2, uploads: &Uploads) -> bool {
        let target = uploads.buffered.load(Relaxed) + self.connection;
        let has_grown = target > self.target;
        if target != std::mem::replace(&mut self.target, target) {
            h2.set_target_window_size(target.min(i32::MAX as usize) as u32);
        }
        has_grown
    }

    fn watch_use(&mut self, cx: &mut Context<'_>, account: &Account, consumed: usize) {
        let now = Moment::now();
        if now > self.recent.0 + BUSY {
            self.recent = (now, 0);
        }
        self.recent.1 += consumed;
        if consumed > 0 && self.recent.1 >= DEFAULT / 2 {
            self.busy_until = now + BUSY;
            self.share
                .get_or_insert_with(|| Share::take(account.budget()));
        }
        if now >= self.busy_until || self.timer.poll(cx, self.busy_until).is_ready() {
            self.busy_until = Moment::ZERO;
        }
    }
}

#[cfg(test)]
mod tests;
