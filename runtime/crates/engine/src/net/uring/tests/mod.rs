//! The proactor on real loopback sockets, with tokio's own streams as the peers.

mod kernel;

use std::future::poll_fn;
use std::io::{ErrorKind, IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Builder;
use tokio::task::yield_now;

use super::connection::LIMIT;
use super::proactor::MOST_LINGERING;
use super::{Ring, UringStream, buffers, probe};

type Peer = tokio::net::TcpStream;

/// Longer than any test may take.
const FOR_EVER: Duration = Duration::from_secs(3600);

/// Runs `test` on a reactor set up as the engine does it, and then stops the reactor.
fn on_reactor<T>(linger: Duration, test: impl AsyncFnOnce(&Ring) -> T) -> T {
    let ring = Ring::with_linger(linger).unwrap();
    let (parking, driven) = (ring.clone(), ring.clone());
    let runtime = Builder::new_current_thread()
        .enable_all()
        .on_thread_park(move || parking.before_park())
        .build()
        .unwrap();
    runtime.spawn(async move { driven.drive().await });
    runtime.block_on(in_time(test(&ring)))
}

async fn in_time<T>(test: impl Future<Output = T>) -> T {
    tokio::select! {
        biased; // A test that only the timer's wake-up would finish has lost a wake-up.
        () = tokio::time::sleep(Duration::from_secs(120)) => panic!("the test hung"),
        result = test => result,
    }
}

/// A connected pair with buffers of fixed sizes. Ours holds far more than the peer can take unread.
fn sockets() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let theirs = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    theirs.set_recv_buffer_size(1 << 14).unwrap();
    theirs.connect(&address.into()).unwrap();
    let ours = Socket::from(listener.accept().unwrap().0);
    ours.set_recv_buffer_size(1 << 17).unwrap();
    for socket in [&ours, &theirs] {
        socket.set_tcp_nodelay(true).unwrap();
        socket.set_send_buffer_size(1 << 17).unwrap();
    }
    (ours.into(), theirs.into())
}

fn connect(ring: &Ring) -> (UringStream, Peer) {
    let (ours, theirs) = sockets();
    theirs.set_nonblocking(true).unwrap();
    (ring.adopt(ours).unwrap(), Peer::from_std(theirs).unwrap())
}

fn reset(peer: impl AsFd) {
    let linger = Some(Duration::ZERO);
    SockRef::from(&peer).set_linger(linger).unwrap();
}

/// Bytes in which a lost, repeated or misplaced stretch shows.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

async fn read_all(mut from: impl AsyncRead + Unpin) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.read_to_end(&mut bytes).await.map(|_| bytes)
}

/// Leaves a receive in flight, by starting a read and giving up on it.
fn arm(ring: &Ring, stream: &mut UringStream) {
    assert!(stream.read_u8().now_or_never().is_none());
    ring.before_park();
}

/// Writes to a peer that is not reading until a send is stuck, and returns what was accepted.
async fn fill(ring: &Ring, stream: &mut UringStream) -> Vec<u8> {
    let mut accepted = Vec::new();
    while stream.flush().now_or_never().is_some() {
        let bytes = noise(accepted.len() as u64, LIMIT);
        stream.write_all(&bytes).await.unwrap();
        accepted.extend(bytes);
        assert!(accepted.len() < 1 << 20, "writes meet no back-pressure");
        ring.before_park();
    }
    // Now no late acknowledgement makes room: only a peer that reads does.
    SockRef::from(&*stream).set_send_buffer_size(1).unwrap();
    accepted
}

async fn until_open(ring: &Ring, connections: usize) {
    while ring.with(|proactor| proactor.connections.len()) != connections {
        yield_now().await;
    }
}

fn bytes_held(ring: &Ring) -> usize {
    ring.with(|proactor| {
        let connections = proactor.connections.iter();
        connections.map(|(_, each)| each.bytes_held()).sum()
    })
}

/// Echoes in pieces of every size, so that both directions keep changing between copied and direct.
async fn echo(mut stream: UringStream, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut buf = vec![0; 1 << 17];
    loop {
        let room = 1 << random.usize(..=17);
        let count = stream.read(&mut buf[..room]).await.unwrap();
        if count == 0 {
            return stream.shutdown().await.unwrap();
        }
        let (head, tail) = buf[..count].split_at(random.usize(..count));
        let slices = [IoSlice::new(head), IoSlice::new(tail)];
        let written = stream.write_vectored(&slices).await.unwrap();
        stream.write_all(&buf[written..count]).await.unwrap();
    }
}

