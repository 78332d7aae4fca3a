//! `lab` with the mistakes and hooks that tests can observe only in a process of their own.
//!
//! `APP_FAULT` chooses something to go wrong at start-up, in the background or at shutdown.

mod instrumented;
mod observers;
mod outbound;
mod queue;

use std::{
    collections::HashSet,
    convert::Infallible,
    future, hint, io,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Body,
    extract::{Path, RawQuery, State, WebSocketUpgrade},
    response::Response,
    routing::{MethodRouter, get},
};
use bosun::{App, CommandContext, Error, ListenerSpec, Pool, PoolSpec, Result};
use futures_util::{future::join_all, stream};
use serde::Deserialize;
use tokio::{task, time::sleep};
use tracing::info;

#[derive(Deserialize)]
struct Settings {
    fault: Option<Fault>,
    #[serde(default)]
    guests: u32,
    /// Adds a consumer.
    #[serde(default)]
    queue: bool,
    /// Leaves out every route.
    #[serde(default)]
    worker: bool,
    /// Has the set-up start a thread that pins itself to this CPU.
    pin: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Fault {
    SetupFails,
    SetupPanics,
    SetupHangs,
    HookFails,
    HookPanics,
    HookHangs,
    TickFails,
    TickPanics,
    TaskFails,
    TaskPanics,
    TaskHangs,
    TickBlocks,
}

fn main() -> ExitCode {
    observers::install(lab::service())
        .listener(ListenerSpec::new("blocking", 7000))
        .pool(PoolSpec::cpu("hash"))
        .pool(PoolSpec::blocking("files").threads(2).queue(1))
        .command("greet", "Welcome the guests", greet)
        .command_with("tally", "Count on a pool, or go wrong", tally)
        .run(setup)
}

async fn greet(settings: Settings, names: Vec<String>) -> Result<()> {
    if names.is_empty() {
        return Err(Error::invalid("nobody to greet"));
    }
    sleep(Duration::from_millis(1)).await;
    println!("Welcome, {names:?} and {} more", settings.guests);
    Ok(())
}

async fn tally((): (), command: CommandContext) -> Result<()> {
    match command.args().first().map(String::as_str) {
        Some("panic") => panic().await,
        Some("block") => doze(Duration::from_secs(600)),
        _ => {
            let meter = opentelemetry::global::meter("shop");
            meter.u64_counter("tallies").build().add(1, &[]);
            Ok(command.pool("hash")?.run(|| info!("tallied")).await?)
        }
    }
}

async fn setup(app: &mut App, settings: Settings) -> Result<()> {
    info!("setting up");
    let enqueue = settings.queue.then(|| queue::consume(app));
    if !settings.worker {
        lab::setup(app, ()).await?;
        app.http(mistakes(app.business()).merge(enqueue.unwrap_or_default()));
        app.http(instrumented::routes(app));
        app.http(outbound::routes());
        app.http(work(app));
    }
    app.listen("blocking", async |_| {
        thread::sleep(Duration::from_secs(30));
        Ok(())
    })?;
    if let Some(cpu) = settings.pin {
        pin_a_thread(State(app.business()), Path(cpu), RawQuery(None)).await?;
    }
    app.on_shutdown("first", hook("first"));
    if let Some(fault) = settings.fault {
        let period = Duration::from_millis(50);
        match fault {
            Fault::SetupFails => return fail().await,
            Fault::SetupPanics => return panic().await,
            Fault::SetupHangs => return hang().await,
            Fault::HookFails => app.on_shutdown("faulty", fail()),
            Fault::HookPanics => app.on_shutdown("faulty", panic()),
            Fault::HookHangs => app.on_shutdown("faulty", hang()),
            Fault::TickFails => app.every("faulty", period, fail),
            Fault::TickPanics => app.every("faulty", period, panic),
            Fault::TaskFails => app.spawn("faulty", fail()),
            Fault::TaskPanics => app.spawn("faulty", panic()),
            Fault::TaskHangs => app.spawn("faulty", hang()),
            Fault::TickBlocks => {
                app.every("faulty", period, async || doze(Duration::from_secs(600)))
            }
        };
    }
    app.on_shutdown("last", hook("last"));
    Ok(())
}

async fn hook(name: &'static str) -> Result<()> {
    sleep(Duration::from_millis(10)).await;
    info!(name, "hook ran");
    Ok(())
}

async fn fail() -> Result<()> {
    info!("about to go wrong");
    Err(io::Error::other("the disk is on fire").into())
}

async fn panic() -> Result<()> {
    info!("about to go wrong");
    panic!("the disk is on fire")
}

async fn hang() -> Result<()> {
    info!("about to go wrong");
    future::pending().await
}

fn mistakes(pool: Pool) -> Router {
    let endless = async || Body::from_stream(stream::pending::<Result<String, Infallible>>());
    let in_place = async || task::block_in_place(|| "done");
    Router::new()
        .route("/fail", get(fail))
        .route("/endless", get(endless))
        .route("/deaf-ws", get(deaf_websocket))
        .route("/block-in-place", get(in_place))
        .route("/spin/{ms}", lasting(async |time| spin(time)))
        .route("/doze/{ms}", lasting(async |time| doze(time)))
        .route("/read/{ms}", lasting(async |time| read_in_vain(time)))
        .route("/spawn-threads", get(spawn_threads))
        .route("/spawn-processes", get(spawn_processes))
        .route("/pin-a-thread/{cpu}", get(pin_a_thread).with_state(pool))
        .route("/spawn-blocking/{count}", get(spawn_blocking))
        .route("/whisper", get(async || tracing::debug!("whisper")))
}

/// Work of each kind that the drain awaits. Each says when it starts and finishes.
fn work(app: &App) -> Router {
    let (pool, tasks, doomed) = (app.business(), app.tasks(), app.tasks());
    let wait = async |time| {
        info!("work started");
        sleep(time).await;
        info!("work finished");
        Ok(())
    };
    let job = move |time| {
        let pool = pool.clone();
        async move { pool.run(move || doze(time)).await? }
    };
    let task = move |time| {
        let tasks = tasks.clone();
        async move { tasks.finish(wait(time)).await }
    };
    let doomed_task = move |time| {
        let tasks = doomed.clone();
        async move {
            let work = async move { wait(time).await.and(fail().await) };
            tasks.finish(work).await
        }
    };
    Router::new()
        .route("/handler/{ms}", lasting(wait))
        .route("/job/{ms}", lasting(job))
        .route("/task/{ms}", lasting(task))
        .route("/doomed-task/{ms}", lasting(doomed_task))
}

/// A route that gives `work` the milliseconds in its path.
fn lasting<F>(work: impl Fn(Duration) -> F + Clone + Send + Sync + 'static) -> MethodRouter
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    get(move |Path(ms): Path<u64>| work(Duration::from_millis(ms)))
}

#[inline(never)]
fn spin(time: Duration) -> Result<()> {
    info!("work started");
    let started = Instant::now();
    while started.elapsed() < time {
        hint::spin_loop();
    }
    Ok(())
}

#[inline(never)]
fn doze(time: Duration) -> Result<()> {
    info!("work started");
    thread::sleep(time);
    info!("work finished");
    Ok(())
}

/// Fails unless the read lasts until its timeout.
fn read_in_vain(time: Duration) -> Result<()> {
    let (mut socket, _peer) = std::os::unix::net::UnixStream::pair()?;
    socket.set_read_timeout(Some(time))?;
    match io::Read::read(&mut socket, &mut [0]) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
        other => Err(io::Error::other(format!("the read gave {other:?}")).into()),
    }
}

