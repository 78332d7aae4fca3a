//! One stream: its handler, and then its response until the last byte is written.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bosun_engine::memory::{Charge, Kind, Stall, UNCHARGED};
use bosun_engine::os::clock::Moment;
use bosun_engine::os::timer::PeerTimer;
use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, SendStream};
use http::Response;
use http_body::Body;

use super::unsent::{Chunk, FRAME_OVERHEAD, LOW_WATER, Unsent};
use super::{flood, headers};
use crate::response_body::ResponseBody;
use crate::response_future::ResponseFuture;

/// How long after its deadline a call's status may still go out behind its last message.
const STATUS_WAIT: Duration = Duration::from_millis(100);

pub(super) enum StreamTask {
    Handling {
        future: ResponseFuture,
        respond: SendResponse<Chunk>,
        /// The stream has just been checked for a reset.
        is_fresh: bool,
    },
    Sending(BodySender),
}

impl StreamTask {
    pub(super) fn new(
        future: ResponseFuture,
        respond: SendResponse<Chunk>,
        is_fresh: bool,
    ) -> Self {
        Self::Handling {
            future,
            respond,
            is_fresh,
        }
    }

    pub(super) fn is_refused(&self) -> bool {
        matches!(self, Self::Handling { future, .. } if future.is_refused())
    }
}

impl Future for StreamTask {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        let (future, respond, is_fresh) = match this {
            Self::Sending(sender) => return sender.poll(cx),
            Self::Handling {
                future,
                respond,
                is_fresh,
            } => (future, respond, is_fresh),
        };
        // Check for a reset first, since the handler may have been queued. A fresh stream needs no
        // waker here: if it stays pending, its own task polls it again.
        if !std::mem::take(is_fresh) && respond.poll_reset(cx).is_ready() {
            return Poll::Ready(());
        }
        let Ok(response) = ready!(Pin::new(future).poll(cx));
        let Some(mut sender) = BodySender::start(response, respond) else {
            return Poll::Ready(());
        };
        let progress = sender.poll(cx);
        if progress.is_pending() {
            *this = Self::Sending(sender);
        }
        progress
    }
}

pub(super) struct BodySender {
    stream: SendStream<Chunk>,
    body: ResponseBody,
    /// `None` while all that was sent is one small frame with window to spare.
    unsent: Option<Arc<Unsent>>,
    has_sent: bool,
    /// The body has ended, and only its unsent bytes are left.
    has_ended: bool,
    /// The gRPC call's deadline. It is copied because the body clears its own once it has passed.
    deadline: Moment,
    blocked_since: Moment,
    /// When to check again whether a stalled stream should be cancelled.
    next_check: Moment,
    timer: PeerTimer,
    stall: Stall,
    /// The body's charge for its second-last frame, and the length of its last frame.
    frames: (usize, usize),
    /// While the stream is blocked, the charge for unsent frames that the body's own charge no
    /// longer covers.
    earlier: Option<Charge>,
}

