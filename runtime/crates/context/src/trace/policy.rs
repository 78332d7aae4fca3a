//! What the process records and passes on. Like OpenTelemetry's providers, it is global.

use std::sync::{Arc, OnceLock};

use super::sampler::Sampler;
use crate::export::{AttributeLimits, Queue};

pub struct Policy {
    pub propagators: Propagators,
    /// `None` when spans have nowhere to go.
    pub recorder: Option<Recorder>,
}

/// The headers that are read and written.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Propagators {
    pub trace_context: bool,
    pub baggage: bool,
    pub b3: bool,
    pub b3_multi: bool,
    /// Of a caller that sends both kinds, the one that was listed later is believed.
    pub prefers_b3: bool,
}

impl Propagators {
    pub const DEFAULT: Self = Self {
        trace_context: true,
        baggage: true,
        b3: false,
        b3_multi: false,
        prefers_b3: false,
    };
}

pub struct Recorder {
    pub sampler: Sampler,
    pub limits: SpanLimits,
    pub queue: Arc<Queue>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpanLimits {
    pub attributes: AttributeLimits,
    pub events: u32,
    pub event_attributes: AttributeLimits,
    pub links: u32,
    pub link_attributes: AttributeLimits,
}

static POLICY: OnceLock<Policy> = OnceLock::new();

impl Policy {
    /// Only the first call has an effect.
    pub fn install(self) {
        let _ = POLICY.set(self);
    }
}

pub(super) fn propagators() -> Propagators {
    POLICY
        .get()
        .map_or(Propagators::DEFAULT, |policy| policy.propagators)
}

pub(super) fn recorder() -> Option<&'static Recorder> {
    POLICY.get()?.recorder.as_ref()
}
