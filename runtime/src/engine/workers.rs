//! The threads that do I/O and run handlers, in each of the three shapes that a plan can ask for.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::LocalSet;

use super::pulse::Pulses;
use super::threads::BLOCKING_THREADS;
use super::watchdog::Watched;
use super::{Crew, single_threaded};
use crate::load_shed::RunQueue;
use crate::net::{Admitted, Connection, Driver, Listener, NetContext, Slot};
use crate::os::thread::{self as os_thread, Tid};
use crate::plan;
use crate::serve::{self, Executor};

pub(super) enum Workers {
    /// Each has a runtime of its own, and keeps a connection for life.
    Reactors(Vec<Worker>),
    /// A connection's thread polls it. The shared runtime's threads watch sockets and timers, and
    /// run what handlers spawn.
    PerConnection {
        shared: Worker,
        next: AtomicUsize,
    },
    Stealing(Worker),
}

/// A runtime that serves connections.
#[derive(Clone)]
pub(super) struct Worker {
    handle: Handle,
    driver: Driver,
    net: Arc<NetContext>,
    http: Arc<serve::Worker>,
    pulses: Arc<Pulses>,
    pinned: Option<Tid>,
}

impl Worker {
    fn serve(&self, connection: Admitted, slot: Slot) {
        self.handle.spawn(self.task(connection, slot));
    }

    /// A connection's whole life. Poll it on the thread that is to serve it.
    fn task(&self, admitted: Admitted, slot: Slot) -> impl Future<Output = ()> + use<> {
        let (net, http, driver) = (self.net.clone(), self.http.clone(), self.driver.clone());
        async move {
            match Connection::open(&net, admitted, slot, &driver) {
                Ok((connection, mut closer)) => {
                    serve::serve(http, connection, &mut closer).await;
                    closer.finish().await;
                }
                Err(error) => tracing::warn!(%error, "cannot register a connection"),
            }
        }
    }
}

impl Workers {
    /// With `listeners`, each reactor accepts from its own.
    pub(super) fn start(crew: &Arc<Crew>, listeners: &[Arc<Listener>]) -> io::Result<Self> {
        Ok(match crew.plan.workers {
            plan::Workers::Reactors { ref cpus } => {
                let start = |(i, &cpu)| reactor(crew, i, cpu, listeners.get::<usize>(i).cloned());
                let reactors = cpus.iter().enumerate().map(start);
                Self::Reactors(reactors.collect::<io::Result<_>>()?)
            }
            plan::Workers::PerConnection { threads } => Self::PerConnection {
                shared: shared_runtime(crew, threads, Executor::Thread)?,
                next: AtomicUsize::new(0),
            },
            plan::Workers::Stealing { threads } => {
                Self::Stealing(shared_runtime(crew, threads, Executor::Runtime)?)
            }
        })
    }

    /// Serves a connection where its slot says. Never blocks.
    pub(super) fn serve(&self, connection: Admitted, slot: Slot) {
        match self {
            Self::Reactors(reactors) => reactors[slot.worker()].serve(connection, slot),
            Self::Stealing(shared) => shared.serve(connection, slot),
            Self::PerConnection { shared, next } => {
                let name = format!("conn-{}", next.fetch_add(1, Relaxed));
                let handle = shared.handle.clone();
                let work = shared.task(connection, slot);
                let started = thread::Builder::new().name(name).spawn(move || {
                    let _runtime = handle.enter();
                    handle.block_on(LocalSet::new().run_until(work));
                });
                if let Err(error) = started {
                    tracing::error!(
                        %error,
                        "cannot start a connection's thread; lower BOSUN_MAX_CONNECTIONS"
                    );
                }
            }
        }
    }

    /// Whether load stays on the worker that a connection was given to.
    pub(super) fn own_their_connections(&self) -> bool {
        matches!(self, Self::Reactors(_))
    }

    fn runtimes(&self) -> &[Worker] {
        match self {
            Self::Reactors(reactors) => reactors,
            Self::PerConnection { shared, .. } | Self::Stealing(shared) => {
                std::slice::from_ref(shared)
            }
        }
    }

    pub(super) fn watched(&self) -> Vec<Watched> {
        let watch = |(i, w): (usize, &Worker)| Watched::new(i, w.handle.clone(), w.pulses.clone());
        self.runtimes().iter().enumerate().map(watch).collect()
    }

    pub(super) fn pinned(&self) -> Vec<Tid> {
        self.runtimes().iter().filter_map(|w| w.pinned).collect()
    }
}

