//! Log records in OpenTelemetry's form.

use opentelemetry::logs::{AnyValue, LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::transform::logs::tonic::group_logs_by_resource_and_scope;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::{LogBatch, LogExporter, SdkLoggerProvider};
use serde_json::Value;
use tracing::Level;

use super::Exporter;
use crate::telemetry::log::{Export, Record};

pub(super) fn export(provider: &SdkLoggerProvider) -> Export {
    let logger = provider.logger("bosun");
    Box::new(move |record: Record| {
        // The SDK's complaint about a full queue must not be added to that queue.
        if record.target.starts_with("opentelemetry") {
            return;
        }
        let mut out = logger.create_log_record();
        out.set_timestamp(record.time);
        out.set_severity_text(record.level.as_str());
        out.set_severity_number(match record.level {
            Level::ERROR => Severity::Error,
            Level::WARN => Severity::Warn,
            Level::INFO => Severity::Info,
            Level::DEBUG => Severity::Debug,
            Level::TRACE => Severity::Trace,
        });
        if let Some(ids) = record.ids {
            out.set_trace_context(ids.trace, ids.span, Some(ids.flags));
        }
        out.add_attribute("thread.name", record.thread_name().to_owned());
        out.add_attributes(record.request_id.map(|id| ("request_id", id)));
        let fields = record.fields.0.into_iter();
        out.add_attributes(fields.map(|(name, value)| (name, any_value(value))));
        out.set_target(record.target);
        out.set_body(record.message.into());
        logger.emit(out);
    })
}

fn any_value(value: Value) -> AnyValue {
    match value {
        Value::String(text) => text.into(),
        Value::Bool(flag) => flag.into(),
        Value::Number(ref number) => match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => integer.into(),
            (_, Some(float)) if number.is_f64() => float.into(),
            _ => value.to_string().into(),
        },
        other => other.to_string().into(),
    }
}

impl LogExporter for Exporter {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        let resource_logs = group_logs_by_resource_and_scope(&batch, &self.resource);
        self.send(ExportLogsServiceRequest { resource_logs }).await
    }
}
