//! The last resort: cancelling the connections and streams whose peers have stalled, starting with
//! those that hold the most memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};

use super::budget::{Budget, Shortage};
use super::usage::PATIENCE;
use crate::os::clock::Moment;
use crate::os::timer::PeerTimer;

/// A peer that sends or reads fewer bytes than this within [`PATIENCE`] has stalled.
pub(super) const MIN_PROGRESS: usize = 16 * 1024;

/// Watches the peer of one connection or stream. Nothing is allocated until the peer is waited for.
#[derive(Default)]
pub struct Stall(Option<Box<Watch>>);

struct Watch {
    budget: Arc<Budget>,
    /// When the current watch began. It restarts whenever `moved` reaches [`MIN_PROGRESS`].
    since: Moment,
    moved: usize,
    timer: PeerTimer,
    /// The key in the budget's list of stalled peers, once this peer is on the list.
    listed: Option<(usize, u64)>,
}

impl Stall {
    /// Notes that the peer has sent or read `bytes`.
    pub fn moved(&mut self, bytes: usize) {
        if let Some(watch) = &mut self.0 {
            watch.moved += bytes;
            if watch.moved >= MIN_PROGRESS {
                watch.restart();
            }
        }
    }

    /// Notes that nothing is waiting for the peer.
    pub fn clear(&mut self) {
        self.0 = None;
    }

    /// Call this while waiting for the peer. Ready if the caller is cancelled, and must free its
    /// `held` bytes.
    pub fn poll_cancelled(
        &mut self,
        cx: &mut Context<'_>,
        budget: &Arc<Budget>,
        held: usize,
    ) -> Poll<()> {
        let watch = self.0.get_or_insert_with(|| {
            Box::new(Watch {
                budget: Arc::clone(budget),
                since: Moment::NEVER,
                moved: 0,
                timer: PeerTimer::default(),
                listed: None,
            })
        });
        if let Some(key) = &watch.listed {
            let Some(()) = (budget.stalled.lock().get_mut(key)).map(|w| w.clone_from(cx.waker()))
            else {
                budget.note(Shortage::Cancelled);
                return Poll::Ready(());
            };
            return Poll::Pending;
        }
        if watch.since == Moment::NEVER {
            watch.since = Moment::now();
        }
        ready!(watch.timer.poll(cx, watch.since + PATIENCE));
        let key = (held, budget.next_stall.fetch_add(1, Relaxed));
        budget.stalled.lock().insert(key, cx.waker().clone());
        watch.listed = Some(key);
        Poll::Pending
    }
}

impl Watch {
    fn restart(&mut self) {
        (self.since, self.moved) = (Moment::NEVER, 0);
        if let Some(key) = self.listed.take() {
            self.budget.stalled.lock().remove(&key);
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.restart();
    }
}

impl Budget {
    /// Cancels stalled peers if small requests are being refused, or if those peers hold most of
    /// the memory that overdue waiters need.
    pub(super) fn reclaim(&self, now: Moment) {
        let usage = self.usage();
        let (overdue, buffers) =
            self.with_queue(|queue| (queue.overdue_bytes(now), queue.buffers()));
        if overdue == 0 && !usage.is_full() {
            return;
        }
        let (mut stalled, mut victims) = (self.stalled.lock(), Vec::new());
        let held: usize = stalled.keys().map(|(held, _)| held).sum();
        let is_in_the_way = overdue > 0 && 2 * held >= usage.used().saturating_sub(buffers);
        let mut wanted = match is_in_the_way {
            true => (usage.used() + overdue)
                .saturating_sub(usage.capacity)
                .max(1),
            false if usage.is_full() => usage.used() - usage.capacity,
            false => 0,
        };
        while wanted > 0
            && let Some(((held, _), waker)) = stalled.pop_last()
        {
            wanted = wanted.saturating_sub(held);
            victims.push(waker);
        }
        drop(stalled);
        victims.into_iter().for_each(Waker::wake);
    }
}
