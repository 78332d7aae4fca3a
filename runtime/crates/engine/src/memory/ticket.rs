//! A place in the queue for memory, which becomes a reservation once it is admitted.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use super::account::Account;
use super::budget::{OutOfMemory, Shortage};
use super::queue::{Need, Status, Waiter};
use super::usage::UNCHARGED;
use crate::os::clock::Moment;

/// Dropping the ticket leaves the queue, or frees the reserved memory.
pub struct Ticket {
    account: Arc<Account>,
    id: u64,
    need: Need,
    cost: usize,
    /// The part of `cost` that has not arrived yet.
    promised: usize,
    is_lendable: bool,
    status: Option<Status>,
}

impl Ticket {
    pub(super) fn new(account: &Arc<Account>, need: Need, cost: usize) -> Self {
        let waiter = Waiter {
            need,
            connection: Arc::as_ptr(account).addr(),
            cost,
            buffers: 0,
            since: Moment::now(),
            waker: Waker::noop().clone(),
        };
        Self {
            id: account.budget().change_queue(|queue| queue.push(waiter)),
            account: Arc::clone(account),
            need,
            cost,
            promised: cost,
            is_lendable: false,
            status: None,
        }
    }

    /// For a small request that cannot be refused. Its response may be as large as any message.
    pub fn for_request(account: &Arc<Account>) -> Self {
        let budget = account.budget();
        let answer = budget.usual_message.min(budget.usage().capacity / 8);
        Self::for_answer(account, answer)
    }

    /// For a request or an outbound call whose response is expected to cost this much.
    pub(super) fn for_answer(account: &Arc<Account>, cost: usize) -> Self {
        Self::new(account, Need::Request, cost)
    }

    /// Waits until a ticket for a response is admitted.
    pub fn poll_request(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), OutOfMemory>> {
        self.poll(cx, 2 * UNCHARGED)
    }

    /// Waits until the ticket is admitted. The waiter holds up to `buffers` bytes meanwhile.
    pub(super) fn poll(
        &mut self,
        cx: &Context<'_>,
        buffers: usize,
    ) -> Poll<Result<(), OutOfMemory>> {
        if matches!(self.status, None | Some(Status::Waiting)) {
            let budget = self.account.budget();
            let room = budget.waiting_room();
            let (refused, status) = budget.with_queue(|queue| {
                (
                    queue.update(self.id, buffers, cx.waker(), room),
                    queue.status(self.id),
                )
            });
            refused.into_iter().for_each(Waker::wake);
            match (self.status, status) {
                (None, Status::Waiting) => budget.note(Shortage::Waited),
                (_, Status::Refused) => budget.note(Shortage::Refused),
                _ => {}
            }
            self.set_status(Some(status));
        }
        match self.status {
            Some(Status::Admitted { .. }) => Poll::Ready(Ok(())),
            Some(Status::Refused) => Poll::Ready(Err(OutOfMemory)),
            _ => Poll::Pending,
        }
    }

    pub(super) fn is_admitted(&self) -> bool {
        matches!(self.status, Some(Status::Admitted { .. }))
    }

    pub(super) fn is_borrowed(&self) -> bool {
        self.status == Some(Status::Admitted { is_borrowed: true })
    }

    /// Changes how many bytes an admitted ticket still reserves, and whether other messages may
    /// borrow them.
    pub(super) fn promise(&mut self, bytes: usize, is_lendable: bool) {
        if (bytes, is_lendable) != (self.promised, self.is_lendable) {
            self.total(self.is_lendable)
                .fetch_sub(self.promised, Relaxed);
            self.total(is_lendable).fetch_add(bytes, Relaxed);
            (self.promised, self.is_lendable) = (bytes, is_lendable);
        }
    }

    /// Notes that the message's peer is slow, and has sent `held` bytes.
    pub(super) fn slowed(&self, held: usize) {
        (self.account.budget()).change_queue(|queue| queue.slowed(self.id, held));
    }

    fn set_status(&mut self, status: Option<Status>) {
        let count = |status| match status? {
            _ if self.need == Need::Request => None,
            Status::Waiting => Some((&self.account.waiters, 1)),
            Status::Admitted { .. } => Some((&self.account.reserved, self.cost)),
            Status::Refused => None,
        };
        count(self.status).map(|(sum, own)| sum.fetch_sub(own, Relaxed));
        count(status).map(|(sum, own)| sum.fetch_add(own, Relaxed));
        self.status = status;
    }

    fn total(&self, is_lendable: bool) -> &AtomicUsize {
        match is_lendable {
            true => &self.account.budget().lendable,
            false => &self.account.budget().promised,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.set_status(None);
        self.account.budget().change_queue(|queue| {
            if queue.remove(self.id) {
                self.total(self.is_lendable)
                    .fetch_sub(self.promised, Relaxed);
            }
        });
    }
}
