//! Consumers, on a broker in memory. The shop's `receipts` and the Redis recipe have real ones.

use std::{
    future, io,
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use axum::Router;
use bosun::{
    App, Error, Result,
    messaging::{ConsumerSpec, Message},
    testing::{self, TestService},
};
use futures_util::{Stream, stream};
use tokio::sync::mpsc;

use crate::support::{Counter, Gate, Scrape, Vars, eventually, in_every_model, ms, probe};

#[derive(Clone)]
struct Broker {
    /// `None` is a lost connection.
    send: mpsc::UnboundedSender<Option<&'static str>>,
    queue: Arc<tokio::sync::Mutex<mpsc::UnboundedReceiver<Option<&'static str>>>>,
    /// How many more attempts to subscribe will fail.
    refusals: Arc<Mutex<usize>>,
    attempts: Counter,
    taken: Counter,
    unsubscribed: Counter,
    acked: Counter,
    nacked: Arc<Mutex<Vec<String>>>,
}

struct Delivery(&'static str, Broker);

impl Message for Delivery {
    fn header(&self, _: &str) -> Option<&[u8]> {
        assert_ne!(self.0, "bad headers");
        Some(b"not\nfit for any header")
    }

    async fn ack(&self) -> Result<()> {
        assert_ne!(self.0, "bad ack");
        self.1.acked.add();
        Ok(())
    }

    async fn nack(&self, error: &Error) -> Result<()> {
        assert_eq!(bosun::deadline(), None);
        self.1
            .nacked
            .lock()
            .unwrap()
            .push(format!("{}: {error}", self.0));
        Ok(())
    }
}

impl Broker {
    fn holding(texts: &[&'static str]) -> Self {
        let (send, queue) = mpsc::unbounded_channel();
        texts
            .iter()
            .for_each(|text| send.send(Some(*text)).unwrap());
        Self {
            send,
            queue: Arc::new(queue.into()),
            refusals: Arc::default(),
            attempts: Counter::default(),
            taken: Counter::default(),
            unsubscribed: Counter::default(),
            acked: Counter::default(),
            nacked: Arc::default(),
        }
    }

    async fn subscribe(self) -> Result<impl Stream<Item = io::Result<Delivery>>> {
        self.attempts.add();
        let refusals = *self.refusals.lock().unwrap();
        if refusals > 0 {
            *self.refusals.lock().unwrap() -= 1;
            assert!(refusals.is_multiple_of(2), "every other refusal is a panic");
            return Err(Error::unavailable("refused"));
        }
        let (mut queue, subscribed) = (
            self.queue.clone().lock_owned().await,
            self.unsubscribed.on_drop(),
        );
        Ok(stream::poll_fn(move |cx| {
            let _ = &subscribed;
            queue.poll_recv(cx).map(|text| {
                let text = text?.ok_or(io::Error::other("connection lost"));
                Some(
                    text.map(|text| Delivery(text, self.clone()))
                        .inspect(|_| self.taken.add()),
                )
            })
        }))
    }

    /// Starts a service that consumes this, and has a traffic port if `serves`.
    async fn consumed_by<F: Future<Output = Result<()>> + Send + 'static>(
        &self,
        vars: Vars<'_>,
        (spec, serves): (ConsumerSpec, bool),
        handler: impl FnOnce(Arc<Delivery>) -> F + Clone + Send + 'static,
    ) -> TestService {
        let broker = self.clone();
        let setup = async move |app: &mut App, (): ()| {
            app.consume(spec, move || broker.subscribe(), handler);
            if serves {
                app.http(Router::new());
            }
            Ok(())
        };
        let started = testing::start_with(bosun::service!(), vars.iter().copied(), setup);
        started.await.unwrap()
    }
}

fn spec() -> ConsumerSpec {
    ConsumerSpec::new("memory", "orders")
}

async fn scrape(service: &TestService) -> Scrape {
    let response = service
        .http()
        .get(service.admin_url("/metrics"))
        .send()
        .await;
    Scrape(response.unwrap().text().await.unwrap())
}

#[test]
fn handlers_run_on_idle_workers_or_apart_from_busy_ones_within_the_concurrency() {
    in_every_model(async |model| {
        for (serves, place) in [(false, "worker-"), (true, "consumer-orders")] {
            let (broker, gate) = (Broker::holding(&["order"; 20]), Gate::default());
            let (held, counts) = (gate.clone(), broker.clone());
            let handler = async move |_| {
                assert!(thread::current().name().unwrap().starts_with(place));
                assert!(bosun::request_id().is_some() && bosun::deadline().is_some());
                assert!(counts.taken.count() <= counts.acked.count() + 3);
                held.pass().await;
                Ok(())
            };
            let how = (spec().concurrency(3), serves);
            let service = broker.consumed_by(&model.vars(&[]), how, handler).await;
            gate.entered.reached(3).await;
            let in_flight = async || scrape(&service).await.sum("bosun_consumer_in_flight", &[]);
            eventually(async || in_flight().await == 3.0).await;
            gate.open();
            broker.acked.reached(20).await;
            service.stop().await.unwrap();
        }
    });
}

#[tokio::test]
async fn a_failure_a_panic_or_a_timeout_is_nacked_and_counted_and_holds_up_nothing() {
    let texts = ["fail", "panic", "hang", "bad ack", "bad headers", "order"];
    let broker = Broker::holding(&texts);
    let handler = async |message: Arc<Delivery>| match message.0 {
        "fail" => Err(Error::invalid("no such order")),
        "panic" => panic!("the disk is on fire"),
        "hang" => future::pending().await,
        _ => Ok(()),
    };
    let how = (spec().concurrency(1).timeout(ms(200)), false);
    let service = broker.consumed_by(&[], how, handler).await;
    broker.acked.reached(2).await;
    let nacked = [
        "fail: no such order",
        "panic: it panicked",
        "hang: the request ran out of time: not done in 200ms",
    ];
    assert_eq!(*broker.nacked.lock().unwrap(), nacked);
    // The `ack` that panicked ended the first subscription.
    assert_eq!(
        (broker.unsubscribed.count(), broker.attempts.count()),
        (1, 2)
    );

    let metrics = scrape(&service).await;
    let [process, settle] = ["process", "client_operation"]
        .map(|name| format!("messaging_{name}_duration_seconds_count"));
    for (name, label, count) in [
        (
            "messaging_client_consumed_messages_total",
            r#"messaging_system="memory""#,
            6.0,
        ),
        (&process, r#"messaging_destination_name="orders""#, 6.0),
        (&process, r#"error_type="INVALID_ARGUMENT""#, 1.0),
        (&process, r#"error_type="panic""#, 1.0),
        (&process, r#"error_type="DEADLINE_EXCEEDED""#, 1.0),
        (&settle, r#"messaging_operation_name="nack""#, 3.0),
        (&settle, r#"error_type="panic""#, 1.0),
    ] {
        assert_eq!(metrics.sum(name, &[label]), count, "{name} {label}");
    }
}

#[tokio::test]
async fn it_subscribes_again_with_backoff_and_is_unready_meanwhile() {
    let (broker, gate) = (Broker::holding(&["before"]), Gate::default());
    *broker.refusals.lock().unwrap() = 3;
    let (held, started) = (gate.clone(), Instant::now());
    let handler = async move |_| {
        held.pass().await;
        Ok(())
    };
    let service = broker.consumed_by(&[], (spec(), false), handler).await;
    gate.entered.reached(1).await;
    assert!(started.elapsed() >= ms(50 + 100 + 200));
    assert_eq!(probe(&service, "/readyz").await, 200);

    *broker.refusals.lock().unwrap() = usize::MAX;
    broker.send.send(None).unwrap();
    broker.attempts.reached(5).await;
    let readyz = service.http().get(service.admin_url("/readyz")).send();
    let why = readyz.await.unwrap().text().await.unwrap();
    assert_eq!(why, "failing checks: consumer orders\n");
    assert_eq!(probe(&service, "/livez").await, 200);
    gate.open();
    broker.acked.reached(1).await;

    *broker.refusals.lock().unwrap() = 0;
    broker.send.send(Some("after")).unwrap();
    broker.acked.reached(2).await;
    assert_eq!(probe(&service, "/readyz").await, 200);
}

#[tokio::test]
async fn readiness_waits_for_the_first_subscription_unless_told_not_to() {
    for (affects, status) in [(true, 503), (false, 200)] {
        let broker = Broker::holding(&[]);
        *broker.refusals.lock().unwrap() = usize::MAX;
        let how = (spec().affects_readiness(affects), true);
        let service = broker.consumed_by(&[], how, async |_| Ok(())).await;
        assert_eq!(probe(&service, "/readyz").await, status);
        service.stop().await.unwrap();
    }
}

#[tokio::test]
async fn a_drain_takes_no_more_and_settles_only_what_finishes() {
    let check = async |serves| {
        let (broker, gate) = (
            Broker::holding(&["order", "hang", "order", "late"]),
            Gate::default(),
        );
        let (held, dropped) = (gate.clone(), Counter::default());
        let drops = dropped.clone();
        let handler = async move |message: Arc<Delivery>| {
            let _guard = drops.on_drop();
            held.pass().await;
            match message.0 {
                "hang" => future::pending().await,
                _ => Ok(()),
            }
        };
        let vars = [("BOSUN_DRAIN_TIMEOUT", "5s")];
        let service = broker
            .consumed_by(&vars, (spec().concurrency(3), serves), handler)
            .await;
        gate.entered.reached(3).await;
        let finish = async {
            broker.unsubscribed.reached(1).await;
            gate.open();
        };
        tokio::join!(service.stop(), finish).0.unwrap();
        dropped.reached(3).await;
        assert_eq!((broker.taken.count(), broker.acked.count()), (3, 2));
        assert!(broker.nacked.lock().unwrap().is_empty());
    };
    tokio::join!(check(false), check(true));
}

#[tokio::test]
async fn two_consumers_cannot_share_their_labels() {
    let started = testing::start(bosun::service!(), async |app, (): ()| {
        for broker in [Broker::holding(&[]), Broker::holding(&[])] {
            app.consume(spec(), move || broker.subscribe(), async |_| Ok(()));
        }
        Ok(())
    });
    let error = started.await.unwrap_err().to_string();
    assert!(error.contains("the set-up failed"), "{error}");
}
