//! Which traces are recorded.

use opentelemetry::trace::TraceId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampler {
    /// Whether a caller's decision stands.
    pub parent_based: bool,
    /// The share of the other traces to record.
    pub ratio: f64,
}

impl Sampler {
    /// Decides for a trace that enters this process. It goes by the id's last 56 bits, which W3C
    /// Trace Context keeps random, so services with one ratio agree.
    pub(super) fn samples(self, trace: TraceId, caller_sampled: Option<bool>) -> bool {
        const RANGE: u64 = 1 << 56;
        let random = u128::from_be_bytes(trace.to_bytes()) as u64 % RANGE;
        let by_ratio = RANGE - random <= (self.ratio * RANGE as f64) as u64;
        let by_caller = caller_sampled.filter(|_| self.parent_based);
        by_caller.unwrap_or(by_ratio)
    }
}

#[cfg(test)]
mod tests;
