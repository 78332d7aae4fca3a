//! A timer for deadlines that move often and rarely pass.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep_until};

use crate::os::clock::Moment;

/// Costs nothing until first polled. When the deadline moves later, the timer is left to fire
/// early and is set again then, so a busy connection does not touch the timer wheel per request.
#[derive(Default)]
pub(super) struct Alarm(Option<(Moment, Pin<Box<Sleep>>)>);

impl Alarm {
    /// Ready once `due` has passed.
    #[inline]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, due: Moment) -> Poll<()> {
        if due == Moment::NEVER {
            return Poll::Pending;
        }
        let (set_for, sleep) = self
            .0
            .get_or_insert_with(|| (due, Box::pin(sleep_until(due.to_instant().into()))));
        loop {
            if *set_for <= due {
                // A peer that floods the task uses up its budget, and must not thereby stop the clock.
                ready!(pin!(unconstrained(sleep.as_mut())).poll(cx));
                if *set_for == due {
                    return Poll::Ready(());
                }
            }
            *set_for = due;
            sleep.as_mut().reset(due.to_instant().into());
        }
    }
}
