//! A thread cannot tell that its stack is taken.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{mem, ptr};

use super::*;

fn read_with_timeout(time: Duration) -> io::Error {
    let (mut socket, _peer) = UnixStream::pair().unwrap();
    socket.set_read_timeout(Some(time)).unwrap();
    socket.read(&mut [0]).unwrap_err()
}

/// Waits briefly in each kind of call that signal(7) says is never restarted.
fn interrupted_calls() -> usize {
    let read = read_with_timeout(Duration::from_millis(1)).kind() == io::ErrorKind::Interrupted;
    let failed =
        |status| status < 0 && io::Error::last_os_error().raw_os_error() == Some(libc::EINTR);
    // SAFETY: each pointer is valid for its call, or null where that is allowed.
    let others = unsafe {
        let (mut time, mut semaphore) = (mem::zeroed::<libc::timespec>(), mem::zeroed());
        time.tv_nsec = 100_000;
        let slept = failed(libc::nanosleep(&time, ptr::null_mut()));
        let epoll = libc::epoll_create1(0);
        let waited = failed(libc::epoll_wait(epoll, &mut mem::zeroed(), 1, 1));
        libc::close(epoll);
        libc::sem_init(&mut semaphore, 0, 0);
        libc::clock_gettime(libc::CLOCK_REALTIME, &mut time);
        time.tv_nsec = (time.tv_nsec + 100_000).min(999_999_999);
        let timed = failed(libc::sem_timedwait(&mut semaphore, &time));
        [
            slept,
            waited,
            timed,
            failed(libc::poll(ptr::null_mut(), 0, 1)),
        ]
    };
    usize::from(read) + others.into_iter().filter(|is| *is).count()
}

/// Shows why Bosun never signals one thread from another.
#[test]
fn a_plain_signal_does_interrupt_a_read() {
    signal::install().unwrap();
    let (tid, _stop, reader) = spawn(|_| read_with_timeout(Duration::from_secs(120)));
    until(|| {
        // SAFETY: `tgkill` takes no pointers, and this process handles the signal.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), tid, libc::SIGURG) };
        reader.is_finished().then_some(()).ok_or("it reads".into())
    });
    assert_eq!(reader.join().unwrap().kind(), io::ErrorKind::Interrupted);
}

#[test]
fn no_call_is_interrupted_and_errno_stays() {
    let rounds = Arc::new(AtomicUsize::new(0));
    let done = Arc::clone(&rounds);
    let (tid, stop, worker) = spawn(move |stopped| {
        let mut interrupted = 0;
        while goes_on(stopped) {
            interrupted += interrupted_calls();
            std::fs::metadata("").unwrap_err();
            let end = Instant::now() + Duration::from_micros(fastrand::u64(..4000));
            while Instant::now() < end {
                let errno = io::Error::last_os_error().raw_os_error();
                assert_eq!(errno, Some(libc::ENOENT));
            }
            done.fetch_add(1, Relaxed);
        }
        interrupted
    });
    let (sampler, mut samples, mut captures) = (sampler(), 0, 0);
    until(|| {
        captures += usize::from(capture(tid).is_ok());
        samples += sampler.drain().filter(|sample| sample.tid == tid).count();
        let counts = [rounds.load(Relaxed), captures, samples];
        let is_enough = worker.is_finished() || counts.iter().all(|count| *count >= 50);
        is_enough.then_some(()).ok_or(format!("only {counts:?}"))
    });
    drop(stop);
    assert_eq!(worker.join().unwrap(), 0);
}