/// An echo that does not listen for the drain.
async fn deaf_websocket(upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async |mut socket| {
        while let Some(Ok(message)) = socket.recv().await
            && socket.send(message).await.is_ok()
        {}
    })
}

/// Leaves behind a plain thread and one of tokio's, which inherit the handler's CPU mask.
async fn spawn_threads() -> Result<()> {
    let linger = || thread::sleep(Duration::from_secs(60));
    task::spawn_blocking(linger);
    let helper = thread::Builder::new().name("helper-0".into());
    helper.spawn(linger)?;
    Ok(())
}

/// Starts a child and a grandchild, which last as long as this process, and returns their ids.
async fn spawn_processes() -> Result<String> {
    use std::process::Stdio;

    use tokio::io::{AsyncBufReadExt, BufReader};

    let mut child = tokio::process::Command::new("/bin/sh")
        .args(["-c", "/bin/sh -c 'echo $PPID $$; read line'; exit"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    // They end when their input closes.
    std::mem::forget(child.stdin.take());
    let (output, mut ids) = (child.stdout.take().unwrap(), String::new());
    BufReader::new(output).read_line(&mut ids).await?;
    Ok(ids)
}

/// Leaves behind a thread that has pinned itself. With `?pool`, a job starts it.
async fn pin_a_thread(
    State(pool): State<Pool>,
    Path(cpu): Path<usize>,
    RawQuery(query): RawQuery,
) -> Result<()> {
    let (pinned, has_pinned) = tokio::sync::oneshot::channel();
    let body = move || {
        #[cfg(target_os = "linux")]
        {
            let mut mask = rustix::thread::CpuSet::new();
            mask.set(cpu);
            rustix::thread::sched_setaffinity(None, &mask).unwrap();
        }
        pinned.send(()).unwrap();
        thread::sleep(Duration::from_secs(60));
    };
    let start = move || {
        thread::Builder::new()
            .name(format!("own-{cpu}"))
            .spawn(body)
    };
    match query {
        Some(_) => pool.run(start).await??,
        None => start()?,
    };
    Ok(has_pinned.await?)
}

/// Answers how many threads ran `count` blocking tasks that were all spawned at once.
async fn spawn_blocking(Path(count): Path<usize>) -> String {
    let nap = || {
        thread::sleep(Duration::from_millis(50));
        thread::current().id()
    };
    let ids = join_all((0..count).map(|_| task::spawn_blocking(nap))).await;
    let ids: HashSet<_> = ids.into_iter().flatten().collect();
    ids.len().to_string()
}
