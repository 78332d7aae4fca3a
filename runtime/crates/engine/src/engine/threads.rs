//! Starting threads, keeping their loops alive, and stopping them together.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{future, io, mem, thread};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::heartbeat::Heartbeats;
use super::supervisor::{self, Death};
use super::watched::{EventLoop, IfStuck, PollMeter, Progress, WatchedThread};
use crate::lifecycle::Lifecycle;
use crate::os::thread::ThreadGroup;
use crate::stats::Stats;

/// How many `spawn_blocking` threads a runtime may have for each worker thread. tokio's default is
/// 512 in all.
pub(super) const BLOCKING_THREADS: usize = 16;

/// A builder for a single-threaded runtime.
pub fn single_threaded() -> Builder {
    let (mut builder, group) = (Builder::new_current_thread(), ThreadGroup::current());
    builder
        .enable_all()
        .on_thread_start(move || group.join())
        .thread_name("blocking")
        .max_blocking_threads(BLOCKING_THREADS);
    builder
}

#[derive(Clone)]
pub struct Threads {
    /// Bounded by the number of threads, since a thread whose loop died waits for the supervisor's
    /// answer.
    deaths: UnboundedSender<Death>,
    stop: CancellationToken,
    alive: TaskTracker,
    stats: Arc<Stats>,
    /// Threads that have started since the watchdog's last tick.
    unwatched: Arc<Mutex<Vec<WatchedThread>>>,
}

impl Threads {
    /// Spawns the supervisor on the current runtime.
    pub fn new(lifecycle: Lifecycle, stats: Arc<Stats>) -> Self {
        let (deaths, notices) = unbounded_channel();
        tokio::spawn(supervisor::run(notices, lifecycle, Arc::clone(&stats)));
        Self {
            deaths,
            stop: CancellationToken::new(),
            alive: TaskTracker::new(),
            stats,
            unwatched: Arc::default(),
        }
    }

    /// Call this from a thread that is neither pinned nor niced, since the new thread inherits
    /// both.
    pub fn spawn(
        &self,
        name: String,
        body: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<thread::JoinHandle<()>> {
        let (threads, alive) = (self.clone(), self.alive.token());
        let started = crate::os::thread::spawn(name.clone(), move || {
            body(&threads);
            drop(alive);
        });
        started.map_err(|error| {
            let remedy = "ask for fewer threads, or raise the limit on processes";
            io::Error::new(
                error.kind(),
                format!("cannot start the thread {name}: {error}; {remedy}"),
            )
        })
    }

    /// Starts a watched thread, whose `body` drives `event_loop`.
    pub fn spawn_loop(
        &self,
        name: String,
        event_loop: EventLoop,
        body: impl FnOnce(&Self, Runtime) + Send + 'static,
    ) -> io::Result<()> {
        let progress = Progress::Runtime(event_loop.handle());
        let EventLoop {
            runtime,
            heartbeats,
        } = event_loop;
        self.watch(&name, &heartbeats, progress, IfStuck::FailLiveness);
        let body = move |threads: &Self| {
            heartbeats.woke();
            body(threads, runtime);
        };
        self.spawn(name, body).map(drop)
    }

    /// Starts a watched thread that only polls `work`, until the work ends or the threads stop. The
    /// sockets, timers and tasks that the work creates belong to `runtime`.
    pub fn spawn_future(
        &self,
        name: String,
        runtime: Handle,
        if_stuck: IfStuck,
        work: impl AsyncFnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let (heartbeats, meter) = (Arc::default(), Arc::<PollMeter>::default());
        let progress = Progress::Future(Arc::clone(&meter));
        self.watch(&name, &heartbeats, progress, if_stuck);
        let body = move |threads: &Self| {
            runtime.block_on(async {
                let mut work = pin!(work());
                let work =
                    future::poll_fn(|cx| meter.measure(&heartbeats, || work.as_mut().poll(cx)));
                tokio::select! {
                    // A timer panics if it is polled after its runtime has stopped.
                    biased;
                    () = threads.stopped() => {}
                    () = work => {}
                }
            });
        };
        self.spawn(name, body).map(drop)
    }

    fn watch(
        &self,
        name: &str,
        heartbeats: &Arc<Heartbeats>,
        progress: Progress,
        if_stuck: IfStuck,
    ) {
        self.unwatched.lock().push(WatchedThread {
            stats: self.stats.add_thread(name.to_owned()),
            heartbeats: Arc::clone(heartbeats),
            progress,
            if_stuck,
        });
    }

    pub(super) fn take_unwatched(&self) -> Vec<WatchedThread> {
        mem::take(&mut self.unwatched.lock())
    }

    /// Calls `run` until it returns. After each panic, the supervisor says when to call it again.
    pub(super) fn supervise(&self, mut run: impl FnMut()) {
        while let Err(panic) = catch_unwind(AssertUnwindSafe(&mut run)) {
            // Dropping a panic's payload may panic too.
            if let Err(again) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
                mem::forget(again);
            }
            let (restart, leave) = mpsc::channel();
            let name = thread::current().name().unwrap_or_default().to_owned();
            if self.deaths.send(Death { name, restart }).is_err() || leave.recv().is_err() {
                return;
            }
        }
    }

    /// Drives a runtime until the threads stop. `start` adds the tasks that make up the thread's
    /// loop, and is called again if one of them panics. The runtime's other tasks carry on
    /// meanwhile.
    pub(super) fn drive(&self, runtime: Runtime, start: impl Fn(&mut JoinSet<()>)) {
        self.supervise(|| {
            runtime.block_on(self.stop.run_until_cancelled(async {
                let mut tasks = JoinSet::new();
                start(&mut tasks);
                #[cfg(test)]
                tasks.spawn(fault::strike());
                while let Some(ended) = tasks.join_next().await {
                    if let Err(Ok(panic)) = ended.map_err(|error| error.try_into_panic()) {
                        tasks.shutdown().await;
                        resume_unwind(panic);
                    }
                }
                future::pending::<()>().await;
            }));
        });
        runtime.shutdown_background();
    }

    /// Keeps a multi-threaded runtime alive until the threads stop.
    pub(super) fn keep(&self, runtime: Runtime) {
        /// Dropping a runtime waits for its threads, and one of them may be stuck.
        struct Kept(Option<Runtime>);

        impl Drop for Kept {
            fn drop(&mut self) {
                if let Some(runtime) = self.0.take() {
                    runtime.shutdown_background();
                }
            }
        }

        let (kept, stop) = (Kept(Some(runtime)), self.stop.clone());
        self.alive.spawn(async move {
            stop.cancelled().await;
            drop(kept);
        });
    }

    pub async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    /// Stops every runtime. A thread that is stuck in user code is left behind.
    pub async fn stop(&self) {
        const JOIN_TIMEOUT: Duration = Duration::from_millis(500);
        self.stop.cancel();
        self.alive.close();
        let _ = tokio::time::timeout(JOIN_TIMEOUT, self.alive.wait()).await;
    }
}

#[cfg(test)]
pub(crate) use self::fault::kill_this_loop;

/// No user code can kill a boss's or a reactor's loop, so tests inject the panic here.
#[cfg(test)]
mod fault {
    use std::sync::Arc;

    use tokio::sync::Notify;

    thread_local! {
        static KILL: Arc<Notify> = Arc::default();
    }

    pub(crate) fn kill_this_loop() {
        KILL.with(|kill| kill.notify_one());
    }

    pub(super) async fn strike() {
        KILL.with(Arc::clone).notified().await;
        panic!("killed by a test");
    }
}
