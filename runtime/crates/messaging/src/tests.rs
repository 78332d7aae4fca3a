use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bosun_context::error::{Error, Result};
use bosun_engine::lifecycle::{Lifecycle, Phase};
use bosun_engine::stats::Stats;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use proptest::prelude::*;
use tokio::time::{Instant, sleep};

use super::backoff::{Backoff, LONGEST};
use super::{Consumer, ConsumerSpec, Executor, Message};

const TIMEOUT_MS: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Taken,
    Succeeded,
    Acked,
    Nacked,
}

/// Each event, with its message's number and its time.
type Log = Arc<Mutex<Vec<(usize, Event, Instant)>>>;

struct Scripted {
    number: usize,
    takes_ms: u64,
    fails: bool,
    log: Log,
}

impl Scripted {
    fn note(&self, event: Event) -> Result<()> {
        self.log.lock().push((self.number, event, Instant::now()));
        Ok(())
    }
}

impl Message for Scripted {
    fn header(&self, _: &str) -> Option<&[u8]> {
        None
    }

    async fn ack(&self) -> Result<()> {
        self.note(Event::Acked)
    }

    async fn nack(&self, _: &Error) -> Result<()> {
        self.note(Event::Nacked)
    }
}

/// Runs a consumer on a paused clock, and returns its log and the moment it was told to stop.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn simulate(
    script: &[(u64, bool)],
    concurrency: usize,
    stop_ms: u64,
    grace_ms: u64,
) -> (Log, Instant) {
    let (log, lifecycle) = (Log::default(), Lifecycle::default());
    let (script, own) = (script.to_vec(), Arc::clone(&log));
    let subscribe = async move || {
        let messages = script
            .into_iter()
            .enumerate()
            .map(move |(number, (takes_ms, fails))| {
                let log = Arc::clone(&own);
                let message = Scripted {
                    number,
                    takes_ms,
                    fails,
                    log,
                };
                message.note(Event::Taken).unwrap();
                Ok::<_, Infallible>(message)
            });
        Ok(stream::iter(messages).chain(stream::pending()))
    };
    let handler = async |message: Arc<Scripted>| {
        sleep(Duration::from_millis(message.takes_ms)).await;
        match message.fails {
            true => Err(Error::invalid("scripted")),
            false => message.note(Event::Succeeded),
        }
    };
    let spec = ConsumerSpec::new("test", "queue").concurrency(concurrency);
    let service = (
        &Stats::new(0, [], []),
        &lifecycle,
        Duration::from_millis(TIMEOUT_MS),
    );
    let consumer = Consumer::new(spec, service, subscribe, handler).unwrap();
    let stop = async {
        sleep(Duration::from_millis(stop_ms)).await;
        lifecycle.advance(Phase::Unready);
        let stopped = Instant::now();
        sleep(Duration::from_millis(grace_ms)).await;
        lifecycle.advance(Phase::Stopping);
        stopped
    };
    let (stopped, ()) = tokio::join!(stop, consumer.run(Executor::new([])));
    (log, stopped)
}

proptest! {
    #[test]
    fn only_what_succeeded_is_acknowledged_however_the_drain_falls(
        script in prop::collection::vec((0..2 * TIMEOUT_MS, any::<bool>()), 0..12),
        concurrency in 1..4_usize,
        stop_ms in 1..600_u64,
        grace_ms in 0..2 * TIMEOUT_MS,
    ) {
        use Event::{Acked, Nacked, Succeeded, Taken};
        let (log, stopped) = simulate(&script, concurrency, stop_ms, grace_ms);
        let log = log.lock();
        let mut in_hand = 0;
        for &(_, event, at) in log.iter() {
            match event {
                Taken => in_hand += 1,
                Acked | Nacked => in_hand -= 1,
                Succeeded => {}
            }
            prop_assert!(in_hand <= concurrency);
            prop_assert!(event != Taken || at <= stopped);
        }
        for (number, &(takes_ms, fails)) in script.iter().enumerate() {
            let own = Vec::from_iter(log.iter().filter(|one| one.0 == number).map(|one| one.1));
            let is_right = match own[..] {
                [] => number >= concurrency,
                [Taken] => grace_ms <= TIMEOUT_MS,
                [Taken, Succeeded, Acked] => !fails && takes_ms <= TIMEOUT_MS,
                [Taken, Nacked] => fails || takes_ms >= TIMEOUT_MS,
                _ => false,
            };
            prop_assert!(is_right, "message {number}: {own:?}");
        }
    }
}

