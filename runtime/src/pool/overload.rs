//! Tells overload from a burst, and keeps waits short during overload.
//!
//! A long queue is not overload: a burst makes one, and so does a fixed set of clients that each
//! wait for their answer. Both are served in the end. Overload is jobs arriving faster than they
//! start, window after window. Then a long queue only makes every job late, so the pool admits what
//! it can start soon and refuses the rest at once.

use std::time::Duration;

use crate::os::clock::Moment;

/// The shortest window. One also lasts until as many jobs have started as there are threads, so a
/// few long jobs make one window and not many.
const WINDOW: Duration = Duration::from_millis(250);
/// How many windows in a row must fall behind.
const PATIENCE: u32 = 3;
/// The wait that a job admitted during overload can expect.
const TARGET_WAIT: Duration = Duration::from_millis(100);
/// During overload, the backlog from before it is refused once it is this old.
const MAX_WAIT: Duration = Duration::from_millis(400);

pub(super) struct Overload {
    window_start: Moment,
    last_offer: Moment,
    /// Both count this window. Offers include the refused.
    offered: usize,
    started: usize,
    windows_behind: u32,
    /// How many jobs may wait, during overload.
    allowance: Option<usize>,
}

impl Overload {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            window_start: now,
            last_offer: now,
            offered: 0,
            started: 0,
            windows_behind: 0,
            allowance: None,
        }
    }

    /// Whether a job should be admitted behind `waiting` others. `None` means a thread is free.
    pub(super) fn offer(&mut self, now: Moment, threads: usize, waiting: Option<usize>) -> bool {
        let elapsed = now.since(self.window_start);
        if waiting.is_none() && now.since(self.last_offer) >= WINDOW {
            *self = Self::new(now);
        } else if elapsed >= WINDOW && self.started >= threads {
            self.close_window(now, elapsed, threads);
        }
        self.last_offer = now;
        self.offered += 1;
        waiting
            .zip(self.allowance)
            .is_none_or(|(waiting, allowance)| waiting < allowance)
    }

    fn close_window(&mut self, now: Moment, elapsed: Duration, threads: usize) {
        // With a steady number of clients, the two counts differ by the jobs that are just ending.
        let slack = threads / 2 + 1;
        let fell_behind = self.offered > self.started + slack;
        let windows_behind = if fell_behind {
            self.windows_behind.saturating_add(1)
        } else {
            0
        };
        let soon = self.started as f64 * TARGET_WAIT.div_duration_f64(elapsed);
        *self = Self {
            windows_behind,
            allowance: (windows_behind >= PATIENCE).then_some((soon as usize).max(slack)),
            ..Self::new(now)
        };
    }

    pub(super) fn started(&mut self) {
        self.started += 1;
    }

    /// Whether the first of `queued` jobs should be refused after all.
    pub(super) fn is_stale(&self, waited: Duration, queued: usize) -> bool {
        self.allowance
            .is_some_and(|allowance| queued > allowance && waited > MAX_WAIT)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const THREADS: usize = 8;

    #[derive(Debug, Default)]
    struct Tally {
        /// Finished within a second of arriving.
        in_time: u64,
        refused_at_once: u64,
        refused_late: u64,
    }

    /// Steps a pool by the millisecond. `arrivals` gets the time and the jobs that just ended.
    fn simulate(ms: u64, job_ms: u64, mut arrivals: impl FnMut(u64, usize) -> usize) -> Tally {
        let start = Moment::now();
        let mut overload = Overload::new(start);
        let (mut queue, mut running) = (VecDeque::new(), Vec::<u64>::new());
        let mut tally = Tally::default();
        for t in 0..ms {
            let ended = running.extract_if(.., |end| *end <= t).count();
            for _ in 0..arrivals(t, ended) {
                let waiting = (queue.len() + running.len()).checked_sub(THREADS);
                if overload.offer(start + Duration::from_millis(t), THREADS, waiting) {
                    queue.push_back(t);
                } else {
                    tally.refused_at_once += 1;
                }
            }
            while running.len() < THREADS
                && let Some(queued) = queue.pop_front()
            {
                if overload.is_stale(Duration::from_millis(t - queued), queue.len() + 1) {
                    tally.refused_late += 1;
                } else {
                    overload.started();
                    running.push(t + job_ms);
                    tally.in_time += u64::from(t + job_ms - queued <= 1000);
                }
            }
        }
        tally
    }

    #[test]
    fn at_five_times_capacity_the_admitted_finish_in_time() {
        for job_ms in [5, 20, 100, 250] {
            let mut random = fastrand::Rng::with_seed(job_ms);
            let per_ms = 5.0 * THREADS as f64 / job_ms as f64;
            let tally = simulate(10_000, job_ms, |_, _| (per_ms + random.f64()) as usize);
            let capacity = 10_000 * THREADS as u64 / job_ms;
            assert!(tally.in_time * 100 >= capacity * 95, "{job_ms}: {tally:?}");
            assert!(tally.refused_at_once > tally.refused_late * 5, "{tally:?}");
        }
    }

    #[test]
    fn what_the_queue_can_absorb_is_not_overload() {
        let burst = simulate(20_000, 50, |t, _| match t {
            0..500 => 2,
            _ => usize::from(t % 50 == 0),
        });
        let steady_clients = simulate(20_000, 40, |t, ended| if t == 0 { 500 } else { ended });
        let long_jobs = simulate(20_000, 3000, |t, _| usize::from(t < 3000 && t % 100 == 0));
        for tally in [burst, steady_clients, long_jobs] {
            assert_eq!(tally.refused_at_once + tally.refused_late, 0, "{tally:?}");
        }
    }

    #[test]
    fn a_burst_after_overload_is_absorbed_again() {
        let overload = |t| usize::from(t < 3000);
        let alone = simulate(9000, 40, |t, _| overload(t));
        let then_burst = simulate(9000, 40, |t, _| if t == 5000 { 300 } else { overload(t) });
        assert!(alone.refused_at_once > 0);
        assert_eq!(then_burst.refused_at_once, alone.refused_at_once);
        assert_eq!(then_burst.refused_late, alone.refused_late);
    }
}