async fn check_echo(mut peer: Peer, seed: u64, len: usize) {
    let bytes = noise(seed, len);
    let (from, mut to) = peer.split();
    let send = async {
        to.write_all(&bytes).await.unwrap();
        to.shutdown().await.unwrap();
    };
    let ((), echoed) = tokio::join!(send, read_all(from));
    assert!(echoed.unwrap() == bytes, "seed {seed}, {len} bytes");
}

#[test]
fn echoes_every_size_on_many_connections_at_once() {
    probe().unwrap();
    on_reactor(FOR_EVER, async |ring| {
        join_all((0..88).map(|seed| {
            let (stream, peer) = connect(ring);
            tokio::spawn(echo(stream, seed));
            check_echo(peer, seed, (1 << (seed % 22)) + seed as usize / 22 - 1)
        }))
        .await;
        until_open(ring, 0).await;
    });
}

#[test]
fn a_small_exchange_takes_one_poll_and_leaves_no_memory_behind() {
    on_reactor(FOR_EVER, async |ring| {
        let (mut stream, mut peer) = connect(ring);
        let polls = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&polls);
        tokio::spawn(async move {
            let mut serve = pin!(async {
                while let Ok(byte) = stream.read_u8().await {
                    stream.write_u8(byte).await.unwrap();
                    stream.flush().await.unwrap();
                }
            });
            poll_fn(|cx| {
                counted.fetch_add(1, Ordering::Relaxed);
                serve.as_mut().poll(cx)
            })
            .await;
        });
        for byte in 0..100 {
            peer.write_u8(byte).await.unwrap();
            assert_eq!(peer.read_u8().await.unwrap(), byte);
        }
        assert_eq!(polls.load(Ordering::Relaxed), 1 + 100);
        assert_eq!(bytes_held(ring), 0);
    });
}

#[test]
fn a_reactor_that_never_parks_still_submits() {
    on_reactor(FOR_EVER, async |ring| {
        tokio::spawn(poll_fn(|cx| {
            cx.waker().wake_by_ref();
            Poll::<()>::Pending
        }));
        let (stream, peer) = connect(ring);
        tokio::spawn(echo(stream, 1));
        check_echo(peer, 1, 100_000).await;
    });
}

#[test]
fn tasks_woken_by_another_thread_share_a_submission() {
    on_reactor(FOR_EVER, async |ring| {
        let runtime = tokio::runtime::Handle::current();
        let (streams, peers): (Vec<_>, Vec<_>) = (0..8).map(|_| connect(ring)).unzip();
        yield_now().await;
        let write = |mut stream: UringStream| {
            let ring = ring.clone();
            runtime.spawn(async move {
                stream.write_u8(1).await.unwrap();
                let waiting = ring.with(|proactor| {
                    let connections = proactor.connections.iter();
                    connections.filter(|(_, each)| each.has_unsent()).count()
                });
                (waiting, stream)
            })
        };
        let spawn_all = || streams.into_iter().map(write).collect::<Vec<_>>();
        let tasks = std::thread::scope(|scope| scope.spawn(spawn_all).join().unwrap());
        let (waiting, _stream) = join_all(tasks).await.pop().unwrap().unwrap();
        assert_eq!(waiting, peers.len());
    });
}

#[test]
fn a_new_driver_carries_on_where_the_last_was_dropped() {
    let ring = Ring::new().unwrap();
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(in_time(async {
        let (mut stream, mut peer) = connect(&ring);
        for byte in 0..3 {
            peer.write_u8(byte).await.unwrap();
            tokio::select! {
                never = ring.drive() => match never {},
                read = stream.read_u8() => assert_eq!(read.unwrap(), byte),
            }
        }
    }));
}

#[test]
fn a_cancelled_read_loses_nothing() {
    on_reactor(FOR_EVER, async |ring| {
        let (mut stream, mut peer) = connect(ring);
        arm(ring, &mut stream);
        peer.write_all(b"late").await.unwrap();
        drop(peer);
        assert_eq!(read_all(stream).await.unwrap(), b"late");
    });
}