/// A partition whose `ack` commits an offset, as Kafka's does.
#[derive(Default)]
struct Partition {
    /// For each record: whether its handler fails, and how many more attempts to settle it will fail.
    records: Vec<(bool, u32)>,
    committed: usize,
    /// The records that were handled or set aside.
    done: Vec<usize>,
    /// When each subscription began, and how many records were in flight then.
    subscriptions: Vec<(Instant, usize)>,
    in_hand: usize,
}

struct Record(usize, Arc<Mutex<Partition>>);

impl Record {
    async fn commit(&self) -> Result<()> {
        sleep(Duration::from_millis(self.0 as u64 % 3 * 100)).await;
        let mut partition = self.1.lock();
        partition.in_hand -= 1;
        if let (_, failures @ 1..) = &mut partition.records[self.0] {
            *failures -= 1;
            return Err(Error::unavailable("scripted"));
        }
        partition.done.push(self.0);
        partition.committed = self.0 + 1;
        Ok(())
    }
}

impl Message for Record {
    fn header(&self, _: &str) -> Option<&[u8]> {
        None
    }

    async fn ack(&self) -> Result<()> {
        self.commit().await
    }

    async fn nack(&self, _: &Error) -> Result<()> {
        self.commit().await
    }
}

/// Consumes the records for an hour of a paused clock.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn consume_partition(records: &[(bool, u32)], concurrency: usize) -> Partition {
    let (shared, lifecycle) = (Arc::<Mutex<Partition>>::default(), Lifecycle::default());
    shared.lock().records = records.to_vec();
    let own = Arc::clone(&shared);
    let subscribe = async move || {
        let mut partition = own.lock();
        let (offsets, in_hand) = (
            partition.committed..partition.records.len(),
            partition.in_hand,
        );
        partition.subscriptions.push((Instant::now(), in_hand));
        drop(partition);
        let records = offsets.map(move |offset| {
            own.lock().in_hand += 1;
            Ok::<_, Infallible>(Record(offset, Arc::clone(&own)))
        });
        Ok(stream::iter(records).chain(stream::pending()))
    };
    let handler = async |record: Arc<Record>| match record.1.lock().records[record.0] {
        (true, _) => Err(Error::invalid("scripted")),
        (false, _) => Ok(()),
    };
    let spec = ConsumerSpec::new("test", "log").concurrency(concurrency);
    let service = (&Stats::new(0, [], []), &lifecycle, Duration::from_secs(1));
    let consumer = Consumer::new(spec, service, subscribe, handler)
        .unwrap()
        .run(Executor::new([]));
    let outcome = tokio::time::timeout(Duration::from_hours(1), consumer).await;
    assert!(outcome.is_err() && lifecycle.phase() == Phase::Starting);
    std::mem::take(&mut *shared.lock())
}

proptest! {
    #[test]
    fn no_offset_is_committed_past_a_record_that_was_not_settled(
        records in prop::collection::vec((any::<bool>(), 0..3_u32), 0..12),
    ) {
        let partition = consume_partition(&records, 1);
        prop_assert_eq!(partition.done, Vec::from_iter(0..records.len()));
    }

    #[test]
    fn records_in_hand_are_settled_before_the_next_subscription(
        records in prop::collection::vec((any::<bool>(), 0..3_u32), 0..12),
        concurrency in 2..6_usize,
    ) {
        let subscriptions = consume_partition(&records, concurrency).subscriptions;
        prop_assert_eq!(subscriptions.len() > 1, records.iter().any(|record| record.1 > 0));
        prop_assert!(subscriptions.iter().all(|(_, in_hand)| *in_hand == 0));
    }
}

#[test]
fn a_record_that_cannot_be_settled_comes_back_ever_more_slowly() {
    let subscriptions = consume_partition(&[(true, 20)], 1).subscriptions;
    assert_eq!(subscriptions.len(), 21);
    assert!(subscriptions[20].0 - subscriptions[19].0 >= LONGEST / 2);
}

#[test]
fn the_backoff_doubles_up_to_its_limit_and_starts_again() {
    let (backoff, mut limit) = (Backoff::default(), Duration::from_millis(100));
    for _ in 0..100 {
        let delay = backoff.next();
        assert!(
            limit / 2 <= delay && delay <= limit,
            "{delay:?} of {limit:?}"
        );
        limit = (limit * 2).min(LONGEST);
    }
    backoff.reset();
    assert!(backoff.next() <= Duration::from_millis(100));
}
