//! Writes log lines from a thread of its own, `log`.
//!
//! Invariant: handing over a line never waits. When the output is stuck, a bounded number of
//! bytes queue up, and lines beyond that are dropped whole and counted.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bosun_context::export::{Amount, Queue};
use bosun_engine::os::clock::Moment;
use crossbeam_utils::sync::{Parker, Unparker};

const CAPACITY: Amount = Amount::of_bytes(4 << 20);
/// Lines are joined into writes of up to this size, Linux's `PIPE_BUF`. A pipe takes such a write
/// whole or not at all, so neither the exit nor another writer can cut a line that fits.
const WRITE_BYTES: usize = 4096;
/// After a write, lines gather for this long or up to [`BATCH`], so that a busy log does not wake the
/// thread for each. A quiet log's line is written at once.
const LINGER: Duration = Duration::from_millis(10);
const BATCH: Amount = Amount::of_bytes(256 << 10);

pub(super) struct Writer {
    queue: Arc<Queue>,
    commands: mpsc::Sender<Command>,
    thread: Unparker,
    is_dropping: Arc<AtomicBool>,
}

type SlowLine = Box<dyn FnOnce(&mut Vec<u8>) + Send>;

enum Command {
    Slow(SlowLine),
    Flush(mpsc::Sender<()>),
    Stop,
}

impl Writer {
    /// `notice` appends the line that says how many were dropped, once the output moves again.
    pub(super) fn start(
        output: impl Write + Send + 'static,
        notice: impl Fn(u64, &mut Vec<u8>) + Send + 'static,
    ) -> io::Result<Self> {
        let (parker, (commands, received)) = (Parker::new(), mpsc::channel());
        let [thread, waker] = [(); 2].map(|()| parker.unparker().clone());
        let queue = Arc::new(Queue::new(CAPACITY, BATCH, move || waker.unpark()));
        let is_dropping = Arc::<AtomicBool>::default();
        let mut pump = Pump {
            is_dropping: Arc::clone(&is_dropping),
            is_mid_line: false,
            queue: Arc::clone(&queue),
            output,
            notice,
            buffer: Vec::new(),
            lines: 0,
            reported: 0,
        };
        bosun_engine::os::thread::spawn("log", move || pump.run(&parker, &received))?;
        Ok(Self {
            queue,
            commands,
            thread,
            is_dropping,
        })
    }

    pub(super) fn write(&self, line: impl FnOnce(&mut Vec<u8>)) {
        self.queue.push_with(line);
    }

    /// Queues a line that is too slow to make on the caller's thread. The caller limits how many.
    pub(super) fn write_slow(&self, line: impl FnOnce(&mut Vec<u8>) + Send + 'static) {
        self.send(Command::Slow(Box::new(line)));
    }

    /// Waits until the lines so far are written, or for `limit`. Says whether they were.
    pub(super) fn flush(&self, limit: Duration) -> bool {
        let (done, wait) = mpsc::channel();
        self.send(Command::Flush(done));
        wait.recv_timeout(limit) != Err(mpsc::RecvTimeoutError::Timeout)
    }

    /// Drops the lines so far, and waits up to `limit` for the notice that counts them.
    pub(super) fn drop_queued(&self, limit: Duration) {
        self.is_dropping.store(true, Relaxed);
        self.flush(limit);
        self.is_dropping.store(false, Relaxed);
    }

    fn send(&self, command: Command) {
        let _ = self.commands.send(command);
        self.thread.unpark();
    }

    pub(super) fn dropped(&self) -> u64 {
        self.queue.dropped.get()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.send(Command::Stop);
    }
}

struct Pump<W, N> {
    queue: Arc<Queue>,
    is_dropping: Arc<AtomicBool>,
    output: W,
    /// The output failed inside a line, as a full disk does.
    is_mid_line: bool,
    notice: N,
    buffer: Vec<u8>,
    /// How many are in the buffer.
    lines: u64,
    /// The dropped lines that a notice has told of.
    reported: u64,
}

impl<W: Write, N: Fn(u64, &mut Vec<u8>)> Pump<W, N> {
    fn run(&mut self, parker: &Parker, commands: &mpsc::Receiver<Command>) {
        let mut next_write = Moment::ZERO;
        loop {
            let (command, wait) = (commands.try_recv().ok(), next_write.since(Moment::now()));
            if command.is_none() && self.queue.is_empty() {
                parker.park();
                continue;
            }
            if command.is_none() && !wait.is_zero() && !self.queue.has_batch() {
                parker.park_timeout(wait);
                continue;
            }
            self.write_queued();
            next_write = Moment::now() + LINGER;
            match command {
                Some(Command::Slow(line)) => {
                    line(&mut self.buffer);
                    self.lines += 1;
                    self.write_buffer();
                }
                Some(Command::Flush(done)) => drop(done),
                Some(Command::Stop) => return,
                None => {}
            }
        }
    }

    fn write_queued(&mut self) {
        let taken = self.queue.take();
        for line in taken.records() {
            if self.buffer.len() + line.len() > WRITE_BYTES {
                self.write_buffer();
            }
            if self.is_dropping.load(Relaxed) {
                self.queue.dropped.increment();
                continue;
            }
            self.buffer.extend_from_slice(line);
            self.lines += 1;
        }
        self.write_buffer();
        self.queue.release(taken.amount());
        let dropped = self.queue.dropped.get();
        if dropped > self.reported {
            (self.notice)(dropped - self.reported, &mut self.buffer);
            if self.write_buffer() {
                self.reported = dropped;
            }
        }
    }

    /// Says whether the output took it.
    fn write_buffer(&mut self) -> bool {
        let written = self.try_write_buffer();
        if written.is_err() {
            self.queue.dropped.add(self.lines);
        }
        self.lines = 0;
        self.buffer.clear();
        self.buffer.shrink_to(2 * WRITE_BYTES);
        written.is_ok()
    }

    fn try_write_buffer(&mut self) -> io::Result<()> {
        if self.is_mid_line {
            self.output.write_all(b"\n")?;
            self.is_mid_line = false;
        }
        let mut rest = &self.buffer[..];
        while !rest.is_empty() {
            let written = rest.split_off(..self.output.write(rest)?);
            let last = written.and_then(<[u8]>::last);
            self.is_mid_line = *last.ok_or(io::ErrorKind::WriteZero)? != b'\n';
        }
        self.output.flush()
    }
}

#[cfg(test)]
mod tests;
