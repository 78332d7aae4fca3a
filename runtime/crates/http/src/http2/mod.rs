//! An HTTP/2 connection, on the h2 crate.
//!
//! Each poll of the connection is a turn. [`Session::poll`] runs a turn's five phases in order:
//!
//! 1. `begin_turn` checks the last turn's frames for a [`flood`], and sizes the [`windows`].
//! 2. `read` reads as much as the [`gate`] allows, and accepts every stream in those bytes.
//! 3. `start` starts the streams that their clients have not reset. Reading first means that a
//!    cancelled request costs no handler. A handler that answers at once needs no task of its own.
//! 4. `deliver` moves request data to the handlers' inboxes, and renews the connection's window.
//! 5. `write` comes last, so that the turn's responses share one system call. It also carries out
//!    the [`Closer`]'s pings and GOAWAYs.

mod flood;
mod frames;
mod gate;
mod headers;
mod incoming;
mod io;
mod stream;
mod unsent;
mod windows;

use std::future::poll_fn;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use bosun_engine::memory::{Shortage, UNCHARGED};
use bosun_engine::net::{Action, Closer, Connection, FIRST_RECEIVE_BUFFER};
use bosun_engine::os::clock::Moment;
use bosun_engine::stats::Limit;
use h2::server::Builder;
use h2::{Ping, PingPong, Reason};
use parking_lot::Mutex;

use self::flood::Flood;
pub(super) use self::frames::is_preface;
use self::incoming::Incoming;
use self::io::{Control, Http2Io};
use self::unsent::Chunk;
use self::windows::Windows;
use super::server::ServedConnection;

/// The most data that a peer may send in one frame.
const FRAME: usize = 16 * 1024;

/// How many reset streams the h2 crate remembers for some seconds, in order to ignore their late
/// frames. It answers a late frame of any other stream with another reset.
const REMEMBERED_RESETS: usize = 32;

type H2 = h2::server::Connection<Http2Io, Chunk>;
/// The result of a phase. `Break` ends the connection, with the error if there was one.
type Phase<T = ()> = ControlFlow<Result<(), h2::Error>, T>;

pub(super) async fn serve(
    connection: Connection,
    closer: &mut Closer,
    http: Arc<ServedConnection>,
) {
    let (net, settings) = (&http.net, http.settings());
    let ((io, control), windows) = (Http2Io::new(connection, &http), Windows::new(&net.account));
    let handshake = Builder::new()
        .max_concurrent_streams(settings.max_streams)
        .max_header_list_size(settings.max_headers.try_into().unwrap_or(u32::MAX))
        .initial_window_size(windows.initial())
        .initial_connection_window_size(windows.initial())
        .max_concurrent_reset_streams(REMEMBERED_RESETS)
        // `Flood` takes the place of these three.
        .max_pending_accept_reset_streams(usize::MAX)
        .max_local_error_reset_streams(None)
        .data_frame_budget(usize::MAX)
        .handshake(io);
    let mut h2 = tokio::select! {
        biased;
        opened = handshake => match opened {
            Ok(h2) => h2,
            Err(_) => return,
        },
        _ = poll_fn(|cx| closer.poll(cx)) => return,
    };
    closer.multiplexed(http.expires);
    let mut session = Session {
        pings: h2.ping_pong(),
        h2,
        incoming: Incoming::new(&http),
        has_served: false,
        windows,
        flood: Flood::new(net.accepted),
        control,
        http: Arc::clone(&http),
    };
    let ended = poll_fn(|cx| {
        session
            .poll(cx, closer)
            .break_value()
            .map_or(Poll::Pending, Poll::Ready)
    });
    if let Err(error) = ended.await {
        if error.is_library() && net.head_since.get() != Moment::NEVER {
            net.report(Limit::MaxHeaders);
        } else if error.is_library() && error.reason() == Some(Reason::ENHANCE_YOUR_CALM) {
            net.report(Limit::FrameFlood);
        }
        tracing::debug!(peer = %net.peer, ?error, "connection failed");
    }
}

struct Session {
    h2: H2,
    pings: Option<PingPong>,
    incoming: Incoming,
    has_served: bool,
    windows: Windows,
    flood: Flood,
    control: Arc<Mutex<Control>>,
    http: Arc<ServedConnection>,
}

impl Session {
    fn poll(&mut self, cx: &mut Context<'_>, closer: &mut Closer) -> Phase {
        self.begin_turn(cx, closer)?;
        let has_more = self.read(cx, closer)?;
        let has_started = self.start(cx, closer, has_more)?;
        let has_renewed = self.deliver(cx);
        self.write(cx, closer, has_started || has_renewed)
    }

    /// Disconnects the client if the last turn's frames were a flood, and chooses the windows'
    /// sizes.
    fn begin_turn(&mut self, cx: &mut Context<'_>, closer: &mut Closer) -> Phase {
        let uploads = &self.incoming.uploads;
        let (delivered, bytes) = (take(&uploads.frames), take(&uploads.bytes));
        let frames = {
            let mut control = self.control.lock();
            control.gate.begin_turn(delivered);
            std::mem::take(&mut control.frames)
        };
        let justified = take(&self.http.answered) + flood::for_delivered(delivered, bytes);
        if self.flood.is_flooding(frames, justified, Moment::now) {
            self.http.net.report(Limit::FrameFlood);
            return self.disconnect(cx, closer, false);
        }
        (self.windows).resize(cx, &mut self.h2, &self.http.net.account, uploads);
        self.queue_delayed_goaway(cx, closer)
    }

