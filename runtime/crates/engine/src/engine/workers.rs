//! The threads that do I/O and run handlers, in each of the three layouts that a plan can ask for.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::LocalSet;

use super::heartbeat::Heartbeats;
use super::threads::BLOCKING_THREADS;
use super::watchdog::WatchedRuntime;
use super::{Endpoint, EngineContext, single_threaded};
use crate::load_shed::RunQueue;
use crate::net::{
    Admitted, Closer, Connection, Driver, Executor, Listener, NetContext, ProtocolWorker, Slot,
};
use crate::os::thread::{self as os_thread, ThreadGroup, Tid};
use crate::plan;

pub(super) enum WorkerGroup {
    /// Each reactor has a runtime of its own, and keeps a connection until the connection closes.
    Reactors(Vec<Worker>),
    /// Each connection is polled by a thread of its own. The shared runtime's threads watch sockets
    /// and timers, and run the tasks that handlers spawn.
    PerConnection {
        shared: Worker,
        next: AtomicUsize,
    },
    Stealing(Worker),
}

/// One worker's instance of each endpoint's protocol.
type Protocols = Arc<[(Arc<NetContext>, Arc<dyn ProtocolWorker>)]>;

/// A runtime that serves connections.
#[derive(Clone)]
pub(super) struct Worker {
    handle: Handle,
    driver: Driver,
    protocols: Protocols,
    heartbeats: Arc<Heartbeats>,
    pinned: Option<Tid>,
}

impl Worker {
    fn serve(&self, endpoint: usize, connection: Admitted, slot: Slot) {
        self.handle.spawn(self.task(endpoint, connection, slot));
    }

    /// Serves a connection until it closes. Poll the future on the thread that is to do the I/O.
    fn task(
        &self,
        endpoint: usize,
        admitted: Admitted,
        slot: Slot,
    ) -> impl Future<Output = ()> + use<> {
        let ((net, protocol), driver) = (self.protocols[endpoint].clone(), self.driver.clone());
        async move {
            let slot = Arc::new(slot);
            match Connection::open(&net, admitted, &slot, &driver) {
                Ok(connection) => {
                    let mut closer = Closer::new(&connection, slot);
                    protocol.serve(connection, &mut closer).await;
                    closer.finish().await;
                }
                Err(error) => tracing::warn!(%error, "cannot register a connection"),
            }
        }
    }
}

impl WorkerGroup {
    /// With `listeners`, each reactor accepts from its own socket of each endpoint.
    pub(super) fn start(
        context: &Arc<EngineContext>,
        listeners: &[Vec<Arc<Listener>>],
    ) -> io::Result<Self> {
        Ok(match context.plan.workers {
            plan::Workers::Reactors { ref cpus } => {
                let start = |(i, &cpu): (usize, _)| {
                    let own = listeners.iter().map(|sockets| Arc::clone(&sockets[i]));
                    reactor(context, i, cpu, own.collect())
                };
                let reactors = cpus.iter().enumerate().map(start);
                Self::Reactors(reactors.collect::<io::Result<_>>()?)
            }
            plan::Workers::PerConnection { threads } => Self::PerConnection {
                shared: shared_runtime(context, threads, Executor::Thread)?,
                next: AtomicUsize::new(0),
            },
            plan::Workers::Stealing { threads } => {
                Self::Stealing(shared_runtime(context, threads, Executor::Runtime)?)
            }
        })
    }

