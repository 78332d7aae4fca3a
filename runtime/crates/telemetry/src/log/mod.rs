//! Turns `tracing` events and panics into log records, and sends those to their outputs.

mod access;
mod fields;
mod json;
mod line;
mod otlp;
mod panic;
mod record;
mod writer;

use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use bosun_config::{Environment, LogFormat};
use bosun_engine::os::stdout::Stdout;
use opentelemetry_sdk::Resource;
use tracing::{Event, Level, Subscriber, span};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

pub use self::access::Access;
pub use self::fields::with_causes;
use self::fields::{Field, Fields, Value};
use self::line::Format;
pub use self::otlp::LogSink;
use self::record::{Origin, Record};
use self::writer::Writer;

/// How long the exit waits for stdout to take the queued lines, and then the count of the rest.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

/// The process's log. As a [`Layer`], it takes `tracing`'s events.
#[derive(Clone)]
pub(super) struct Log(Arc<Outputs>);

struct Outputs {
    format: Format,
    /// `None` under a test harness, which captures only what `print!` writes.
    writer: Option<Writer>,
    export: Option<LogSink>,
    shows_access: AtomicBool,
}

impl Log {
    pub(super) fn stdout(
        format: LogFormat,
        env: &Environment,
        resource: &Resource,
        export: Option<LogSink>,
    ) -> io::Result<Self> {
        let terminal = io::stdout().is_terminal();
        let color = terminal && env.get("NO_COLOR").is_none_or(str::is_empty);
        let attribute = |key: &'static str| resource.get(&key.into()).map(|v| v.to_string());
        let format = match format {
            LogFormat::Text => Format::Text { color },
            LogFormat::Auto if terminal => Format::Text { color },
            LogFormat::Auto | LogFormat::Json => Format::Json,
            LogFormat::Gcp => Format::Gcp {
                project: env.non_empty("GOOGLE_CLOUD_PROJECT").map(Into::into),
            },
            LogFormat::Ecs => Format::Ecs {
                service: attribute("service.name").unwrap_or_default(),
                version: attribute("service.version").unwrap_or_default(),
            },
        };
        let notices = format.clone();
        let writer = Writer::start(Stdout, move |count, out| {
            let count = ("count", Value::Unsigned(count));
            warning("log lines dropped", count, |record| {
                notices.write(&record, out)
            });
        })?;
        Ok(Self(Arc::new(Outputs {
            format,
            writer: Some(writer),
            export,
            shows_access: AtomicBool::new(true),
        })))
    }

    pub(super) fn captured() -> Self {
        Self(Arc::new(Outputs {
            format: Format::Text { color: false },
            writer: None,
            export: None,
            shows_access: AtomicBool::new(true),
        }))
    }

    /// Goes around the subscriber, which may not be Bosun's.
    pub(super) fn warn(&self, message: &str, field: (&'static str, &str)) {
        warning(message, (field.0, Value::Text(field.1)), |record| {
            self.write(&record)
        });
    }

    fn write(&self, record: &Record<'_>) {
        let line = |out: &mut Vec<u8>| self.0.format.write(record, out);
        if let Some(writer) = &self.0.writer {
            writer.write(line);
        } else {
            let mut text = Vec::new();
            line(&mut text);
            print!("{}", String::from_utf8_lossy(&text));
        }
        self.export(record);
    }

    fn export(&self, record: &Record<'_>) {
        if let Some(sink) = &self.0.export {
            otlp::push(sink, record);
        }
    }

    pub(super) fn flush(&self) {
        if let Some(writer) = &self.0.writer
            && !writer.flush(FLUSH_LIMIT)
        {
            writer.drop_queued(FLUSH_LIMIT);
        }
    }

    /// Lines that stdout did not take.
    pub(super) fn dropped(&self) -> u64 {
        self.0.writer.as_ref().map_or(0, Writer::dropped)
    }
}

fn warning(message: &str, field: Field<'_>, write: impl FnOnce(Record<'_>)) {
    Origin::here().record((Level::WARN, module_path!(), message), &[field], write);
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Log {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, cx: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = cx.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, cx: Context<'_, S>) {
        // Formatting runs users' code, which may log, so it comes before the span's lock.
        let mut new = Fields::default();
        values.record(&mut new);
        if let Some(span) = cx.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            *fields = fields.updated(&new);
        }
    }

    fn on_event(&self, event: &Event<'_>, cx: Context<'_, S>) {
        thread_local! {
            static SPARE: Cell<Fields> = Cell::default();
        }
        let mut fields = SPARE.try_with(Cell::take).unwrap_or_default();
        event.record(&mut fields);
        for span in cx.event_scope(event).into_iter().flatten() {
            if let Some(outer) = span.extensions().get() {
                fields.inherit(outer);
            }
        }
        let metadata = event.metadata();
        let write = |record: Record<'_>| self.write(&record);
        Origin::here().event(*metadata.level(), metadata.target(), &fields, write);
        let _ = SPARE.try_with(|spare| spare.set(fields.recycled()));
    }
}
