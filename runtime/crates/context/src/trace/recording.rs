//! A span that has not ended, and its OTLP encoding when it does.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use bosun_engine::os::clock;
use opentelemetry::trace::{Event, Link, SpanId, SpanKind, Status, TraceContextExt, TraceState};
use opentelemetry::{Context, InstrumentationScope, KeyValue};

use super::ids::Ids;
use super::policy::Recorder;
use crate::export::protobuf::Protobuf;
use crate::export::{AttributeSink, Attributes, scoped};

/// The span that another starts under.
#[derive(Clone, Copy)]
pub(super) struct Parent {
    pub(super) ids: Ids,
    pub(super) is_remote: bool,
}

impl Parent {
    pub(super) fn of(context: &Context) -> Option<Self> {
        Some(Self {
            ids: Ids::of(context)?,
            is_remote: context.span().span_context().is_remote(),
        })
    }
}

impl Recorder {
    /// A new span's ids, which say whether it is sampled. Within the process, the parent decides.
    pub(super) fn ids_under(&self, parent: Option<Parent>) -> Ids {
        let ids = parent.map_or_else(Ids::random, |parent| parent.ids.child());
        ids.decided(match parent {
            Some(local) if !local.is_remote => local.ids.flags.is_sampled(),
            remote => (self.sampler).samples(ids.trace, remote.and_then(|one| one.ids.decision())),
        })
    }
}

pub(super) enum Origin {
    /// With the thread that started it.
    Bosun(Option<Arc<ThreadLabel>>),
    Library(Arc<InstrumentationScope>),
}

pub(super) struct ThreadLabel {
    id: i64,
    name: Option<String>,
}

impl Origin {
    pub(super) fn this_thread() -> Self {
        thread_local! {
            static LABEL: Arc<ThreadLabel> = {
                let thread = std::thread::current();
                // `Debug` is the only stable way to the number, which users' spans have too.
                let id = format!("{:?}", thread.id());
                Arc::new(ThreadLabel {
                    id: id.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0),
                    name: thread.name().map(Into::into),
                })
            };
        }
        Self::Bosun(LABEL.try_with(Arc::clone).ok())
    }
}

pub(super) struct Recording {
    recorder: &'static Recorder,
    origin: Origin,
    pub(super) ids: Ids,
    parent: Option<Parent>,
    pub(super) state: TraceState,
    kind: SpanKind,
    pub(super) name: Cow<'static, str>,
    pub(super) start: SystemTime,
    status: Status,
    attributes: Bounded<KeyValue>,
    events: Bounded<Event>,
    links: Bounded<Link>,
}

struct Bounded<T> {
    kept: Vec<T>,
    dropped: u32,
}

impl<T> Bounded<T> {
    const EMPTY: Self = Self {
        kept: Vec::new(),
        dropped: 0,
    };

    fn push(&mut self, item: T, limit: u32) {
        match self.kept.len() < limit as usize {
            true => self.kept.push(item),
            false => self.dropped = self.dropped.saturating_add(1),
        }
    }
}

impl Recording {
    pub(super) fn start(
        recorder: &'static Recorder,
        origin: Origin,
        kind: SpanKind,
        ids: Ids,
        parent: Option<Parent>,
        state: TraceState,
    ) -> Self {
        Self {
            recorder,
            origin,
            ids,
            parent: parent.filter(|parent| parent.ids.span != SpanId::INVALID),
            state,
            kind,
            name: Cow::Borrowed(""),
            start: clock::system_time(),
            status: Status::Unset,
            attributes: Bounded::EMPTY,
            events: Bounded::EMPTY,
            links: Bounded::EMPTY,
        }
    }

    pub(super) fn set(&mut self, attribute: KeyValue) {
        let mut all = self.attributes.kept.iter_mut();
        match all.find(|known| known.key == attribute.key) {
            Some(known) => *known = attribute,
            None => (self.attributes).push(attribute, self.recorder.limits.attributes.count),
        }
    }

    pub(super) fn add_event(&mut self, event: Event) {
        self.events.push(event, self.recorder.limits.events);
    }

    /// Marks the present moment.
    pub(super) fn mark(&mut self, name: &'static str) {
        self.add_event(Event::new(name, clock::system_time(), Vec::new(), 0));
    }

    pub(super) fn add_link(&mut self, link: Link) {
        self.links.push(link, self.recorder.limits.links);
    }