    /// Accepts every stream that the gate lets the h2 crate read. The h2 crate also writes what
    /// other tasks have sent. Returns whether the socket may hold more.
    fn read(&mut self, cx: &mut Context<'_>, closer: &mut Closer) -> Phase<bool> {
        while let Poll::Ready(next) = self.h2.poll_accept(cx) {
            match next {
                Some(Ok(stream)) => self.incoming.accepted.push(stream),
                Some(Err(error)) => return Break(Err(error)),
                None => return Break(Ok(())),
            }
        }
        let (has_more, bytes) = {
            let mut control = self.control.lock();
            (
                control.gate.end_reading(),
                std::mem::take(&mut control.bytes),
            )
        };
        if bytes > UNCHARGED && !self.http.net.account.has_transfer() {
            self.leave_if_memory_is_short(cx, closer)?;
        }
        if has_more {
            cx.waker().wake_by_ref();
        }
        Continue(has_more)
    }

    /// Starts the accepted streams, and returns whether there were any. With `has_more`, the unread
    /// bytes may hold a reset for one of the streams, so the handlers wait for the next turn.
    fn start(&mut self, cx: &mut Context<'_>, closer: &mut Closer, has_more: bool) -> Phase<bool> {
        let Some((first, _)) = self.incoming.accepted.first() else {
            return Continue(false);
        };
        if !std::mem::replace(&mut self.has_served, true) && headers::is_from_tonic(first.headers())
        {
            closer.wait_for_gap();
        }
        self.incoming.start_accepted(cx, has_more);
        self.queue_delayed_goaway(cx, closer)?;
        Continue(true)
    }

    /// Moves request data to the inboxes. Returns whether there is a window update to write.
    fn deliver(&mut self, cx: &mut Context<'_>) -> bool {
        self.incoming.deliver(cx);
        self.windows.renew(&mut self.h2, &self.incoming.uploads)
    }

    /// Writes what is queued, until the [`Closer`] has nothing to add.
    fn write(&mut self, cx: &mut Context<'_>, closer: &mut Closer, mut has_output: bool) -> Phase {
        loop {
            if has_output && let Poll::Ready(result) = self.h2.poll_closed(cx) {
                return Break(result);
            }
            has_output = self.follow_closer(cx, closer)?;
            if !has_output {
                return Continue(());
            }
        }
    }

    /// Queues a GOAWAY that was waiting for a moment with no call in flight. Call this before each
    /// write, so that the GOAWAY leaves in the same write as the last response.
    fn queue_delayed_goaway(&mut self, cx: &mut Context<'_>, closer: &mut Closer) -> Phase {
        if closer.is_waiting_for_gap() {
            self.follow_closer(cx, closer)?;
        }
        Continue(())
    }

    /// Does what the [`Closer`] asks next, and returns whether that left something to write.
    fn follow_closer(&mut self, cx: &mut Context<'_>, closer: &mut Closer) -> Phase<bool> {
        match closer.poll(cx) {
            Poll::Pending => return Continue(false),
            Poll::Ready(Action::Ping) => self.ping(),
            Poll::Ready(Action::GoAway) => self.control.lock().is_goaway_due = true,
            Poll::Ready(Action::GracefulShutdown) => self.h2.graceful_shutdown(),
            Poll::Ready(Action::Shutdown | Action::Close) => return Break(Ok(())),
        }
        Continue(true)
    }

    /// Ends the connection if memory is short, which is the only way to free the h2 crate's
    /// buffers. The client is asked to leave if there is not a socket buffer's worth of memory for
    /// each client, and is disconnected if there is not even a frame's worth.
    fn leave_if_memory_is_short(&mut self, cx: &mut Context<'_>, closer: &mut Closer) -> Phase {
        let net = &self.http.net;
        let room = net.service.room_for_each();
        if room < FIRST_RECEIVE_BUFFER {
            net.turn_away();
        }
        if room < FRAME {
            net.account.budget().note(Shortage::Cancelled);
            return self.disconnect(cx, closer, true);
        }
        Continue(())
    }

    /// Sends GOAWAY if the socket can take it at once, and reads no more from the client.
    #[cold]
    fn disconnect(&mut self, cx: &mut Context<'_>, closer: &mut Closer, reset: bool) -> Phase {
        self.h2.abrupt_shutdown(Reason::ENHANCE_YOUR_CALM);
        let _ = self.h2.poll_closed(cx);
        closer.close(reset);
        Break(Ok(()))
    }

    fn ping(&mut self) {
        // Any frame shows that the client is alive, so the last pong is read only to allow another
        // ping.
        if let Some(pings) = &mut self.pings {
            let _ = pings.poll_pong(&mut Context::from_waker(Waker::noop()));
            let _ = pings.send_ping(Ping::opaque());
        }
    }
}

/// Resets a count and returns it, with no write in the usual case that it is zero.
fn take(count: &AtomicUsize) -> usize {
    match count.load(Relaxed) {
        0 => 0,
        _ => count.swap(0, Relaxed),
    }
}
