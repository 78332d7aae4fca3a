//! The accept loop. It runs on a boss, or on a reactor in the models that have none.
//!
//! When there is no room it stops accepting, and the excess waits in the kernel's queue.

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
use tokio::time::{sleep, timeout};

use super::{Admission, Admitted, Listener, Roster};
use crate::lifecycle::{Lifecycle, Phase};
use crate::os::clock::Moment;
use crate::os::{files, socket};
use crate::stats::Stats;

/// How often a paused loop looks again for a connection that has become idle.
const RETRY: Duration = Duration::from_millis(50);
/// How long handshakes that the kernel has begun get to finish before the listener closes.
const SETTLE: Duration = Duration::from_millis(10);
const LOG_EVERY: Duration = Duration::from_secs(10);

type Deliver = dyn Fn(Admitted, OwnedSemaphorePermit) + Send + Sync;

pub(crate) struct Acceptor {
    /// Kept here, so that a loop that dies can start again. Bosses share one.
    listener: Mutex<Option<Arc<Listener>>>,
    deliver: Box<Deliver>,
    admission: Arc<Admission>,
    roster: Arc<Roster>,
    lifecycle: Lifecycle,
    stats: Arc<Stats>,
    last_logged: Mutex<Option<Moment>>,
}

impl Acceptor {
    pub(crate) fn new(
        listener: Arc<Listener>,
        admission: Arc<Admission>,
        roster: Arc<Roster>,
        lifecycle: Lifecycle,
        stats: Arc<Stats>,
        deliver: impl Fn(Admitted, OwnedSemaphorePermit) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            listener: Mutex::new(Some(listener)),
            deliver: Box::new(deliver),
            admission,
            roster,
            lifecycle,
            stats,
            last_logged: Mutex::default(),
        })
    }

    /// Accepts until the drain, and then takes in what is queued and closes the listener.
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
        let mut waiting = Vec::new();
        loop {
            let next = async {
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
        // Counted before the listener is seen to be gone, or the drain could end without them.
        self.roster.set_aside(waiting.len());
        self.listener.lock().take();
        while !waiting.is_empty() {
            self.admit(&mut waiting).await;
            self.roster.take_up();
        }
    }

    async fn accept(
        &self,
        listener: &Listener,
        queue: &AsyncFd<OwnedFd>,
    ) -> (TcpStream, SocketAddr) {
        let mut paused = false;
        loop {
            let vacancy = self.roster.vacancy.notified();
            match queue
                .async_io(Interest::READABLE, |_| listener.accept())
                .await
            {
                Ok(connection) => return connection,
                Err(error) if files::exhausted(&error) => {
                    if !std::mem::replace(&mut paused, true) {
                        self.note_pause(&format!("{error}; raise the file limit"));
                    }
                    // The kernel refuses before it looks at the queue, which may be empty.
                    if listener.has_waiting() {
                        self.roster.evict_one();
                    }
                    let _ = timeout(RETRY, vacancy).await;
                }
                // The error belongs to one connection, which the peer has given up.
                Err(error) => {
                    tracing::debug!(%error, "accept failed");
                    tokio::task::yield_now().await;
                }
            }
        }
    }

    /// Admits the last of `waiting`. If cancelled, it leaves the connection there.
    async fn admit(self: &Arc<Self>, waiting: &mut Vec<(TcpStream, SocketAddr)>) {
        let admission = &self.admission;
        if waiting
            .pop_if(|(_, peer)| !admission.lists_permit(peer.ip()))
            .is_some()
        {
            return self.stats.accept.denied.increment();
        }
        let permit = self.room().await;
        let turn = match admission.takes_time() {
            true => Some(admission.turn().await),
            false => None,
        };
        let Some((stream, peer)) = waiting.pop() else {
            return;
        };
        self.stats.accept.accepted.increment();
        let connection = Admitted::plain(stream, peer);
        let Some(turn) = turn else {
            return (self.deliver)(connection, permit);
        };
        let this = Arc::clone(self);
        tokio::spawn(async move {
            // A client that has not finished its handshake by then must not hold up the exit.
            let given_up = async {
                this.roster.leaving.cancelled().await;
                sleep(Roster::QUIET).await;
            };
            tokio::select! {
                vetted = this.admission.vet(connection) => {
                    drop(turn);
                    if let Some(connection) = vetted {
                        (this.deliver)(connection, permit);
                    }
                }
                () = given_up => {}
            }
        });
    }

    /// A permit for a client that is waiting, made by closing an idle connection if need be.
    async fn room(&self) -> OwnedSemaphorePermit {
        if let Ok(permit) = self.roster.permits().try_acquire_owned() {
            return permit;
        }
        self.note_pause("the connection cap is reached; raise BOSUN_MAX_CONNECTIONS or add pods");
        let mut permit = pin!(self.roster.permits().acquire_owned());
        loop {
            self.roster.evict_one();
            if let Ok(permit) = timeout(RETRY, &mut permit).await {
                return permit.expect("the semaphore is never closed");
            }
        }
    }

    fn note_pause(&self, reason: &str) {
        self.stats.accept.pauses.increment();
        let (mut last, now) = (self.last_logged.lock(), Moment::now());
        if last.is_none_or(|last| now.since(last) >= LOG_EVERY) {
            *last = Some(now);
            tracing::warn!(reason, open = self.roster.open(), "accepting paused");
        }
    }
}

fn last_in_queue(listener: &Listener) -> Option<(TcpStream, SocketAddr)> {
    loop {
        match listener.accept() {
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            result => return result.ok(),
        }
    }
}
