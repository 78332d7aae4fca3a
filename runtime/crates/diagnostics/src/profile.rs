//! `/debug/profile`: samples the threads that use the CPU, and answers with a flame graph.
//!
//! Sampling and naming happen on a thread of their own, one profile at a time, in bounded memory.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use axum::body::Body;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use bosun_engine::os::stack::Stack;
use bosun_engine::os::{self, clock};
use futures_util::stream;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::flame;
use super::tree::Recording;
use crate::stack::{StackSampler, Stacks};

/// 99 samples for each second of CPU time, to keep out of step with work that recurs at 100 Hz.
const PERIOD: Duration = Duration::from_micros(10_101);
const DRAIN_EVERY: Duration = Duration::from_millis(20);
const DRAINS_PER_THREAD_SEARCH: usize = 5;
const MAX_SECONDS: u64 = 120;
const CHUNK: usize = 32 << 10;
/// How long a client may leave a chunk unread. No other profile can be taken meanwhile.
const SEND_TIMEOUT: Duration = Duration::from_secs(10);

/// When the sampling of the current profile ends. The time stays set until the profile has been sent.
static CURRENT: Mutex<Option<Instant>> = Mutex::new(None);

/// The right to take a profile.
struct Turn;

impl Turn {
    fn take(until: Instant) -> io::Result<Self> {
        match &mut *CURRENT.lock() {
            Some(_) => Err(io::ErrorKind::ResourceBusy.into()),
            free => {
                *free = Some(until);
                Ok(Self)
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *CURRENT.lock() = None;
    }
}

pub(super) fn seconds_left() -> Option<u64> {
    let left = (*CURRENT.lock())?.saturating_duration_since(clock::instant());
    Some(left.as_secs_f64().ceil() as u64)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProfileQuery {
    seconds: Option<u64>,
    #[serde(default)]
    format: ProfileFormat,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ProfileFormat {
    #[default]
    Svg,
    Folded,
}

/// `service` is the name in the graph's title.
pub(super) fn route<S: Clone + Send + Sync + 'static>(
    service: &'static str,
    stacks: Arc<Stacks>,
) -> MethodRouter<S> {
    get(move |Query(options)| serve(service, stacks, options))
}

async fn serve(service: &'static str, stacks: Arc<Stacks>, options: ProfileQuery) -> Response {
    let seconds @ 1..=MAX_SECONDS = options.seconds.unwrap_or(10) else {
        let remedy = format!("seconds must be from 1 to {MAX_SECONDS}\n");
        return (StatusCode::BAD_REQUEST, remedy).into_response();
    };
    take(service, stacks, seconds, options.format)
        .await
        .unwrap_or_else(|error| {
            let (status, text) = match error.kind() {
                io::ErrorKind::ResourceBusy => (StatusCode::CONFLICT, "another is running".into()),
                io::ErrorKind::Unsupported => (StatusCode::NOT_IMPLEMENTED, error.to_string()),
                _ => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            };
            (status, format!("cannot take a profile: {text}\n")).into_response()
        })
}

async fn take(
    service: &'static str,
    stacks: Arc<Stacks>,
    seconds: u64,
    format: ProfileFormat,
) -> io::Result<Response> {
    let end = clock::instant() + Duration::from_secs(seconds);
    let turn = Turn::take(end)?;
    let (reply, recorded) = oneshot::channel();
    let (mut out, body) = Chunks::new();
    os::thread::spawn("profiler", move || {
        let profile = match record(end, || reply.is_closed()) {
            Ok(recording) => {
                let _ = os::thread::be_nicer(10); // Naming takes CPU time, which reactors need more.
                recording.resolve(&stacks)
            }
            Err(error) => {
                drop(turn);
                return drop(reply.send(Err(error)));
            }
        };
        let _ = reply.send(Ok(()));
        let written = match format {
            ProfileFormat::Folded => profile.write_folded(&mut out),
            ProfileFormat::Svg => flame::draw(&profile, service, seconds, &mut out),
        };
        drop(profile);
        os::memory::trim();
        drop(turn);
        let _ = written.and_then(|()| out.finish());
    })?;
    recorded.await.map_err(io::Error::other)??;
    let kind = match format {
        ProfileFormat::Folded => "text/plain; charset=utf-8",
        ProfileFormat::Svg => "image/svg+xml",
    };
    Ok(([(CONTENT_TYPE, kind)], body).into_response())
}

fn record(end: Instant, abandoned: impl Fn() -> bool) -> io::Result<Recording> {
    let (mut recording, mut groups) = (Recording::default(), HashMap::new());
    let mut sampler = StackSampler::start(PERIOD)?;
    let (cpu_before, mut taken) = (clock::process_cpu(), 0);
    for round in (1..).take_while(|_: &usize| clock::instant() < end) {
        if abandoned() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        thread::sleep(DRAIN_EVERY);
        for sample in sampler.drain() {
            let group = (groups.entry(sample.tid)).or_insert_with(|| group_of(sample.tid));
            let route = sample.label.as_deref().unwrap_or("(no route)");
            recording.add([route, group], &sample.stack, sample.weight);
            taken += sample.weight;
        }
        if round.is_multiple_of(DRAINS_PER_THREAD_SEARCH) {
            sampler.follow_threads();
            groups.retain(|tid, _| sampler.follows(*tid));
        }
    }
    // CPU time that no sample covers gets a row, or the samples would pass for all of the time.
    let due = (clock::process_cpu() - cpu_before).div_duration_f64(PERIOD) as u32;
    if due > taken + taken / 5 + 10 {
        let labels = ["(not sampled)", "short-lived threads, or lost samples"];
        recording.add(labels, &Stack(Vec::new()), due - taken);
    }
    Ok(recording)
}

/// A thread's name without its number, such as `worker` for `worker-3`.
fn group_of(tid: os::thread::Tid) -> String {
    if tid as u32 == std::process::id() {
        return "main".into();
    }
    let name = os::thread::name(tid).unwrap_or_else(|| "ended".into());
    match name.rsplit_once('-') {
        Some((group, number)) if number.parse::<u32>().is_ok() => group.into(),
        _ => name,
    }
}

/// Writes a response's body from another thread, as fast as the client reads the body.
struct Chunks {
    /// `None` marks the end of a complete body.
    chunks: mpsc::Sender<Option<String>>,
    buffer: String,
    runtime: Handle,
}

impl Chunks {
    fn new() -> (Self, Body) {
        let (chunks, mut queue) = mpsc::channel(2);
        let body = stream::poll_fn(move |cx| {
            let cut_short = Some(Err(io::Error::from(io::ErrorKind::TimedOut)));
            let next = queue.poll_recv(cx);
            next.map(|next| next.map_or(cut_short, |chunk: Option<_>| chunk.map(Ok)))
        });
        let writer = Self {
            chunks,
            buffer: String::new(),
            runtime: Handle::current(),
        };
        (writer, Body::from_stream(body))
    }

    fn send(&self, chunk: Option<String>) -> fmt::Result {
        let sent = self.chunks.send_timeout(chunk, SEND_TIMEOUT);
        self.runtime.block_on(sent).map_err(|_| fmt::Error)
    }

    fn flush(&mut self) -> fmt::Result {
        let chunk = mem::take(&mut self.buffer);
        self.send(Some(chunk))
    }

    fn finish(mut self) -> fmt::Result {
        self.flush().and_then(|()| self.send(None))
    }
}

impl Write for Chunks {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.buffer.push_str(text);
        match self.buffer.len() {
            ..CHUNK => Ok(()),
            _ => self.flush(),
        }
    }
}
