//! The queue's admission on one thread, and its wake-ups under shuttle's schedules.

use std::sync::Arc;

use super::queue::Queue;
use crate::stats::Refusal;
use crate::tests::job;

fn queue(threads: usize, capacity: usize) -> Queue {
    let queue = Queue::new(Arc::default());
    assert_eq!(queue.resize(threads, capacity), threads);
    queue
}

fn push(queue: &Queue, value: u8) -> tokio::sync::oneshot::Receiver<Result<u8, Refusal>> {
    let (job, result) = job(move || value);
    queue.push(job);
    result
}

#[test]
fn a_job_needs_a_free_thread_or_a_place_in_the_queue() {
    let queue = queue(1, 1);
    let [mut first, mut second] = [1, 2].map(|value| push(&queue, value));
    let (job, running) = queue.pop().unwrap();
    assert_eq!(push(&queue, 3).try_recv(), Ok(Err(Refusal::QueueFull)));
    assert_eq!(queue.unfinished(), 2);
    job.run(running);
    assert_eq!(first.try_recv(), Ok(Ok(1)));

    let mut fourth = push(&queue, 4);
    queue.stop();
    for result in [&mut second, &mut fourth, &mut push(&queue, 5)] {
        assert_eq!(result.try_recv(), Ok(Err(Refusal::Stopped)));
    }
    assert!(queue.pop().is_none());
}

#[test]
fn a_job_whose_caller_left_gives_up_its_place() {
    let queue = queue(1, 1);
    drop([push(&queue, 1), push(&queue, 2)]);
    assert_eq!(queue.unfinished(), 0);
    let mut wanted = push(&queue, 3);
    let (job, running) = queue.pop().unwrap();
    job.run(running);
    assert_eq!(wanted.try_recv(), Ok(Ok(3)));
}

#[test]
fn growing_takes_back_threads_that_have_yet_to_leave() {
    let queue = queue(4, 1);
    assert_eq!(queue.resize(1, 1), 0);
    assert!(queue.pop().is_none());
    assert_eq!(queue.resize(4, 1), 1);
}

/// `queue.rs` again, over locks that shuttle schedules.
#[path = "."]
mod modelled {
    use crate::pool::job;

    #[expect(dead_code, clippy::duplicate_mod)]
    #[path = "queue.rs"]
    mod queue;

    /// The part of parking_lot's interface that the queue uses.
    mod sync {
        use std::ops::{Deref, DerefMut};

        pub(super) struct Mutex<T>(shuttle::sync::Mutex<T>);
        pub(super) struct MutexGuard<'a, T>(&'a Mutex<T>, Option<shuttle::sync::MutexGuard<'a, T>>);
        pub(super) struct Condvar(shuttle::sync::Condvar);

        impl<T> Mutex<T> {
            pub(super) fn new(value: T) -> Self {
                Self(shuttle::sync::Mutex::new(value))
            }

            pub(super) fn lock(&self) -> MutexGuard<'_, T> {
                MutexGuard(self, self.0.lock().ok())
            }
        }

        impl<T> MutexGuard<'_, T> {
            pub(super) fn unlocked(guard: &mut Self, work: impl FnOnce()) {
                guard.1 = None;
                work();
                *guard = guard.0.lock();
            }
        }

        impl<T> Deref for MutexGuard<'_, T> {
            type Target = T;

            fn deref(&self) -> &T {
                self.1.as_ref().unwrap()
            }
        }

        impl<T> DerefMut for MutexGuard<'_, T> {
            fn deref_mut(&mut self) -> &mut T {
                self.1.as_mut().unwrap()
            }
        }

        impl Condvar {
            pub(super) fn new() -> Self {
                Self(shuttle::sync::Condvar::new())
            }

            pub(super) fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
                guard.1 = self.0.wait(guard.1.take().unwrap()).ok();
            }

            pub(super) fn notify_one(&self) {
                self.0.notify_one();
            }

            pub(super) fn notify_all(&self) {
                self.0.notify_all();
            }
        }
    }

    /// Two jobs that wait for each other finish only if each gets a thread, while a third thread is
    /// told to leave. Shuttle reports a lost wake-up as a deadlock.
    #[test]
    fn no_schedule_leaves_a_job_queued_beside_a_sleeping_thread() {
        use std::sync::Arc;

        use shuttle::sync::Barrier;
        use shuttle::thread::spawn;

        let scheduler = shuttle::scheduler::RandomScheduler::new_from_seed(1, 3000);
        let mut config = shuttle::Config::new();
        config.stack_size = 256 << 10;
        config.failure_persistence = shuttle::FailurePersistence::None;
        shuttle::Runner::new(scheduler, config).run(|| {
            let queue = Arc::new(queue::Queue::new(Arc::default()));
            let worker = |_| {
                let queue = Arc::clone(&queue);
                spawn(move || {
                    while let Some((job, running)) = queue.pop() {
                        job.run(running);
                    }
                })
            };
            let mut threads = Vec::from_iter((0..queue.resize(3, 8)).map(worker));
            let shrinking = Arc::clone(&queue);
            threads.push(spawn(move || assert_eq!(shrinking.resize(2, 8), 0)));

            let together = Arc::new(Barrier::new(3));
            let results = [0, 1].map(|_| {
                let together = Arc::clone(&together);
                let (job, result) = crate::tests::job(move || _ = together.wait());
                queue.push(job);
                result
            });
            together.wait();
            threads.pop().unwrap().join().unwrap();
            queue.stop();
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap());
            assert_eq!(
                results.map(|mut result| result.try_recv()),
                [Ok(Ok(())), Ok(Ok(()))]
            );
        });
    }
}
