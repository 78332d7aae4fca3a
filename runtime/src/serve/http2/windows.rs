//! How much a peer may send ahead of the handlers: HTTP/2's receive windows.
//!
//! The connection's window does not count data that waits for a handler, so a stream that is not
//! being read never starves its neighbours. The streams' window bounds that data instead. It starts
//! at the protocol's default, grows for a bulk upload, and shrinks when memory is short.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;
use std::time::Duration;

use super::H2;
use crate::memory::{Account, Charge, Kind, Pressure};
use crate::os::clock::Moment;
use crate::os::timer::Timer;
use crate::serve::connection::HttpConnection;
use crate::serve::inbox::CHUNK;

/// This much data within [`HOLD`] is a bulk upload.
const BULK: usize = 32 * 1024;
/// A size is kept for this long before it grows, or is given up for want of use.
const HOLD: Duration = Duration::from_secs(1);
/// With more uploads than this, their default windows fill the connection between them.
const MAX_BULK_STREAMS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Size {
    Small,
    Default,
    Large,
}

impl Size {
    fn choose(pressure: Pressure, holds_its_share: bool, uploads: usize, is_bulk: bool) -> Self {
        match pressure {
            _ if holds_its_share || pressure >= Pressure::High => Self::Small,
            Pressure::Low if is_bulk && uploads <= MAX_BULK_STREAMS => Self::Large,
            _ => Self::Default,
        }
    }

    fn stream(self) -> u32 {
        match self {
            Self::Small => CHUNK as u32,
            Self::Default => 65_535,
            Self::Large => 1 << 20,
        }
    }

    /// What may be on its way, over all streams.
    fn connection(self) -> usize {
        match self {
            Self::Small => 128 * 1024,
            Self::Default => 256 * 1024,
            Self::Large => 1 << 20,
        }
    }
}

pub(super) struct Windows {
    size: Size,
    /// When the streams' window last shrank.
    shrunk: Moment,
    /// The connection's window as the h2 crate has it, which counts buffered data.
    target: usize,
    /// When counting began, and the bytes since.
    recent: (Moment, usize),
    bulk_until: Moment,
    /// For a large window, which the peer may fill before it hears of a smaller one.
    promised: Charge,
    timer: Timer,
}

impl Windows {
    pub(super) fn new(account: &Arc<Account>) -> Self {
        Self {
            size: Size::Default,
            shrunk: Moment::ZERO,
            target: 0,
            recent: (Moment::ZERO, 0),
            bulk_until: Moment::ZERO,
            promised: account.charge(Kind::Payload, 0),
            timer: Timer::default(),
        }
    }

    /// `received` is new data, and `uploads` the streams with more to come. Says whether a window
    /// has changed.
    #[inline]
    pub(super) fn update(
        &mut self,
        cx: &mut Context<'_>,
        h2: &mut H2,
        http: &HttpConnection,
        uploads: usize,
        received: usize,
    ) -> bool {
        let buffered = http.buffered.load(Relaxed);
        let is_resized = (received > 0 || self.size != Size::Default) && {
            let size = self.wanted(cx, http, buffered, uploads, received);
            // This fails while the peer has yet to acknowledge the last change, and its
            // acknowledgement brings another turn.
            size != self.size && h2.set_initial_window_size(size.stream()).is_ok() && {
                self.resized(size);
                true
            }
        };
        let target = buffered + self.size.connection();
        let has_grown = target > self.target;
        if target != std::mem::replace(&mut self.target, target) {
            h2.set_target_window_size(target.min(i32::MAX as usize) as u32);
        }
        is_resized || has_grown
    }

    fn wanted(
        &mut self,
        cx: &mut Context<'_>,
        http: &HttpConnection,
        buffered: usize,
        uploads: usize,
        received: usize,
    ) -> Size {
        let now = Moment::now();
        if now > self.recent.0 + HOLD {
            self.recent = (now, 0);
        }
        self.recent.1 += received;
        if received > 0 && self.recent.1 >= BULK {
            self.bulk_until = now + HOLD;
        }
        let is_bulk = now < self.bulk_until && self.timer.poll(cx, self.bulk_until).is_pending();
        let usage = http.net.account.budget().usage();
        let share = usage.capacity / 8;
        let size = Size::choose(usage.pressure(), buffered > share, uploads, is_bulk);
        match size > self.size && now < self.shrunk + HOLD {
            true => self.size,
            false => size,
        }
    }

    fn resized(&mut self, size: Size) {
        let is_unused = size == Size::Default && Moment::now() >= self.bulk_until;
        if size < self.size && !is_unused {
            self.shrunk = Moment::now();
        }
        self.size = size;
        self.promised.set(match size {
            Size::Large => size.connection(),
            Size::Small | Size::Default => 0,
        });
    }
}
