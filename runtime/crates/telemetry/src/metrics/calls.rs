//! The metrics of outbound calls.

use bosun_client::Caller;

use super::reading::{About, Reading};

const GRPC: About = (
    "rpc.client.call.duration",
    "s",
    "Duration of outbound gRPC calls.",
);
const HTTP: About = (
    "http.client.request.duration",
    "s",
    "Duration of outbound HTTP requests.",
);
const RETRIES: About = (
    "bosun.client.retries",
    "",
    "Outbound calls that were sent again.",
);

pub(super) fn read(caller: &Caller, reading: &mut Reading) {
    let calls = caller.metrics();
    for (about, series) in [(GRPC, calls.grpc), (HTTP, calls.http)] {
        for (labels, durations) in series {
            reading.histogram(about, &labels, &durations);
        }
    }
    for (labels, count) in calls.retries {
        reading.counter(RETRIES, &labels, count);
    }
}
