//! The accept loop. It runs on a boss, or on a reactor in the models that have no boss.
//!
//! At the connection cap the loop stops accepting, and further clients wait in the kernel's listen
//! queue.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Admission, Admitted, FIRST_RECEIVE_BUFFER, Listener, NetContext};
use crate::lifecycle::{Lifecycle, Phase};
use crate::os::clock::{Moment, Throttle};
use crate::os::{files, socket};

/// How often a paused loop looks again for a connection that has become idle.
const RETRY: Duration = Duration::from_millis(50);
/// How long TCP handshakes that the kernel has begun get to finish before the listener closes.
const SETTLE: Duration = Duration::from_millis(10);

/// The interval between accepts while memory is short. A full listen queue of Linux's default
/// length then takes four seconds.
const PACE: Duration = Duration::from_millis(1);
/// How long accepts stay paced after a client has been turned away.
const PACED_FOR: Duration = Duration::from_secs(1);

type Deliver = dyn Fn(Admitted, OwnedSemaphorePermit) + Send + Sync;

pub(crate) struct Acceptor {
    /// Kept here, so that the loop can start again after a panic. All bosses share one listener.
    listener: Mutex<Option<Arc<Listener>>>,
    deliver: Box<Deliver>,
    admission: Arc<Admission>,
    service: Arc<NetContext>,
    lifecycle: Lifecycle,
    logged: Throttle,
}

impl Acceptor {
    pub(crate) fn new(
        listener: Arc<Listener>,
        admission: Arc<Admission>,
        lifecycle: Lifecycle,
        deliver: impl Fn(Admitted, OwnedSemaphorePermit) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            listener: Mutex::new(Some(listener)),
            deliver: Box::new(deliver),
            service: Arc::clone(&admission.net),
            admission,
            lifecycle,
            logged: Throttle::default(),
        })
    }

    /// Accepts until the drain. Then it accepts the connections that are still queued, and closes
    /// the listener.
    ///
    /// # Panics
    ///
    /// If the listener cannot be polled. The supervisor then starts the loop again.
    pub(crate) async fn run(self: Arc<Self>) {
        let Some(listener) = self.listener.lock().clone() else {
            return;
        };
        let queue = socket::readability(listener.as_fd())
            .unwrap_or_else(|error| panic!("cannot poll the listener: {error}"));
        let mut draining = pin!(self.lifecycle.reached(Phase::Draining));
        let (mut waiting, mut turn) = (Vec::new(), Instant::now());
        loop {
            let next = async {
                self.pace(&mut turn).await;
                waiting.push(self.accept(&listener, &queue).await);
                self.admit(&mut waiting).await;
            };
            tokio::select! {
                biased;
                () = &mut draining => break,
                () = next => {}
            }
        }

        if let Err(error) = listener.seal() {
            tracing::debug!(%error, "cannot seal the listener");
        }
        sleep(SETTLE).await;
        while let Some(connection) = last_in_queue(&listener) {
            waiting.push(connection);
        }
        drop((queue, listener));
        // Count these connections before the listener is seen to be gone, or the drain could end
        // without them.
        self.service.connections.add_without_permit(waiting.len());
        self.listener.lock().take();
        while !waiting.is_empty() {
            self.admit(&mut waiting).await;
            self.service.connections.remove_without_permit();
        }
    }

    /// Spaces out new connections while clients are being turned away, since those clients
    /// reconnect at once.
    async fn pace(&self, turn: &mut Instant) {
        let has_turned_away = Moment::now() < self.service.turned_away.get() + PACED_FOR;
        if has_turned_away || self.service.room_for_each() < FIRST_RECEIVE_BUFFER {
            self.note_pause("memory is short; raise BOSUN_MEMORY_LIMIT or add pods");
            *turn = (*turn + PACE).max(Instant::now() - RETRY);
            sleep_until(*turn).await;
        }
    }

    async fn accept(
        &self,
        listener: &Listener,
        queue: &AsyncFd<OwnedFd>,
    ) -> (TcpStream, SocketAddr) {
        let (mut paused, mut failures) = (false, 0);
        loop {
            let vacancy = self.service.connections.closed.notified();
            match queue
                .async_io(Interest::READABLE, |_| listener.accept())
                .await
            {
                Ok(connection) => return connection,
                Err(error) if files::exhausted(&error) => {
                    if !std::mem::replace(&mut paused, true) {
                        self.note_pause(&format!("{error}; raise the file limit"));
                    }
                    // The kernel reports this error before it looks at the listen queue, which may
                    // be empty.
                    if listener.has_waiting() {
                        self.service.connections.evict_one();
                    }
                    let _ = timeout(RETRY, vacancy).await;
                }
                Err(error) => {
                    failures += 1;
                    match backoff(failures) {
                        Duration::ZERO => tracing::debug!(%error, "accept failed"),
                        wait => {
                            self.note_pause(&format!("accept keeps failing: {error}"));
                            sleep(wait).await;
                        }
                    }
                }
            }
        }
    }

    /// Admits the last connection in `waiting`. If the future is dropped, the connection stays in
    /// `waiting`.
    async fn admit(self: &Arc<Self>, waiting: &mut Vec<(TcpStream, SocketAddr)>) {
        let Some(ip) = waiting.last().map(|(_, peer)| peer.ip()) else {
            return;
        };
        if self.admission.refuses(ip) {
            waiting.pop();
            return self.service.listener().denied.increment();
        }
        let permit = self.room().await;
        let check_permit = self.admission.permit(ip).await;
        let Some((stream, peer)) = waiting.pop() else {
            return;
        };
        self.service.listener().accepted.increment();
        let Some(check_permit) = check_permit else {
            return (self.deliver)(Admitted::plain(stream, peer), permit);
        };
        let this = Arc::clone(self);
        tokio::spawn(async move {
            if let Some(connection) = this.admission.check(stream, peer, check_permit).await {
                (this.deliver)(connection, permit);
            }
        });
    }

    /// Gets a permit for a waiting client. At the cap, this evicts an idle connection to free a
    /// permit.
    async fn room(&self) -> OwnedSemaphorePermit {
        let connections = &self.service.connections;
        if let Ok(permit) = connections.permits().try_acquire_owned() {
            return permit;
        }
        self.note_pause("the connection cap is reached; raise BOSUN_MAX_CONNECTIONS or add pods");
        let mut permit = pin!(connections.permits().acquire_owned());
        loop {
            connections.evict_one();
            if let Ok(permit) = timeout(RETRY, &mut permit).await {
                return permit.expect("the semaphore is never closed");
            }
        }
    }

    fn note_pause(&self, reason: &str) {
        self.service.stats.accept.pauses.increment();
        if self.logged.allow().is_some() {
            let open = self.service.connections.open();
            tracing::warn!(reason, open, "accepting paused");
        }
    }
}

/// How long to wait after this many failures of `accept` in a row.
///
/// A single failure concerns one connection. Many failures mean that the next call would fail too,
/// as under a security policy that denies `accept`.
fn backoff(failures: u32) -> Duration {
    const WITHOUT_WAITING: u32 = 8;
    failures
        .checked_sub(WITHOUT_WAITING)
        .map_or(Duration::ZERO, |excess| {
            Duration::from_millis(1 << excess.min(10))
        })
}

fn last_in_queue(listener: &Listener) -> Option<(TcpStream, SocketAddr)> {
    loop {
        match listener.accept() {
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            result => return result.ok(),
        }
    }
}

#[cfg(test)]
mod tests;
