//! One log record.

use std::thread::Thread;
use std::time::SystemTime;

use bosun_context::trace::{self, Ids};
use bosun_context::{RequestContext, RequestId, with_current};
use bosun_engine::os::clock;
use tracing::Level;

use super::fields::{Field, Fields, Value};

pub(super) struct Record<'a> {
    pub(super) time: SystemTime,
    pub(super) level: Level,
    pub(super) target: &'a str,
    pub(super) message: &'a str,
    pub(super) thread: &'a str,
    pub(super) request_id: Option<&'a str>,
    pub(super) ids: Option<Ids>,
    pub(super) fields: &'a [Field<'a>],
}

/// When, on which thread and for which request a record is made.
pub(super) struct Origin {
    time: SystemTime,
    thread: Thread,
    request_id: Option<RequestId>,
    ids: Option<Ids>,
}

impl Origin {
    pub(super) fn here() -> Self {
        let mut origin =
            with_current(|request| Self::of(Some(request))).unwrap_or_else(|| Self::of(None));
        origin.ids = trace::innermost_ids().or(origin.ids);
        origin
    }

    pub(super) fn of(request: Option<&RequestContext>) -> Self {
        Self {
            time: clock::system_time(),
            thread: std::thread::current(),
            request_id: request.map(|request| request.id.clone()),
            ids: request.map(|request| request.trace.ids),
        }
    }

    pub(super) fn thread_name(&self) -> &str {
        self.thread.name().unwrap_or("unnamed")
    }

    pub(super) fn record(
        &self,
        (level, target, message): (Level, &str, &str),
        fields: &[Field<'_>],
        write: impl FnOnce(Record<'_>),
    ) {
        let record = Record {
            time: self.time,
            level,
            target,
            message,
            thread: self.thread_name(),
            request_id: None,
            ids: self.ids,
            fields,
        };
        match &self.request_id {
            Some(id) => id.with_text(|id| {
                write(Record {
                    request_id: Some(id),
                    ..record
                })
            }),
            None => write(record),
        }
    }

    /// The record of a `tracing` event, some of whose fields are the record's own parts.
    pub(super) fn event(
        &self,
        level: Level,
        target: &str,
        all: &Fields,
        write: impl FnOnce(Record<'_>),
    ) {
        let (mut target, mut message, mut request_id) = (target, "", None);
        let mut fields = Vec::with_capacity(all.iter().len());
        let is_from_log_crate = target == "log";
        for (name, value) in all.iter() {
            match (name, value) {
                ("message", Value::Text(text)) => message = text,
                ("request_id", Value::Text(text)) if self.request_id.is_none() => {
                    request_id = Some(text)
                }
                ("log.target", Value::Text(text)) if is_from_log_crate => target = text,
                _ if is_from_log_crate && name.starts_with("log.") => {}
                _ => fields.push((name, value)),
            }
        }
        self.record((level, target, message), &fields, |record| {
            write(Record {
                request_id: record.request_id.or(request_id),
                ..record
            });
        });
    }
}
