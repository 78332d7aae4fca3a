use std::collections::VecDeque;

use super::*;

const THREADS: usize = 8;

#[derive(Debug, Default)]
struct Counts {
    /// Finished within a second of arriving.
    in_time: u64,
    refused_at_once: u64,
    refused_late: u64,
}

/// Steps a pool by the millisecond. `arrivals` gets the time, the jobs that just ended, and the
/// refusals so far.
fn simulate(ms: u64, job_ms: u64, mut arrivals: impl FnMut(u64, usize, u64) -> usize) -> Counts {
    let start = Moment::now();
    let mut overload = Overload::new(start);
    let (mut queue, mut running) = (VecDeque::new(), Vec::<u64>::new());
    let mut counts = Counts::default();
    for t in 0..ms {
        let ended = running.extract_if(.., |end| *end <= t).count();
        for _ in 0..arrivals(t, ended, counts.refused_at_once + counts.refused_late) {
            let waiting = (queue.len() + running.len()).checked_sub(THREADS);
            if overload.offer(start + Duration::from_millis(t), THREADS, waiting) {
                queue.push_back(t);
            } else {
                counts.refused_at_once += 1;
            }
        }
        while running.len() < THREADS
            && let Some(queued) = queue.pop_front()
        {
            if overload.has_backlog(queue.len() + 1) {
                counts.refused_late += 1;
            } else {
                overload.started();
                running.push(t + job_ms);
                counts.in_time += u64::from(t + job_ms - queued <= 1000);
            }
        }
    }
    counts
}

#[test]
fn under_overload_the_admitted_finish_in_time() {
    for (factor, job_ms) in [(5.0, 5), (5.0, 100), (5.0, 250), (1.3, 20), (10.0, 20)] {
        let mut random = fastrand::Rng::with_seed(job_ms);
        let per_ms = factor * THREADS as f64 / job_ms as f64;
        let counts = simulate(10_000, job_ms, |_, _, _| (per_ms + random.f64()) as usize);
        let capacity = 10_000 * THREADS as u64 / job_ms;
        let case = format!("{factor} times, {job_ms} ms: {counts:?}");
        assert!(counts.in_time * 100 >= capacity * 95, "{case}");
        assert!(counts.refused_at_once > counts.refused_late, "{case}");
    }
}

#[test]
fn clients_that_retry_are_not_refused_for_ever() {
    for (clients, retry_ms, settled_ms) in [
        (100, 50, 0),
        (200, 50, 5000),
        (1000, 50, 5000),
        (200, 400, 12_000),
    ] {
        let (mut retries, mut seen, mut last_refusal) = (VecDeque::new(), 0, 0);
        simulate(30_000, 50, |t, ended, refused| {
            for _ in std::mem::replace(&mut seen, refused)..refused {
                retries.push_back(t + retry_ms);
                last_refusal = t;
            }
            let back = std::iter::from_fn(|| retries.pop_front_if(|due| *due <= t)).count();
            let joined = t < 2000 && t % (2000 / clients) == 0;
            ended + back + usize::from(joined)
        });
        assert!(last_refusal <= settled_ms, "{clients}: {last_refusal} ms");
    }
}

#[test]
fn what_the_queue_can_absorb_is_not_overload() {
    let burst = simulate(20_000, 50, |t, _, _| match t {
        0..500 => 2,
        _ => usize::from(t % 50 == 0),
    });
    let steady_clients = simulate(20_000, 40, |t, ended, _| if t == 0 { 500 } else { ended });
    let long_jobs = simulate(20_000, 3000, |t, _, _| {
        usize::from(t < 3000 && t % 100 == 0)
    });
    for counts in [burst, steady_clients, long_jobs] {
        assert_eq!(
            counts.refused_at_once + counts.refused_late,
            0,
            "{counts:?}"
        );
    }
}

#[test]
fn a_burst_after_overload_is_absorbed_again() {
    let overload = |t| usize::from(t < 3000);
    let alone = simulate(9000, 40, |t, _, _| overload(t));
    let then_burst = simulate(
        9000,
        40,
        |t, _, _| if t == 5000 { 300 } else { overload(t) },
    );
    assert!(alone.refused_at_once > 0);
    assert_eq!(then_burst.refused_at_once, alone.refused_at_once);
    assert_eq!(then_burst.refused_late, alone.refused_late);
}
