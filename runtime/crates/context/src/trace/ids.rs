//! The ids that place a span in its trace, and where new ones come from.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};

use crate::hex::to_hex;

/// B3 has two more decisions than W3C. They use bits of the flags that never leave the process.
pub(super) const DEBUG: TraceFlags = TraceFlags::new(0x80);
pub(super) const UNDECIDED: TraceFlags = TraceFlags::new(0x40);

/// `sampled` and `random`. The others must not be passed on.
pub(super) const W3C_FLAGS: u8 = 0b11;

/// What a `traceparent` says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ids {
    pub trace: TraceId,
    pub span: SpanId,
    pub flags: TraceFlags,
}

thread_local! {
    /// Two generators, seeded by the kernel: one has only 64 bits of state, and a trace id has 128.
    static RANDOM: RefCell<[fastrand::Rng; 2]> =
        RefCell::new([0, 1].map(|n| fastrand::Rng::with_seed(RandomState::new().hash_one(n))));
}

impl Ids {
    /// Those of a new trace.
    pub(super) fn random() -> Self {
        let [high, low, span] = RANDOM.with_borrow_mut(|[a, b]| [a.u64(..), b.u64(..), a.u64(..)]);
        Self {
            trace: TraceId::from(u128::from(high) << 64 | u128::from(low.max(1))),
            span: SpanId::from(span.max(1)),
            flags: TraceFlags::NOT_SAMPLED,
        }
    }

    /// Those of another span in this trace.
    pub(super) fn child(self) -> Self {
        let span = RANDOM.with_borrow_mut(|[random, _]| random.u64(..));
        Self {
            span: SpanId::from(span.max(1)),
            ..self
        }
    }

    pub(super) fn decided(self, sampled: bool) -> Self {
        let void = if sampled {
            UNDECIDED
        } else {
            UNDECIDED | DEBUG
        };
        Self {
            flags: (self.flags & !void).with_sampled(sampled),
            ..self
        }
    }

    /// Whether the trace is sampled, if that has been decided.
    pub(super) fn decision(self) -> Option<bool> {
        (!self.has(UNDECIDED)).then(|| self.flags.is_sampled())
    }

    pub(super) fn has(self, flag: TraceFlags) -> bool {
        self.flags & flag == flag
    }

    pub(super) fn of(context: &Context) -> Option<Self> {
        let span = context.span();
        Some(span.span_context())
            .filter(|span| span.is_valid())
            .map(Self::from)
    }

    pub(super) fn span_context(self, state: TraceState, is_remote: bool) -> SpanContext {
        SpanContext::new(self.trace, self.span, self.flags, is_remote, state)
    }

    pub fn w3c_flags(self) -> u8 {
        self.flags.to_u8() & W3C_FLAGS
    }

    pub fn trace_hex(self) -> [u8; 32] {
        to_hex(&self.trace.to_bytes())
    }

    pub fn span_hex(self) -> [u8; 16] {
        to_hex(&self.span.to_bytes())
    }
}

impl From<&SpanContext> for Ids {
    fn from(span: &SpanContext) -> Self {
        Self {
            trace: span.trace_id(),
            span: span.span_id(),
            flags: span.trace_flags(),
        }
    }
}

/// Reads exactly twice `N` hex digits. Upper case is not allowed.
pub(super) fn unhex<const N: usize>(text: &[u8]) -> Option<[u8; N]> {
    let digit = |c: u8| match c {
        b'0'..=b'9' => Some(c - b'0'),
        b'a'..=b'f' => Some(c - b'a' + 10),
        _ => None,
    };
    let mut bytes = [0; N];
    for (byte, pair) in bytes.iter_mut().zip(text.chunks_exact(2)) {
        *byte = digit(pair[0])? << 4 | digit(pair[1])?;
    }
    (text.len() == 2 * N).then_some(bytes)
}