    /// `Ok` is final, and an error is never unset.
    pub(super) fn set_status(&mut self, status: Status) {
        if status > self.status {
            self.status = status;
        }
    }

    /// `kind` is the `error.type`: a short name, not a message.
    pub(super) fn fail(&mut self, kind: &str) {
        self.set(KeyValue::new("error.type", kind.to_owned()));
        self.set_status(Status::error(""));
    }

    pub(super) fn end(&self, end: SystemTime) {
        self.end_with(end, &[&self.name], |_| ());
    }

    /// Queues it under the name whose parts are given, with more attributes that are never stored.
    pub(super) fn end_with(
        &self,
        end: SystemTime,
        name: &[&str],
        describe: impl FnOnce(&mut Attributes<'_>),
    ) {
        self.recorder.queue.push_with(|out| {
            self.write_head(out, name, end);
            let mut attributes = Attributes::new(out, 9, self.recorder.limits.attributes);
            let bosuns = |attributes: &mut Attributes<'_>| {
                describe(attributes);
                if let Origin::Bosun(Some(thread)) = &self.origin {
                    attributes.integer("thread.id", thread.id);
                    if let Some(name) = &thread.name {
                        attributes.text("thread.name", name);
                    }
                }
            };
            attributes.merge(bosuns, &self.attributes.kept);
            attributes.finish(self.attributes.dropped);
            self.write_tail(out);
        });
    }

    /// The numbers here and below are those of `opentelemetry.proto.trace.v1.Span`.
    fn write_head(&self, out: &mut Vec<u8>, name: &[&str], end: SystemTime) {
        match &self.origin {
            Origin::Bosun(_) => scoped::start_named(out, "bosun"),
            Origin::Library(scope) => scoped::start(out, scope),
        }
        write_ids(out, self.ids, &self.state);
        if let Some(parent) = self.parent {
            out.bytes(4, &parent.ids.span.to_bytes());
        }
        out.nested(5, |out| {
            for part in name {
                out.extend_from_slice(part.as_bytes());
            }
        });
        let kind = match self.kind {
            SpanKind::Internal => 1,
            SpanKind::Server => 2,
            SpanKind::Client => 3,
            SpanKind::Producer => 4,
            SpanKind::Consumer => 5,
        };
        out.varint(6, kind);
        out.time(7, self.start);
        out.time(8, end);
    }

    fn write_tail(&self, out: &mut Vec<u8>) {
        let limits = &self.recorder.limits;
        for event in &self.events.kept {
            out.nested(11, |out| {
                out.time(1, event.timestamp);
                out.bytes(2, event.name.as_bytes());
                let mut attributes = Attributes::new(out, 3, limits.event_attributes);
                attributes.extend(&event.attributes);
                attributes.finish(event.dropped_attributes_count);
            });
        }
        out.count(12, self.events.dropped);
        for link in &self.links.kept {
            out.nested(13, |out| {
                let other = &link.span_context;
                write_ids(out, other.into(), other.trace_state());
                let mut attributes = Attributes::new(out, 4, limits.link_attributes);
                attributes.extend(&link.attributes);
                attributes.finish(link.dropped_attributes_count);
                out.fixed32(6, flags(other.into(), other.is_remote()));
            });
        }
        out.count(14, self.links.dropped);
        out.nested(15, |out| match &self.status {
            Status::Unset => {}
            Status::Ok => out.varint(3, 1),
            Status::Error { description } => {
                out.bytes(2, description.as_bytes());
                out.varint(3, 2);
            }
        });
        let has_remote_parent = self.parent.is_some_and(|parent| parent.is_remote);
        out.fixed32(16, flags(self.ids, has_remote_parent));
    }
}

/// The first three fields of a span, and of a link.
fn write_ids(out: &mut Vec<u8>, ids: Ids, state: &TraceState) {
    out.bytes(1, &ids.trace.to_bytes());
    out.bytes(2, &ids.span.to_bytes());
    if *state != TraceState::NONE {
        out.bytes(3, state.header().as_bytes());
    }
}

fn flags(ids: Ids, is_remote: bool) -> u32 {
    const KNOWS_IF_REMOTE: u32 = 0x100;
    const IS_REMOTE: u32 = 0x200;
    u32::from(ids.w3c_flags()) | KNOWS_IF_REMOTE | if is_remote { IS_REMOTE } else { 0 }
}