#[test]
fn a_descriptor_stays_taken_until_the_kernel_lets_go() {
    on_reactor(FOR_EVER, async |ring| {
        let (mut stream, peer) = connect(ring);
        let link = format!("/proc/self/fd/{}", stream.as_fd().as_raw_fd());
        let socket = std::fs::read_link(&link).unwrap();
        arm(ring, &mut stream);
        drop(stream);
        assert_eq!(std::fs::read_link(&link).unwrap(), socket);
        assert_eq!(read_all(peer).await.unwrap(), b"");
        assert_ne!(std::fs::read_link(&link).ok(), Some(socket));
    });
}

#[test]
fn bytes_for_a_dropped_stream_never_reach_its_successor() {
    on_reactor(FOR_EVER, async |ring| {
        for round in 0..300 {
            let (mut dropped, mut its_peer) = connect(ring);
            arm(ring, &mut dropped);
            its_peer.write_all(b"stale").await.unwrap();
            drop(dropped);
            let (stream, peer) = connect(ring);
            tokio::spawn(echo(stream, round));
            check_echo(peer, round, 10).await;
        }
        until_open(ring, 0).await;
    });
}

#[test]
fn running_out_of_buffers_loses_nothing() {
    on_reactor(FOR_EVER, async |ring| {
        // No connection reaches its own limit, but together they need twice the buffers there are.
        let len = 4 * buffers::SIZE;
        let mut pairs: Vec<_> = (0..buffers::COUNT / 2).map(|_| sockets()).collect();
        let mut streams = Vec::new();
        for (ours, _) in &pairs {
            let mut stream = ring.adopt(ours.try_clone().unwrap()).unwrap();
            arm(ring, &mut stream);
            streams.push(stream);
        }
        for (seed, (_, theirs)) in (0..).zip(&mut pairs) {
            theirs.write_all(&noise(seed, len)).unwrap();
        }
        ring.before_park();
        assert!(bytes_held(ring) < streams.len() * len, "none ran out");
        for (seed, mut stream) in (0..).zip(streams) {
            let mut bytes = vec![0; len];
            stream.read_exact(&mut bytes).await.unwrap();
            assert!(bytes == noise(seed, len), "connection {seed}");
        }
    });
}

#[test]
fn consumers_that_stop_reading_push_back_and_starve_nobody() {
    on_reactor(FOR_EVER, async |ring| {
        let shared = usize::from(buffers::COUNT) * buffers::SIZE;
        let flood = noise(7, 8 * shared);
        let mut stalled = Vec::new();
        for _ in 0..40 {
            let (mut stream, peer) = connect(ring);
            arm(ring, &mut stream);
            let (mut sent, mut refusals) = (0, 0);
            while refusals < 10 {
                match SockRef::from(&peer).send(&flood[sent..]) {
                    Ok(count) => sent += count,
                    Err(_) => refusals += 1,
                }
                assert!(sent < 4 * shared, "the peer meets no back-pressure");
                yield_now().await;
            }
            stalled.push((stream, peer, sent));
        }
        assert!(bytes_held(ring) > shared);

        let (stream, peer) = connect(ring);
        tokio::spawn(echo(stream, 8));
        check_echo(peer, 8, 100_000).await;

        for (stream, peer, sent) in stalled {
            drop(peer);
            assert!(read_all(stream).await.unwrap() == flood[..sent]);
        }
    });
}

#[test]
fn a_slow_reader_holds_up_writes_and_shutdown_and_then_gets_everything() {
    on_reactor(FOR_EVER, async |ring| {
        let (mut stream, peer) = connect(ring);
        let accepted = fill(ring, &mut stream).await;
        assert!(stream.write(b"more").now_or_never().is_none());
        assert!(stream.shutdown().now_or_never().is_none());
        let (shut, received) = tokio::join!(stream.shutdown(), read_all(peer));
        shut.unwrap();
        assert!(received.unwrap() == accepted);
    });
}

#[test]
fn a_dropped_stream_still_delivers_to_a_slow_reader() {
    on_reactor(FOR_EVER, async |ring| {
        let (mut stream, peer) = connect(ring);
        let accepted = fill(ring, &mut stream).await;
        drop(stream);
        ring.before_park();
        assert!(read_all(peer).await.unwrap() == accepted);
        until_open(ring, 0).await;
    });
}

