#![allow(unsafe_code)]

mod memory;
mod optimized;
mod parts;
mod unnoticed;

use std::hint::black_box;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread;
use std::time::Instant;

use bosun_engine::os::label::{Label, Labelled};
use bosun_engine::os::stack::{Frame, StackSource};

use super::*;
use crate::stack::{Names, Stacks};

/// Runs `work` on a thread, and returns the thread's id. `work` should end when the sender is dropped.
fn spawn<T: Send + 'static>(
    work: impl FnOnce(&Receiver<()>) -> T + Send + 'static,
) -> (Tid, Sender<()>, thread::JoinHandle<T>) {
    let (stop, stopped) = mpsc::channel();
    let (tell, told) = mpsc::channel();
    let thread = thread::spawn(move || {
        tell.send(rustix::thread::gettid().as_raw_pid()).unwrap();
        work(&stopped)
    });
    (told.recv().unwrap(), stop, thread)
}

fn goes_on(stopped: &Receiver<()>) -> bool {
    stopped.try_recv() == Err(TryRecvError::Empty)
}

/// Repeats `attempt` until it succeeds. After a timeout, the test fails with the last error.
fn until<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(found) => assert!(Instant::now() < deadline, "{found}"),
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// Waits until no other test has the sampler.
fn sampler() -> StackSampler {
    until(|| StackSampler::start(Duration::from_millis(1)).map_err(|error| error.to_string()))
}

/// Tries `take` until it gives a stack that passes through `function`. The frames are innermost first.
fn stack_through(function: &str, mut take: impl FnMut() -> Option<Stack>) -> Vec<Frame> {
    let stacks = Stacks::new(usize::MAX);
    until(|| {
        let frames = stacks.name(&take().ok_or("no stack")?);
        match frames.iter().any(|one| one.function.ends_with(function)) {
            true => Ok(frames),
            false => Err(format!("no {function} in {frames:#?}")),
        }
    })
}

#[test]
fn a_blocked_thread_shows_its_callers_with_their_lines() {
    const LINE: u32 = line!() + 2;
    fn blocked(stopped: &Receiver<()>) {
        black_box(stopped.recv()).unwrap_err();
    }
    let (tid, _stop, _) = spawn(blocked);
    let frames = stack_through("::blocked", || asleep::unwind(tid).unwrap());
    let place = format!("::blocked (bosun/crates/diagnostics/src/stack/linux/tests.rs:{LINE})");
    let has = |text: &str| frames.iter().any(|one| one.to_string().contains(text));
    assert!(has(&place) && has("thread_start"), "{frames:#?}");
}

#[test]
fn a_thread_inside_the_allocator_is_sampled_with_its_label_and_captured_at_once() {
    struct Busy;
    impl Label for Busy {
        fn read(&self, take: &mut dyn FnMut(&str)) {
            take(const { str::from_utf8(&[b'x'; 500]) }.unwrap());
        }
    }
    fn allocating(stopped: &Receiver<()>) {
        while goes_on(stopped) {
            black_box(vec![1_u8; 4096]);
        }
    }
    let (tid, _stop, _) = spawn(|stopped| {
        let _label = Labelled::new(Busy.into());
        allocating(stopped);
    });
    let sampler = sampler();
    let second = StackSampler::start(Duration::from_millis(1)).map(drop);
    assert_eq!(second.unwrap_err().kind(), io::ErrorKind::ResourceBusy);
    let frames = stack_through("allocating", || capture(tid).ok());
    let is_ours = |frame: &Frame| frame.function.contains("on_signal");
    assert!(!frames.iter().any(is_ours), "{frames:#?}");
    stack_through("allocating", || {
        let ours = sampler.drain().find(|sample| sample.tid == tid)?;
        (ours.label == Some("x".repeat(160))).then_some(ours.stack)
    });
}

#[test]
fn a_thread_that_does_not_exist_is_an_error() {
    assert_eq!(
        capture(i32::MAX).unwrap_err().kind(),
        io::ErrorKind::NotFound
    );
}
