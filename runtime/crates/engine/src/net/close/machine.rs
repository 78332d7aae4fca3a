//! When and how a connection closes, as a pure state machine. `docs/architecture.md` draws it.
//!
//! The machine is given the time and the [`Facts`], and does no I/O. Each state is a short list of
//! rules, and the rule that is due first applies.

use std::time::Duration;

use crate::net::{CloseSignal, QUIET, Timeouts};
use crate::os::clock::Moment;
use crate::os::timer::Grace;
use crate::stats::Limit;

/// How long an HTTP/2 client has to acknowledge the last GOAWAY, and then to close its side.
pub(super) const ACK_WAIT: Duration = Duration::from_secs(2);
/// The resolution of the times that the kernel reports for a socket.
pub(super) const KERNEL_TICK: Duration = Duration::from_millis(20);

/// What is known of a connection. A time is [`Moment::NEVER`] where it does not apply.
#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    pub(super) signal: CloseSignal,
    pub(super) signalled: Moment,
    /// Since when no request has been in flight.
    pub(super) idle_since: Moment,
    /// Since when a request's headers have been incomplete.
    pub(super) head_since: Moment,
    /// Since when the peer has acknowledged none of the outstanding data.
    pub(super) stalled_since: Moment,
    pub(super) last_received: Moment,
    pub(super) last_sent: Moment,
    /// Whether a peer may leave data unread for any time, as a WebSocket's may.
    pub(super) may_stall: bool,
    /// Whether the client loses a call if GOAWAY arrives while another call is in flight.
    pub(super) needs_gap: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CloseState {
    /// Accepted at this time, and nothing has arrived.
    New(Moment),
    /// One request at a time. A busy client is told to close in a response, as by `Connection:
    /// close`.
    Open,
    /// HTTP/2. The connection reaches its maximum age at this time.
    Multiplexed(Moment),
    /// GOAWAY was sent at this time, with no ping. The h2 crate's client acknowledges a ping ahead
    /// of the requests that it has queued, and that acknowledgement would wrongly suggest that no
    /// more requests are coming. h2's own shutdown always pings:
    /// <https://github.com/hyperium/h2/pull/250>.
    GoingAway(Moment),
    /// GOAWAY and a ping were sent at this time. Open streams finish, and no new stream is
    /// expected.
    Draining(Moment),
    /// FIN was sent at this time. Closing now would let a late write from the peer provoke a reset,
    /// which destroys the data that the peer has yet to read.
    Lingering {
        since: Moment,
        quiet: Duration,
    },
    Closed,
}

/// What the connection must do now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Ping,
    GoAway,
    /// RFC 9113's graceful shutdown: GOAWAY, a ping, and GOAWAY with the last stream's id.
    GracefulShutdown,
    /// End the protocol and send FIN.
    Shutdown,
    /// Close the descriptor.
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Transition {
    pub(super) action: Action,
    /// The limit that caused the action, if any.
    pub(super) limit: Option<Limit>,
}

#[derive(Clone, Copy)]
struct Rule {
    due: Moment,
    step: Transition,
}

impl Rule {
    /// Replaces this rule with the given rule, if the given rule is due sooner.
    fn or(&mut self, due: Moment, action: Action, limit: Option<Limit>) {
        if due < self.due {
            let step = Transition { action, limit };
            *self = Self { due, step };
        }
    }
}

pub(super) struct Machine {
    pub(super) state: CloseState,
    last_ping: Moment,
    grace: Grace,
}

impl Machine {
    pub(super) fn new(state: CloseState) -> Self {
        Self {
            state,
            last_ping: Moment::ZERO,
            grace: Grace::default(),
        }
    }

    /// When to call [`step`](Self::step), unless the facts change. [`Moment::ZERO`] means at once.
    pub(super) fn deadline(&self, facts: &Facts, timeouts: &Timeouts) -> Moment {
        self.grace.deadline(self.next_rule(facts, timeouts).due)
    }

    pub(super) fn step(
        &mut self,
        now: Moment,
        facts: &Facts,
        timeouts: &Timeouts,
    ) -> Option<Transition> {
        let Rule { due, step } = self.next_rule(facts, timeouts);
        // A timeout for the peer's silence gets a grace period, in which the socket is read first.
        let blames_peer = match step.action {
            Action::Shutdown => true,
            Action::Close => step.limit.is_some() && due != Moment::ZERO,
            Action::Ping | Action::GoAway | Action::GracefulShutdown => false,
        };
        if now < due || (blames_peer && !self.grace.has_expired(now, due)) {
            return None;
        }
        match step.action {
            Action::Ping => self.last_ping = now,
            Action::GoAway => self.state = CloseState::GoingAway(now),
            Action::GracefulShutdown => self.state = CloseState::Draining(now),
            Action::Shutdown => self.linger(now, facts.head_since != Moment::NEVER),
            Action::Close => self.state = CloseState::Closed,
        }
        Some(step)
    }

