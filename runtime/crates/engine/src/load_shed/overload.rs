//! Tells overload from a burst, and keeps waits short during overload.
//!
//! A long queue is not overload: a burst makes a long queue, and so does a fixed set of clients
//! that each wait for their response. Both are served in the end. Overload is a long wait that
//! keeps growing, window after window. A long queue then only makes all work late, so the queue
//! admits the work that can start soon, and refuses the rest at once.
//!
//! Refused clients that retry look like more load, so a fixed set of clients could be refused for
//! ever. The queue therefore runs a *trial* now and then: it stops refusing, to see whether the
//! wait still grows.

use std::time::Duration;

use crate::os::clock::Moment;

/// The shortest window of measurement. A window also lasts until as many jobs have started as there
/// are threads, so a few long jobs make one window and not many.
const WINDOW: Duration = Duration::from_millis(250);
/// Overload needs this many windows in a row in which more work arrives than starts.
const WINDOWS_BEHIND: u32 = 3;
/// A growing wait is overload from this length, or as soon as callers give up.
const LONG_WAIT: Duration = Duration::from_millis(650);
/// The wait that work admitted during overload can expect.
const TARGET_WAIT: Duration = Duration::from_millis(100);
/// How long refusals go on before the first trial. The time doubles for each later trial.
const FIRST_TRIAL: Duration = Duration::from_secs(3);
const MAX_DOUBLINGS: u32 = 3;

pub struct Overload {
    window: Window,
    last_offer: Moment,
    windows_behind: u32,
    shedding: Option<Shedding>,
    /// How many trials this overload has had.
    trials: u32,
}

struct Window {
    began: Moment,
    length: Duration,
    /// All work that arrived, including the work that was refused.
    offered: usize,
    started: usize,
    any_abandoned: bool,
}

#[derive(Clone, Copy)]
struct Shedding {
    /// How many jobs or requests may wait.
    allowance: usize,
    until: Moment,
}

impl Window {
    fn new(began: Moment, length: Duration) -> Self {
        Self {
            began,
            length,
            offered: 0,
            started: 0,
            any_abandoned: false,
        }
    }
}

impl Overload {
    pub fn new(now: Moment) -> Self {
        Self {
            window: Window::new(now, WINDOW),
            last_offer: now,
            windows_behind: 0,
            shedding: None,
            trials: 0,
        }
    }

    /// Whether to admit work that would queue behind `waiting` jobs. `None` means that a thread is
    /// free.
    pub fn offer(&mut self, now: Moment, threads: usize, waiting: Option<usize>) -> bool {
        let window = &self.window;
        if waiting.is_none() && now.since(self.last_offer) >= WINDOW {
            *self = Self::new(now);
        } else if now >= window.began + window.length && window.started >= threads {
            self.close_window(now, threads, waiting.unwrap_or(0));
        }
        self.last_offer = now;
        self.window.offered += 1;
        waiting
            .zip(self.shedding)
            .is_none_or(|(waiting, shedding)| waiting < shedding.allowance)
    }

    fn close_window(&mut self, now: Moment, threads: usize, waiting: usize) {
        let Window {
            began,
            offered,
            started,
            any_abandoned,
            ..
        } = self.window;
        // With a steady number of clients, `offered` and `started` differ by the jobs that are just
        // ending.
        let slack = threads / 2 + 1;
        let noise = if any_abandoned { 0 } else { started / 20 };
        if offered <= started + slack + noise {
            *self = Self::new(now);
            return;
        }
        self.windows_behind = self.windows_behind.saturating_add(1);
        let starts_in =
            |time: Duration| (started as f64 * time.div_duration_f64(now.since(began))) as usize;
        let allowance = starts_in(TARGET_WAIT).max(slack);
        let is_late = any_abandoned || waiting > starts_in(LONG_WAIT);
        let mut length = self.window.length;
        self.shedding = match self.shedding {
            Some(Shedding { until, .. }) if now < until => Some(Shedding { allowance, until }),
            // The first trial is brief: one half-window admits the clients that were retrying, and
            // the next shows whether more keep coming. Later trials allow for slower retries.
            Some(_) => {
                (self.windows_behind, length) = match self.trials {
                    0 => (WINDOWS_BEHIND - 2, WINDOW / 2),
                    _ => (0, WINDOW),
                };
                self.trials += 1;
                None
            }
            None if self.windows_behind >= WINDOWS_BEHIND && is_late => {
                let until = now + FIRST_TRIAL * (1 << self.trials.min(MAX_DOUBLINGS));
                length = WINDOW;
                Some(Shedding { allowance, until })
            }
            None => None,
        };
        self.window = Window::new(now, length);
    }

    pub fn started(&mut self) {
        self.window.started += 1;
    }

    /// Notes that a caller left, or its deadline passed, while its work waited.
    pub fn abandoned(&mut self) {
        self.window.any_abandoned = true;
    }

    /// Whether the oldest of `queued` jobs was admitted before the overload was known, and should
    /// be refused after all.
    pub fn has_backlog(&self, queued: usize) -> bool {
        self.shedding
            .is_some_and(|shedding| queued > 2 * shedding.allowance)
    }
}

#[cfg(test)]
mod tests;