fn reactor(
    crew: &Arc<Crew>,
    number: usize,
    cpu: Option<usize>,
    listener: Option<Arc<Listener>>,
) -> io::Result<Worker> {
    let (report, started) = mpsc::channel();
    let own = Arc::clone(crew);
    crew.threads
        .spawn(format!("worker-{number}"), move |threads| {
            let queue = RunQueue::new();
            let (runtime, worker) = match reactor_runtime(&own, cpu, &queue) {
                Ok(built) => built,
                Err(error) => return drop(report.send(Err(error))),
            };
            let acceptor = listener.map(|listener| {
                let worker = worker.clone();
                own.acceptor(listener, move |connection, permit| {
                    worker.serve(connection, worker.net.connections.assign(number, permit));
                })
            });
            let _ = report.send(Ok(worker.clone()));
            threads.drive(runtime, |tasks| {
                worker.pulses.woke();
                tasks.spawn(worker.driver.clone().drive());
                tasks.spawn(Arc::clone(&queue).drive());
                if let Some(acceptor) = &acceptor {
                    tasks.spawn(Arc::clone(acceptor).run());
                }
            });
        })?;
    started.recv().map_err(io::Error::other)?
}

/// Call this on the reactor's own thread.
fn reactor_runtime(
    crew: &Crew,
    cpu: Option<usize>,
    queue: &Arc<RunQueue>,
) -> io::Result<(Runtime, Worker)> {
    let tid = os_thread::current();
    if let Some(cpu) = cpu {
        os_thread::set_cpus(tid, &[cpu]).map_err(|error| {
            io::Error::other(format!(
                "cannot pin a reactor to CPU {cpu}: {error}; set BOSUN_PIN=off"
            ))
        })?;
    }
    let driver = Driver::new(crew.plan.backend).map_err(|error| {
        io::Error::other(format!(
            "cannot set up a reactor's io_uring: {error}; set BOSUN_IO=epoll"
        ))
    })?;
    let pulses = Arc::new(Pulses::default());
    let mut builder = single_threaded();
    observe(&mut builder, &pulses, Some((&driver, queue)));
    if cpu.is_some() {
        // Its `spawn_blocking` threads would inherit the one CPU.
        let mask = crew.plan.cpus.clone();
        builder.on_thread_start(move || drop(os_thread::set_cpus(os_thread::current(), &mask)));
    }
    let runtime = builder.build()?;
    let worker = Worker {
        handle: runtime.handle().clone(),
        driver,
        net: Arc::clone(&crew.net),
        http: crew.server.worker(Executor::Reactor(Arc::clone(queue))),
        pulses,
        pinned: cpu.map(|_| tid),
    };
    Ok((runtime, worker))
}

fn shared_runtime(crew: &Crew, threads: usize, executor: Executor) -> io::Result<Worker> {
    let pulses = Arc::new(Pulses::default());
    let mut builder = Builder::new_multi_thread();
    observe(&mut builder, &pulses, None);
    let (named, on_start) = (AtomicUsize::new(0), Arc::clone(&pulses));
    let runtime = builder
        .enable_all()
        .worker_threads(threads)
        .max_blocking_threads(BLOCKING_THREADS * threads)
        // tokio starts its workers first.
        .thread_name_fn(move || match named.fetch_add(1, Relaxed) {
            number if number < threads => format!("worker-{number}"),
            _ => "blocking".into(),
        })
        .on_thread_start(move || {
            if thread::current().name() != Some("blocking") {
                on_start.woke();
            }
        })
        .build()?;
    let handle = runtime.handle().clone();
    crew.threads.keep(runtime);
    Ok(Worker {
        handle,
        driver: Driver::Epoll,
        net: Arc::clone(&crew.net),
        http: crew.server.worker(executor),
        pulses,
        pinned: None,
    })
}

/// Tells the watchdog, and a reactor's ring and run queue, when a thread sleeps and wakes.
fn observe(
    builder: &mut Builder,
    pulses: &Arc<Pulses>,
    reactor: Option<(&Driver, &Arc<RunQueue>)>,
) {
    let hook = |note: fn(&Pulses), note_queue: fn(&RunQueue)| {
        let pulses = Arc::clone(pulses);
        let reactor = reactor.map(|(driver, queue)| (driver.clone(), Arc::clone(queue)));
        move || {
            if let Some((driver, queue)) = &reactor {
                driver.turn();
                note_queue(queue);
            }
            note(&pulses);
        }
    };
    builder
        .on_thread_park(hook(Pulses::parked, RunQueue::parked))
        .on_thread_unpark(hook(Pulses::woke, RunQueue::woke));
}