    /// Notes that the protocol has ended. `expects_input` means that the peer may still be writing.
    pub(super) fn linger(&mut self, now: Moment, expects_input: bool) {
        let quiet = match self.state {
            CloseState::Lingering { .. } | CloseState::Closed => return,
            // An HTTP/2 client writes while it reads.
            CloseState::Multiplexed(_) | CloseState::GoingAway(_) | CloseState::Draining(_) => {
                ACK_WAIT
            }
            CloseState::New(_) | CloseState::Open if expects_input => QUIET,
            CloseState::New(_) | CloseState::Open => Duration::ZERO,
        };
        self.state = CloseState::Lingering { since: now, quiet };
    }

    /// Notes that the peer has closed its side, so only the delivery of sent data is left to wait
    /// for.
    pub(super) fn peer_closed(&mut self) {
        if let CloseState::Lingering { quiet, .. } = &mut self.state {
            *quiet = Duration::ZERO;
        }
    }

    fn next_rule(&self, facts: &Facts, timeouts: &Timeouts) -> Rule {
        use Action::{Close, GoAway, GracefulShutdown, Ping, Shutdown};
        let Facts {
            signal, head_since, ..
        } = *facts;
        let mut rule = Rule {
            due: Moment::NEVER,
            step: Transition {
                action: Close,
                limit: None,
            },
        };
        if signal == CloseSignal::Abort {
            rule.or(Moment::ZERO, Close, Some(Limit::DrainTimeout));
        }
        // While sent data is undelivered, the connection is not idle and no reply to a ping is
        // overdue.
        let delivered = match facts.stalled_since {
            Moment::NEVER => facts.last_sent,
            _ if facts.may_stall => Moment::NEVER,
            since => {
                rule.or(since + timeouts.io, Close, Some(Limit::IoTimeout));
                Moment::NEVER
            }
        };
        let idle_since = facts.idle_since.max(delivered);
        let eviction = (signal == CloseSignal::Evict).then_some(Limit::MaxConnections);

        match self.state {
            CloseState::New(accepted) => {
                let header_timeout = Some(Limit::HeaderTimeout);
                rule.or(accepted + timeouts.header, Shutdown, header_timeout);
                if signal >= CloseSignal::Drain {
                    rule.or(facts.signalled.max(accepted + QUIET), Shutdown, eviction);
                }
                return rule;
            }
            CloseState::Open if head_since != Moment::NEVER => {}
            CloseState::Open => {
                let idle_timeout = Some(Limit::IdleTimeout);
                rule.or(idle_since + timeouts.idle, Shutdown, idle_timeout);
                if signal >= CloseSignal::Drain {
                    rule.or(facts.signalled.max(idle_since + QUIET), Shutdown, eviction);
                }
            }
            CloseState::Multiplexed(expires) => {
                // For a client that needs a gap between calls: the more urgent the signal, the
                // shorter the gap.
                let (quiet, gap) = match (facts.needs_gap, facts.idle_since) {
                    (false, _) => (Moment::ZERO, Moment::ZERO),
                    (true, Moment::NEVER) => (Moment::NEVER, Moment::NEVER),
                    (true, since) => (since + QUIET, Moment::ZERO),
                };
                let due = match signal {
                    CloseSignal::None => Moment::NEVER,
                    CloseSignal::Rebalance => quiet,
                    CloseSignal::Reconnect => gap,
                    _ => Moment::ZERO,
                };
                rule.or(due, GoAway, eviction);
                rule.or(expires.max(quiet), GoAway, Some(Limit::MaxConnectionAge));
                // Answering the client's pings does not make the connection less idle.
                let idle_timeout = facts.idle_since + timeouts.idle;
                rule.or(idle_timeout, GoAway, Some(Limit::IdleTimeout));
            }
            CloseState::GoingAway(since) => rule.or(since + QUIET, GracefulShutdown, None),
            CloseState::Draining(since) => {
                let longest = since.max(facts.idle_since) + timeouts.io + ACK_WAIT;
                let due = longest.min(since.max(idle_since) + ACK_WAIT);
                rule.or(due, Shutdown, None);
            }
            CloseState::Lingering { since, quiet } => {
                let longest = match signal < CloseSignal::Drain {
                    true => timeouts.io,
                    false => ACK_WAIT,
                };
                let due = match delivered {
                    Moment::NEVER => Moment::NEVER,
                    _ if quiet.is_zero() => Moment::ZERO,
                    _ => (delivered.max(facts.last_received) + quiet)
                        .min(delivered.max(since) + longest),
                };
                rule.or(due, Close, None);
                return rule;
            }
            CloseState::Closed => return rule,
        }

        if head_since != Moment::NEVER {
            let header_timeout = Some(Limit::HeaderTimeout);
            rule.or(head_since + timeouts.header, Close, header_timeout);
            if eviction.is_some() {
                rule.or(facts.signalled.max(head_since + 2 * QUIET), Close, eviction);
            }
        }
        if self.state != CloseState::Open && facts.idle_since == Moment::NEVER {
            if facts.last_received + KERNEL_TICK >= self.last_ping {
                let since = facts.last_received.max(self.last_ping);
                rule.or(since + timeouts.io, Ping, None);
            } else {
                let since = self.last_ping.max(delivered);
                rule.or(since + timeouts.io, Close, Some(Limit::PingTimeout));
            }
        }
        rule
    }
}
