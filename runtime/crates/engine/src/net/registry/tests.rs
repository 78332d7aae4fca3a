use std::time::Duration;

use super::*;

/// A registry with a connection for each of these idle times, in seconds.
fn with_idle<const N: usize>(seconds: [u64; N]) -> (Arc<Connections>, [Slot; N]) {
    let connections = Connections::new(N, Arc::new(Stats::new(2, [], [])));
    let slots = seconds.map(|idle| {
        let permit = connections.permits().try_acquire_owned().unwrap();
        let slot = connections.assign(idle as usize % 2, permit);
        let since = Moment::now() - Duration::from_secs(idle);
        slot.registration.handle.last_active.set(since);
        slot
    });
    (connections, slots)
}

fn signals<const N: usize>(slots: &[Slot; N]) -> [CloseSignal; N] {
    slots.each_ref().map(|s| s.registration.handle.signal())
}

#[test]
fn the_longest_idle_is_evicted_and_a_busy_or_fresh_one_never() {
    use CloseSignal::{Evict, None};
    let (connections, slots) = with_idle([2, 5, 0, 4, 3]);
    slots[1].registration.handle.begin_request();
    connections.evict_one();
    assert_eq!(signals(&slots), [None, None, None, Evict, None]);
    // This connection was a candidate when the connections were scanned.
    slots[4].registration.handle.upgrade();
    (0..3).for_each(|_| connections.evict_one());
    assert_eq!(signals(&slots), [Evict, None, None, Evict, None]);
}

#[test]
fn a_signal_to_all_reaches_later_connections_and_none_is_weakened() {
    let (connections, [first, second]) = with_idle([1, 1]);
    drop(second);
    assert_eq!(connections.open(), 1);
    connections.evict_one();
    connections.signal_all(CloseSignal::Drain);
    let later = connections.assign(0, connections.permits().try_acquire_owned().unwrap());
    let want = [CloseSignal::Evict, CloseSignal::Drain];
    assert_eq!(signals(&[first, later]), want);
}
