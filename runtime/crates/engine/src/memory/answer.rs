//! Memory for an outbound call's response that is expected to be large, reserved before the call is
//! made.

use std::future::poll_fn;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::account::Account;
use super::budget::OutOfMemory;
use super::reservation::{COPIES, PACE_PERIOD, Progress};
use super::ticket::Ticket;

/// A reservation for one response. It lapses if the response arrives slowly, or is left unread.
pub struct AnswerRoom(Arc<Mutex<Option<Admitted>>>);

struct Admitted {
    ticket: Ticket,
    answer: Progress,
}

impl AnswerRoom {
    /// Waits for room for `length` bytes, or for `BOSUN_MAX_BODY` if that is less.
    pub async fn reserve(account: &Arc<Account>, length: usize) -> Result<Self, OutOfMemory> {
        let length = length.min(account.budget().usual_message);
        let mut ticket = Ticket::for_answer(account, length * COPIES);
        poll_fn(|cx| ticket.poll_request(cx)).await?;
        let answer = Progress { seen: 0, length };
        let room = Arc::new(Mutex::new(Some(Admitted { ticket, answer })));
        // The reservation's owner may be waiting for other memory, so a separate task checks the
        // pace.
        tokio::spawn(watch_pace(Arc::downgrade(&room)));
        Ok(Self(room))
    }

    /// Whether the reservation still covers a response of which `seen` bytes have arrived. The
    /// caller charges those bytes, so the reservation shrinks by as much.
    pub fn covers(&self, seen: usize) -> bool {
        let mut room = self.0.lock();
        room.take_if(|room| seen > room.answer.length);
        if let Some(Admitted { ticket, answer }) = &mut *room {
            answer.seen = seen;
            ticket.promise(answer.length * COPIES - seen, false);
        }
        room.is_some()
    }
}

async fn watch_pace(room: Weak<Mutex<Option<Admitted>>>) -> Option<()> {
    let mut before = 0;
    loop {
        tokio::time::sleep(PACE_PERIOD).await;
        let room = room.upgrade()?;
        let mut room = room.lock();
        room.take_if(|room| room.answer.is_slow_since(before));
        before = room.as_ref()?.answer.seen;
    }
}