impl BodySender {
    /// Sends the headers. `None` if nothing is to follow them.
    fn start(response: Response<ResponseBody>, respond: &mut SendResponse<Chunk>) -> Option<Self> {
        let (mut head, mut body) = response.into_parts();
        (body.connection().answered).fetch_add(flood::PER_RESPONSE, Relaxed);
        let is_empty = body.is_end_stream();
        let length = (!is_empty).then(|| body.size_hint().exact()).flatten();
        headers::prepare_response(&mut head.headers, length, body.is_grpc());
        let Ok(stream) = respond.send_response(Response::from_parts(head, ()), is_empty) else {
            respond.send_reset(Reason::INTERNAL_ERROR);
            body.record_cut();
            return None;
        };
        (!is_empty).then(|| Self {
            stream,
            deadline: body.deadline(),
            body,
            unsent: None,
            has_sent: false,
            has_ended: false,
            blocked_since: Moment::NEVER,
            next_check: Moment::ZERO,
            timer: PeerTimer::default(),
            stall: Stall::default(),
            frames: (0, 0),
            earlier: None,
        })
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            if let Some(unsent) = &self.unsent {
                let is_blocked =
                    unsent.exceeds(if self.has_ended { 0 } else { LOW_WATER }, cx.waker());
                if unsent.is_cut() {
                    return self.cut(None);
                }
                // Past the deadline the body is polled even if the stream is blocked, and yields
                // the status.
                let is_expired = self.deadline != Moment::NEVER && self.deadline <= Moment::now();
                if is_blocked && (self.has_ended || !is_expired) {
                    return self.poll_blocked(cx);
                }
                (self.blocked_since, self.earlier) = (Moment::NEVER, None);
            }
            if self.has_ended {
                return Poll::Ready(());
            }
            let held = self.body.held();
            let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) else {
                self.stall.clear();
                ready!(self.stream.poll_reset(cx)).ok();
                let is_behind = self
                    .unsent
                    .as_ref()
                    .is_some_and(|unsent| unsent.bytes() > 0);
                return if is_behind {
                    self.cut(None)
                } else {
                    Poll::Ready(())
                };
            };
            let sent = match frame.map(|frame| frame.map(http_body::Frame::into_data)) {
                Some(Ok(Ok(data))) => {
                    self.frames = (held, data.len());
                    self.send_data(data, self.body.is_end_stream())
                }
                Some(Ok(Err(trailers))) => {
                    self.has_ended = true;
                    (self.stream).send_trailers(trailers.into_trailers().unwrap_or_default())
                }
                None => self.send_data(Bytes::new(), true),
                Some(Err(_)) => {
                    self.stream.send_reset(Reason::INTERNAL_ERROR);
                    return Poll::Ready(());
                }
            };
            if sent.is_err() {
                return self.cut(None);
            }
        }
    }

    fn send_data(&mut self, data: Bytes, is_last: bool) -> Result<(), h2::Error> {
        self.has_ended = is_last;
        if data.is_empty() && !is_last {
            return Ok(());
        }
        let chunk = if data.is_empty() || self.goes_out_at_once(data.len()) {
            Chunk::untracked(data)
        } else {
            (self.body.connection().answered).fetch_add(flood::for_sent(data.len()), Relaxed);
            let new = || Unsent::new(&self.body.connection().download_progress);
            Chunk::tracked(data, self.unsent.get_or_insert_with(new))
        };
        self.stream.send_data(chunk, is_last)
    }

    fn goes_out_at_once(&mut self, length: usize) -> bool {
        let is_first = !std::mem::replace(&mut self.has_sent, true);
        is_first && length <= UNCHARGED && !self.body.connection().net.is_write_blocked() && {
            self.stream.reserve_capacity(length);
            self.stream.capacity() >= length
        }
    }

    /// Waits for the client to read more, and resets the stream if that takes too long.
    #[cold]
    fn poll_blocked(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.stream.poll_reset(cx).is_ready() {
            return self.cut(None);
        }
        if self.poll_dropped(cx).is_ready() {
            // gRPC clients report this as `RESOURCE_EXHAUSTED`.
            return self.cut(Some(Reason::ENHANCE_YOUR_CALM));
        }
        let (connection, now) = (self.body.connection(), Moment::now());
        let timeout = connection.net.service.timeouts.io;
        let progress = self.unsent.as_ref().map(|unsent| unsent.progress.get());
        self.blocked_since = self.blocked_since.min(now);
        let stalled = self.blocked_since.max(progress.unwrap_or(Moment::ZERO)) + timeout;
        let expires = self.deadline
            + if self.has_ended {
                STATUS_WAIT
            } else {
                Duration::ZERO
            };
        ready!(
            self.timer
                .poll(cx, expires.min(stalled.max(self.next_check)))
        );

        let now = Moment::now();
        if expires <= now && self.has_ended {
            self.body.record_expired();
            return self.cut(Some(Reason::CANCEL));
        }
        // A gRPC stream may be paused for any time. An HTTP response may be waiting behind other
        // responses, or behind a full socket, which the connection's own timeout covers.
        let is_excused = self.body.is_grpc()
            || connection.net.is_write_blocked()
            || now < connection.download_progress.get() + timeout;
        if stalled <= now && !is_excused {
            return self.cut(Some(Reason::CANCEL));
        }
        self.next_check = now + timeout / 4;
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Charges for a blocked stream's frames. Ready if the budget cannot go on holding them.
    fn poll_dropped(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let (Some(unsent), (previous, last)) = (&self.unsent, self.frames) else {
            return Poll::Pending;
        };
        let account = &self.body.connection().net.account;
        let earlier = (self.earlier).get_or_insert_with(|| account.charge(Kind::Payload, 0));
        // The tail of a frame keeps all of its buffer alive.
        let bytes = unsent.bytes().saturating_sub(last);
        if bytes > FRAME_OVERHEAD && earlier.try_grow_to(bytes.max(previous)).is_err() {
            return Poll::Ready(());
        }
        self.stall.moved(unsent.take_written());
        let held = self.body.held() + earlier.bytes() + UNCHARGED;
        self.stall.poll_cancelled(cx, account.budget(), held)
    }

    #[cold]
    fn cut(&mut self, reset: Option<Reason>) -> Poll<()> {
        reset.inspect(|&reason| self.stream.send_reset(reason));
        self.body.record_cut();
        Poll::Ready(())
    }
}
