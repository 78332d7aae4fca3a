//! The metrics of a service's consumers, and of its watched threads other than workers.

use bosun_context::trace::conventions::{consumer_labels, messaging_labels};
use bosun_engine::stats::{ConsumerStats, Operation, Stats};
use opentelemetry::KeyValue;

use super::reading::{About, Reading};
use crate::metrics;

metrics! {
    BUSY "bosun.thread.busy" "s" "Time spent running tasks."
    STALLS "bosun.thread.stalls" "" "Times blocked for longer than BOSUN_STALL_WARN."
    STALLED "bosun.thread.stalled" "" "1 while such a stall lasts."

    CONSUMED "messaging.client.consumed.messages" "{message}" "Messages given to the handler."
    PROCESS "messaging.process.duration" "s" "Duration of message handlers."
    SETTLE "messaging.client.operation.duration" "s" "Duration of acks and nacks."
    IN_FLIGHT "bosun.consumer.in_flight" "" "Messages taken and not yet settled."
    SUBSCRIBED "bosun.consumer.subscribed" "" "1 while the consumer has a stream of messages."
    FAILURES "bosun.consumer.subscribe_failures" "" "Subscriptions that failed or were lost."
}

pub(super) fn read(stats: &Stats, out: &mut Reading) {
    for thread in stats.threads() {
        let labels = &[KeyValue::new("thread", thread.name.clone())];
        let is_stalled = stats.stalled.lock().contains(&thread.name);
        out.counter(BUSY, labels, thread.busy_nanos.get() as f64 / 1e9);
        out.counter(STALLS, labels, thread.stalls.get());
        out.gauge(STALLED, labels, u64::from(is_stalled));
    }
    let consumers = stats.consumers.lock().clone();
    for consumer in &consumers {
        read_consumer(consumer, out);
    }
}

fn read_consumer(consumer: &ConsumerStats, out: &mut Reading) {
    let labels = consumer_labels(&consumer.names);
    out.gauge(IN_FLIGHT, &labels, consumer.in_flight.get());
    out.gauge(SUBSCRIBED, &labels, consumer.subscribed.get());
    out.counter(FAILURES, &labels, consumer.subscribe_failures.get());
    let labels = messaging_labels(&consumer.names, Operation::Process);
    out.counter(CONSUMED, &labels, consumer.consumed.get());
    for ((operation, error), durations) in consumer.durations() {
        let mut labels = messaging_labels(&consumer.names, operation);
        labels.extend(error.map(|kind| KeyValue::new("error.type", kind)));
        match operation {
            Operation::Process => out.histogram(PROCESS, &labels, &durations),
            Operation::Ack | Operation::Nack => out.histogram(SETTLE, &labels, &durations),
        }
    }
}