    /// Serves a connection on the worker that its slot names. Never blocks.
    pub(super) fn serve(&self, endpoint: usize, connection: Admitted, slot: Slot) {
        match self {
            Self::Reactors(reactors) => reactors[slot.worker()].serve(endpoint, connection, slot),
            Self::Stealing(shared) => shared.serve(endpoint, connection, slot),
            Self::PerConnection { shared, next } => {
                let name = format!("conn-{}", next.fetch_add(1, Relaxed));
                let handle = shared.handle.clone();
                let work = shared.task(endpoint, connection, slot);
                let started = crate::os::thread::spawn(name, move || {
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

    pub(super) fn watched(&self) -> Vec<WatchedRuntime> {
        let watch = |(i, w): (usize, &Worker)| {
            WatchedRuntime::new(i, w.handle.clone(), w.heartbeats.clone())
        };
        self.runtimes().iter().enumerate().map(watch).collect()
    }

    pub(super) fn handles(&self) -> Vec<Handle> {
        self.runtimes().iter().map(|w| w.handle.clone()).collect()
    }

    pub(super) fn pinned(&self) -> Vec<Tid> {
        self.runtimes().iter().filter_map(|w| w.pinned).collect()
    }
}

fn reactor(
    context: &Arc<EngineContext>,
    number: usize,
    cpu: Option<usize>,
    listeners: Vec<Arc<Listener>>,
) -> io::Result<Worker> {
    let (report, started) = mpsc::channel();
    let own = Arc::clone(context);
    context
        .threads
        .spawn(format!("worker-{number}"), move |threads| {
            let queue = RunQueue::new();
            let (runtime, worker) = match reactor_runtime(&own, cpu, &queue) {
                Ok(built) => built,
                Err(error) => return drop(report.send(Err(error))),
            };
            let acceptor = |(endpoint, listener)| {
                let (worker, connections) = (worker.clone(), Arc::clone(&own.net.connections));
                own.acceptor(endpoint, listener, move |connection, permit| {
                    worker.serve(endpoint, connection, connections.assign(number, permit));
                })
            };
            let acceptors = Vec::from_iter(listeners.into_iter().enumerate().map(acceptor));
            let _ = report.send(Ok(worker.clone()));
            threads.drive(runtime, |tasks| {
                worker.heartbeats.woke();
                tasks.spawn(worker.driver.clone().drive());
                tasks.spawn(Arc::clone(&queue).drive());
                for acceptor in &acceptors {
                    tasks.spawn(Arc::clone(acceptor).run());
                }
            });
        })?;
    started.recv().map_err(io::Error::other)?
}

/// Call this on the reactor's own thread.
fn reactor_runtime(
    context: &EngineContext,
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
    let driver = Driver::new(context.plan.backend).map_err(|error| {
        io::Error::other(format!(
            "cannot set up a reactor's io_uring: {error}; set BOSUN_IO=epoll"
        ))
    })?;
    let heartbeats = Arc::new(Heartbeats::default());
    let mut builder = single_threaded();
    observe(&mut builder, &heartbeats, &driver, queue);
    if cpu.is_some() {
        // The reactor's `spawn_blocking` threads would otherwise inherit its one CPU.
        let (mask, group) = (context.plan.cpus.clone(), ThreadGroup::current());
        builder.on_thread_start(move || {
            group.join();
            let _ = os_thread::set_cpus(os_thread::current(), &mask);
        });
    }
    let runtime = builder.build()?;
    let worker = Worker {
        handle: runtime.handle().clone(),
        driver,
        protocols: start_protocols(context, &Executor::Reactor(Arc::clone(queue))),
        heartbeats,
        pinned: cpu.map(|_| tid),
    };
    Ok((runtime, worker))
}

fn shared_runtime(
    context: &Arc<EngineContext>,
    threads: usize,
    executor: Executor,
) -> io::Result<Worker> {
    let heartbeats = Arc::new(Heartbeats::shared(threads));
    let [on_start, on_park, on_unpark] = [(); 3].map(|()| Arc::clone(&heartbeats));
    let (named, group) = (AtomicUsize::new(0), ThreadGroup::current());
    let runtime = Builder::new_multi_thread()
        .enable_all()
        .worker_threads(threads)
        .max_blocking_threads(BLOCKING_THREADS * threads)
        // tokio starts its workers first.
        .thread_name_fn(move || match named.fetch_add(1, Relaxed) {
            number if number < threads => format!("worker-{number}"),
            _ => "blocking".into(),
        })
        .on_thread_start(move || {
            group.join();
            if thread::current().name() != Some("blocking") {
                on_start.woke();
            }
        })
        .on_thread_park(move || {
            on_park.parked();
            on_park.identify();
        })
        .on_thread_unpark(move || on_unpark.woke())
        .build()?;
    let handle = runtime.handle().clone();
    context.threads.keep(runtime);
    // Starting a protocol clones the user's services, which must not happen on the main thread.
    let ((report, started), own) = (mpsc::channel(), Arc::clone(context));
    handle.spawn(async move { report.send(start_protocols(&own, &executor)) });
    Ok(Worker {
        handle,
        driver: Driver::Epoll,
        protocols: started.recv().map_err(io::Error::other)?,
        heartbeats,
        pinned: None,
    })
}

fn start_protocols(context: &EngineContext, executor: &Executor) -> Protocols {
    let start = |Endpoint {
                     admission,
                     protocol,
                 }: &Endpoint| {
        (
            Arc::clone(&admission.net),
            Arc::clone(protocol).start(executor.clone()),
        )
    };
    context.endpoints.iter().map(start).collect()
}

/// Tells the watchdog, the ring and the run queue when a reactor sleeps and wakes.
fn observe(
    builder: &mut Builder,
    heartbeats: &Arc<Heartbeats>,
    driver: &Driver,
    queue: &Arc<RunQueue>,
) {
    let hook = |note: fn(&Heartbeats), note_queue: fn(&RunQueue)| {
        let heartbeats = Arc::clone(heartbeats);
        let (driver, queue) = (driver.clone(), Arc::clone(queue));
        move || {
            driver.turn();
            note_queue(&queue);
            note(&heartbeats);
        }
    };
    builder
        .on_thread_park(hook(Heartbeats::parked, RunQueue::parked))
        .on_thread_unpark(hook(Heartbeats::woke, RunQueue::woke));
}
