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

use super::{Admission, Admitted, Listener, NetContext};
use crate::lifecycle::{Lifecycle, Phase};
use crate::os::clock::Throttle;
use crate::os::{files, socket};

/// How often a paused loop looks again for a connection that has become idle.
const RETRY: Duration = Duration::from_millis(50);
/// How long TCP handshakes that the kernel has begun get to finish before the listener closes.
const SETTLE: Duration = Duration::from_millis(10);

type Deliver = dyn Fn(Admitted, OwnedSemaphorePermit) + Send + Sync;

pub(crate) struct Acceptor {
    /// Kept here, so that a loop that dies can start again. Bosses share one.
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
        self.service.connections.add_without_permit(waiting.len());
        self.listener.lock().take();
        while !waiting.is_empty() {
            self.admit(&mut waiting).await;
            self.service.connections.remove_without_permit();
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
                    // The kernel refuses before it looks at the queue, which may be empty.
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

    /// Admits the last of `waiting`. If cancelled, it leaves the connection there.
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

    /// A permit for a client that is waiting, made by closing an idle connection if need be.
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
            self.service.budget.note_refusal();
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
/// One failure belongs to one connection. Many mean that the next call would fail too, as under a
/// security policy that denies it.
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
mod tests {
    use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
    use tokio::task::JoinHandle;

    use super::*;
    use crate::config::tests::load;
    use crate::net::AdmissionRules;
    use crate::os::clock::Moment;
    use crate::plan::{Host, plan};
    use crate::stats::{Limit, Stats};

    struct Port {
        address: SocketAddr,
        net: Arc<NetContext>,
        lifecycle: Lifecycle,
        delivered: UnboundedReceiver<(SocketAddr, OwnedSemaphorePermit)>,
        accepting: JoinHandle<()>,
    }

    fn open(variable: (&str, &str)) -> Port {
        let settings = load::<()>(&[("BOSUN_LISTEN", "127.0.0.1:0"), variable]).settings;
        let plan = plan(&settings, &Host::detect(&Default::default(), Ok(()))).unwrap();
        let stats = Arc::new(Stats::new(plan.workers.threads(), [], ["http"]));
        let net = NetContext::new(&settings, &plan, &stats);
        let (mut sockets, address) = Listener::bind(&settings.listeners[0], &settings, 1).unwrap();
        let admission = Arc::new(Admission {
            rules: AdmissionRules::new(&settings, Vec::new()),
            tls: None,
            net: Arc::clone(&net),
        });
        let (lifecycle, (deliver, delivered)) = (Lifecycle::default(), unbounded_channel());
        let deliver = move |client: Admitted, permit| deliver.send((client.peer, permit)).unwrap();
        let acceptor = Acceptor::new(
            sockets.remove(0).into(),
            admission,
            lifecycle.clone(),
            deliver,
        );
        Port {
            address,
            net,
            lifecycle,
            delivered,
            accepting: tokio::spawn(acceptor.run()),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn clients_wait_at_the_cap_and_a_drain_loses_none_of_them() {
        let mut port = open(("BOSUN_MAX_CONNECTIONS", "1"));
        let clients = [0; 3].map(|_| TcpStream::connect(port.address).unwrap());
        let (first, permit) = port.delivered.recv().await.unwrap();
        assert!(
            timeout(Duration::from_secs(60), port.delivered.recv())
                .await
                .is_err()
        );

        port.lifecycle.advance(Phase::Draining);
        sleep(2 * SETTLE).await;
        assert_eq!(port.net.connections.open(), 3);
        assert!(TcpStream::connect(port.address).is_err());
        drop(permit);
        let mut served = vec![first];
        for _ in 0..2 {
            served.push(port.delivered.recv().await.unwrap().0);
        }
        port.accepting.await.unwrap();
        assert!(
            clients
                .iter()
                .all(|client| served.contains(&client.local_addr().unwrap()))
        );
        assert_eq!(port.net.connections.open(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_load_balancer_is_closed_at_the_header_timeout() {
        let port = open(("BOSUN_PROXY_PROTOCOL", "127.0.0.1"));
        let (_silent, start) = (TcpStream::connect(port.address).unwrap(), Moment::now());
        while port.net.listener().closed(Limit::HeaderTimeout).get() == 0 {
            sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(Moment::now().since(start).as_secs(), 10);
        assert!(port.delivered.is_empty());
    }

    #[test]
    fn failures_back_off_to_a_second() {
        let waits = [1, 7, 8, 12, 18, u32::MAX].map(|failures| backoff(failures).as_millis());
        assert_eq!(waits, [0, 0, 1, 16, 1024, 1024]);
    }
}
