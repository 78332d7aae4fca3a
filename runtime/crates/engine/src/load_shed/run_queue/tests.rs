use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Wake;

use super::*;

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// The queue has one thread, so a schedule is an order of arrivals, departures and slices.
#[tokio::test(start_paused = true)]
async fn no_schedule_strands_a_request_or_starts_one_out_of_turn() {
    let mut outcomes = [0, 0];
    for seed in 0..100 {
        let (mut random, queue) = (fastrand::Rng::with_seed(seed), RunQueue::new());
        let (mut tasks, mut last_started) = (VecDeque::new(), None);
        for step in 0..2000 {
            match random.u8(..8) {
                0..5 if step < 400 => {
                    if let Decision::Wait(ticket) = queue.offer(Moment::now(), random.bool()) {
                        tasks.push_back((ticket, Arc::new(Woken(true.into()))));
                    }
                }
                5 if step < 400 => drop(tasks.remove(random.usize(..4))),
                _ if step >= 400 && tasks.is_empty() => break,
                _ => _ = queue.next_slice(),
            }
            // Only a task that has been woken is polled, and not always at once.
            let mut started = 0;
            tasks.retain(|(ticket, woken)| {
                if random.bool() || !woken.0.swap(false, Relaxed) {
                    return true;
                }
                let waker = Waker::from(Arc::clone(woken));
                let Poll::Ready(starts) = ticket.poll(&mut Context::from_waker(&waker)) else {
                    return true;
                };
                if starts {
                    assert!(last_started.replace(ticket.id) < Some(ticket.id), "{seed}");
                    started += 1;
                }
                outcomes[usize::from(starts)] += 1;
                false
            });
            tokio::time::advance(started * Duration::from_millis(seed)).await;
        }
        assert!(tasks.is_empty(), "seed {seed}: {} stranded", tasks.len());
    }
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?}");
}