#[test]
fn dropped_streams_wait_for_their_peers_within_bounds_of_time_and_number() {
    for (linger, dropped, left) in [
        (Duration::from_millis(20), 1, 0),
        (FOR_EVER, MOST_LINGERING + 1, MOST_LINGERING),
    ] {
        on_reactor(linger, async |ring| {
            let mut peers = Vec::new();
            for _ in 0..dropped {
                let (mut stream, peer) = connect(ring);
                fill(ring, &mut stream).await;
                peers.push(peer);
            }
            let oldest = peers.remove(0);
            oldest.ready(tokio::io::Interest::ERROR).await.unwrap();
            let error = read_all(oldest).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
            until_open(ring, left).await;
        });
    }
}

#[test]
fn the_last_bytes_survive_a_reactor_that_stops_at_once() {
    for shut_down in [false, true] {
        let (ours, mut theirs) = sockets();
        on_reactor(FOR_EVER, async |ring| {
            let mut stream = ring.adopt(ours).unwrap();
            arm(ring, &mut stream);
            stream.write_all(b"goodbye").await.unwrap();
            if shut_down {
                stream.shutdown().await.unwrap();
            }
        });
        let mut received = String::new();
        theirs.set_read_timeout(Some(FOR_EVER / 30)).unwrap();
        theirs.read_to_string(&mut received).unwrap();
        assert_eq!(received, "goodbye");
    }
}

#[test]
fn a_reset_reaches_a_waiting_reader_even_right_behind_data() {
    on_reactor(FOR_EVER, async |ring| {
        for (armed, data) in [(true, ""), (true, "last"), (false, ""), (false, "last")] {
            let (ours, mut theirs) = sockets();
            let mut stream = ring.adopt(ours).unwrap();
            if armed {
                arm(ring, &mut stream);
            }
            theirs.write_all(data.as_bytes()).unwrap();
            reset(theirs);
            let error = read_all(stream).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "{armed} {data}");
        }
    });
}

#[test]
fn a_reset_fails_a_waiting_writer() {
    on_reactor(FOR_EVER, async |ring| {
        let (mut stream, peer) = connect(ring);
        fill(ring, &mut stream).await;
        reset(peer);
        let error = loop {
            if let Err(error) = stream.write_all(&[0; LIMIT]).await {
                break error;
            }
        };
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_write_that_fails_after_it_was_accepted_fails_every_later_call() {
    on_reactor(FOR_EVER, async |ring| {
        let (ours, theirs) = sockets();
        ours.set_nonblocking(true).unwrap();
        let watcher = Peer::from_std(ours.try_clone().unwrap()).unwrap();
        let mut stream = ring.adopt(ours).unwrap();
        reset(theirs);
        watcher.readable().await.unwrap();

        stream.write_all(b"lost").await.unwrap();
        ring.before_park();
        for error in [
            stream.flush().await.unwrap_err(),
            stream.write(b"more").await.unwrap_err(),
            stream.shutdown().await.unwrap_err(),
            stream.read_u8().await.unwrap_err(),
        ] {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
    });
}

#[test]
fn a_stream_works_on_threads_that_come_and_go() {
    fn elsewhere<T: Send + 'static>(
        work: impl Future<Output = T> + Send + 'static,
    ) -> tokio::sync::oneshot::Receiver<T> {
        let (done, result) = tokio::sync::oneshot::channel();
        let runtime = Builder::new_current_thread().build().unwrap();
        std::thread::spawn(move || done.send(runtime.block_on(work)).is_ok());
        result
    }
    on_reactor(FOR_EVER, async |ring| {
        join_all((0..4).map(async |seed| {
            let (mut stream, mut peer) = connect(ring);
            let first = elsewhere(async move {
                stream.write_u8(b'!').await.unwrap();
                assert_eq!(stream.read_u8().await.unwrap(), b'?');
                stream
            });
            assert_eq!(peer.read_u8().await.unwrap(), b'!');
            peer.write_u8(b'?').await.unwrap();
            let second = elsewhere(echo(first.await.unwrap(), seed));
            check_echo(peer, seed, 1 << 21).await;
            second.await.unwrap();
        }))
        .await;
        until_open(ring, 0).await;
    });
}

#[test]
fn a_kernel_without_memory_is_asked_again_later_and_not_in_a_loop() {
    on_reactor(FOR_EVER, async |ring| {
        let (mut stream, mut peer) = connect(ring);
        ring.with(|proactor| proactor.shared.kernel.refusals = 20);
        stream.write_u8(7).await.unwrap();
        ring.before_park();
        assert_eq!(ring.with(|proactor| proactor.shared.kernel.refusals), 19);
        // Only the retry's timer wakes the reactor now.
        assert_eq!(peer.read_u8().await.unwrap(), 7);
    });
}
