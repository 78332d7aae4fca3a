//! How OpenTelemetry's semantic conventions describe a request or a message, in spans and metrics alike.

use bosun_engine::stats::{Code, ConsumerNames, Operation, Outcome};
use opentelemetry::KeyValue;

use crate::export::AttributeSink;

/// The attributes that have a bounded set of values, and so may label a metric.
pub fn label(out: &mut impl AttributeSink, route: Option<&str>, outcome: &Outcome) {
    match outcome {
        Outcome::Http(method, status) => {
            out.text("http.request.method", method.as_str());
            out.integer("http.response.status_code", status.as_u16().into());
            route.inspect(|route| out.text("http.route", route));
        }
        Outcome::Grpc(code) => {
            let method = route.map_or("_OTHER", |path| path.trim_start_matches('/'));
            label_rpc(out, method, *code);
        }
    }
}

pub fn label_rpc(out: &mut impl AttributeSink, method: &str, code: Code) {
    out.text("rpc.system.name", "grpc");
    out.text("rpc.method", method);
    out.text("rpc.status_code", code_name(code));
}

pub fn span_name_of_method(method: &str) -> &str {
    if method == "_OTHER" { "HTTP" } else { method }
}

pub fn consumer_labels(names: &ConsumerNames) -> Vec<KeyValue> {
    let mut labels = vec![
        KeyValue::new("messaging.system", names.system.clone()),
        KeyValue::new("messaging.destination.name", names.destination.clone()),
    ];
    let group = names.group.clone();
    labels.extend(group.map(|group| KeyValue::new("messaging.consumer.group.name", group)));
    labels
}

pub fn messaging_labels(names: &ConsumerNames, operation: Operation) -> Vec<KeyValue> {
    let (name, kind) = match operation {
        Operation::Process => ("process", "process"),
        Operation::Ack => ("ack", "settle"),
        Operation::Nack => ("nack", "settle"),
    };
    let mut labels = consumer_labels(names);
    labels.push(KeyValue::new("messaging.operation.name", name));
    labels.push(KeyValue::new("messaging.operation.type", kind));
    labels
}

/// The `error.type` of an outcome that is the server's fault.
pub fn error_type(outcome: &Outcome) -> Option<&str> {
    use Code::{DataLoss, DeadlineExceeded, Internal, Unavailable, Unimplemented, Unknown};
    match outcome {
        Outcome::Http(_, status) => status.is_server_error().then(|| status.as_str()),
        Outcome::Grpc(
            code @ (Unknown | DeadlineExceeded | Unimplemented | Internal | Unavailable | DataLoss),
        ) => Some(code_name(*code)),
        Outcome::Grpc(_) => None,
    }
}

/// A status code as gRPC's specification spells it.
pub fn code_name(code: Code) -> &'static str {
    match code {
        Code::Ok => "OK",
        Code::Cancelled => "CANCELLED",
        Code::Unknown => "UNKNOWN",
        Code::InvalidArgument => "INVALID_ARGUMENT",
        Code::DeadlineExceeded => "DEADLINE_EXCEEDED",
        Code::NotFound => "NOT_FOUND",
        Code::AlreadyExists => "ALREADY_EXISTS",
        Code::PermissionDenied => "PERMISSION_DENIED",
        Code::ResourceExhausted => "RESOURCE_EXHAUSTED",
        Code::FailedPrecondition => "FAILED_PRECONDITION",
        Code::Aborted => "ABORTED",
        Code::OutOfRange => "OUT_OF_RANGE",
        Code::Unimplemented => "UNIMPLEMENTED",
        Code::Internal => "INTERNAL",
        Code::Unavailable => "UNAVAILABLE",
        Code::DataLoss => "DATA_LOSS",
        Code::Unauthenticated => "UNAUTHENTICATED",
    }
}
