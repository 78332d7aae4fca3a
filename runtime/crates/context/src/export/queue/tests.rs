use std::sync::Arc;
use std::thread;

use proptest::prelude::*;

use super::*;

fn amount(records: u32, bytes: u32) -> Amount {
    Amount { records, bytes }
}

#[test]
fn records_of_several_threads_come_out_in_the_order_of_their_causes() {
    let queue = Queue::new(amount(100, 100), amount(100, 100), || ());
    for turn in 0..10 {
        queue.push(&[2 * turn]);
        thread::scope(|scope| drop(scope.spawn(|| queue.push(&[2 * turn + 1]))));
    }
    let taken = queue.take();
    assert!(taken.records().map(|record| record[0]).eq(0..20));
}

#[test]
fn the_consumer_is_woken_for_the_first_record_and_for_a_batch() {
    let wakes = Arc::new(Counter::default());
    let counted = Arc::clone(&wakes);
    let queue = Queue::new(amount(100, 100), amount(3, 100), move || {
        counted.increment()
    });
    let after_each = Vec::from_iter((0..5).map(|_| {
        queue.push(b"x");
        (wakes.get(), queue.has_batch())
    }));
    let wanted = [(1, false), (1, false), (2, true), (2, true), (2, true)];
    assert_eq!(after_each, wanted);
}

proptest! {
    /// `None` takes and releases what waits.
    #[test]
    fn a_record_is_kept_whole_if_it_fits_and_is_counted_if_not(
        steps in proptest::collection::vec(proptest::option::weighted(0.9, 1..50_000_usize), 0..40),
    ) {
        let capacity = amount(8, 150_000);
        let queue = Queue::new(capacity, capacity, || ());
        let (mut kept, mut dropped) = (Vec::<Vec<u8>>::new(), 0);
        for (index, step) in steps.into_iter().chain([None]).enumerate() {
            let Some(size) = step else {
                let taken = queue.take();
                prop_assert!(taken.records().eq(kept.drain(..)) && queue.is_empty());
                queue.release(taken.amount());
                continue;
            };
            let record = vec![index as u8; size];
            queue.push_with(|out| out.extend(&record));
            match kept.len() < 8 && kept.iter().map(Vec::len).sum::<usize>() + size <= 150_000 {
                true => kept.push(record),
                false => dropped += 1,
            }
        }
        prop_assert_eq!(queue.dropped.get(), dropped);
    }
}
