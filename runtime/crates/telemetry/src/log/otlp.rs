//! A log record as an `opentelemetry.proto.logs.v1.LogRecord`, whose field numbers these are.

use std::sync::Arc;

use bosun_context::export::protobuf::Protobuf;
use bosun_context::export::{AttributeLimits, AttributeSink, Attributes, Queue, scoped};
use opentelemetry::Context;
use tracing::Level;

use super::fields::Value;
use super::record::Record;

/// Where log records go to be exported.
pub struct LogSink {
    pub queue: Arc<Queue>,
    pub limits: AttributeLimits,
}

pub(super) fn push(sink: &LogSink, record: &Record<'_>) {
    if Context::is_current_telemetry_suppressed() {
        return;
    }
    let severity = match record.level {
        Level::TRACE => 1,
        Level::DEBUG => 5,
        Level::INFO => 9,
        Level::WARN => 13,
        Level::ERROR => 17,
    };
    sink.queue.push_with(|out| {
        scoped::start_named(out, record.target);
        out.time(1, record.time);
        out.varint(2, severity);
        out.bytes(3, record.level.as_str().as_bytes());
        out.nested(5, |body| body.bytes(1, record.message.as_bytes()));
        write_attributes(record, Attributes::new(out, 6, sink.limits));
        if let Some(ids) = record.ids {
            out.fixed32(8, ids.w3c_flags().into());
            out.bytes(9, &ids.trace.to_bytes());
            out.bytes(10, &ids.span.to_bytes());
        }
        out.time(11, record.time);
    });
}

fn write_attributes(record: &Record<'_>, mut attributes: Attributes<'_>) {
    attributes.text("thread.name", record.thread);
    record
        .request_id
        .inspect(|id| attributes.text("request_id", id));
    for &(name, value) in record.fields {
        match value {
            Value::Text(text) => attributes.text(name, text),
            Value::Signed(number) => attributes.integer(name, number),
            Value::Unsigned(number) => match number.try_into() {
                Ok(number) => attributes.integer(name, number),
                Err(_) => attributes.text(name, &number.to_string()),
            },
            Value::Float(number) => attributes.float(name, number),
            Value::Flag(flag) => attributes.flag(name, flag),
        }
    }
    attributes.finish(0);
}
