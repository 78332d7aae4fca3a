//! The last resort: cancelling holders whose peers have stopped, the largest first.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};

use super::budget::{Budget, Shortage};
use super::usage::PATIENCE;
use crate::os::clock::Moment;
use crate::os::timer::PeerTimer;

/// A peer that sends or takes less than this within [`PATIENCE`] has stalled.
pub(super) const MIN_PROGRESS: usize = 16 * 1024;

/// Watches one holder's peer. It allocates nothing until the peer is waited for.
#[derive(Default)]
pub struct Stall(Option<Box<Watch>>);

struct Watch {
    budget: Arc<Budget>,
    /// Since when less than [`MIN_PROGRESS`] has moved, and how much has.
    since: Moment,
    moved: usize,
    timer: PeerTimer,
    /// Its key among the budget's stalled holders, once it has been put there.
    listed: Option<(usize, u64)>,
}

impl Stall {
    /// The peer has sent or taken `bytes`.
    #[inline]
    pub fn moved(&mut self, bytes: usize) {
        if let Some(watch) = &mut self.0 {
            watch.moved += bytes;
            if watch.moved >= MIN_PROGRESS {
                watch.restart();
            }
        }
    }

    /// The peer is not being waited for.
    #[inline]
    pub fn clear(&mut self) {
        self.0 = None;
    }

    /// Call this while the peer is waited for. Ready if the holder must give up its `held` bytes.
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
    /// Cancels stalled holders if small requests are being refused, or if those holders are the
    /// main reason why the queue is overdue.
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
