//! Turns a stall into a log line and an entry for the debug page.
//!
//! Taking a stack may wait for the stalled thread, and naming its functions reads the program's
//! file. Each of those steps has a thread of its own, so that the main thread does neither, and
//! naming one stall's frames does not delay taking the next stall's stack.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use super::cause::StallSamples;
use crate::engine::context::EngineContext;
use crate::engine::heartbeat::Heartbeat;
use crate::os::stack::{Frame, StackSource};
use crate::os::{self, clock};
use crate::stats::{Diagnosis, Stall, StallSpan, Stats};

const BACKLOG: usize = 256;
/// The most frames of libraries that a report has.
const LIBRARY_FRAMES: usize = 64;
/// How many callers of the service's outermost frame a report keeps.
const OUTER_FRAMES: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Reactor,
    Other,
}

impl Role {
    fn noun(self) -> &'static str {
        match self {
            Self::Reactor => "reactor",
            Self::Other => "thread",
        }
    }

    /// A log line's `reactor` and `name`, of which one holds the thread's name.
    pub(super) fn fields(self, thread: &str) -> (Option<&str>, Option<&str>) {
        match self {
            Self::Reactor => (Some(thread), None),
            Self::Other => (None, Some(thread)),
        }
    }
}

/// A stall, from the first tick that sees it.
pub(super) struct OngoingStall {
    pub(super) thread: String,
    pub(super) role: Role,
    pub(super) span: Arc<StallSpan>,
    pub(super) samples: StallSamples,
    pub(super) reported: bool,
}

type Task<T> = Box<dyn FnOnce(&mut T) + Send>;

/// Runs tasks in order, on a thread that starts with the first task and keeps a `T` for all tasks.
struct Stage<T>(Option<SyncSender<Task<T>>>);

impl<T> Default for Stage<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Default + 'static> Stage<T> {
    /// If the queue is full or the thread cannot start, the task is dropped. The stall still counts.
    fn send(&mut self, thread: &str, task: impl FnOnce(&mut T) + Send + 'static) {
        if self.0.is_none() {
            let (tasks, queue) = sync_channel::<Task<T>>(BACKLOG);
            let run = move || {
                let mut state = T::default();
                queue.into_iter().for_each(|task| task(&mut state));
            };
            self.0 = os::thread::spawn(thread, run).ok().map(|_| tasks);
        }
        if let Some(tasks) = &self.0 {
            let _ = tasks.try_send(Box::new(task));
        }
    }
}

pub(super) struct Reporter {
    stats: Arc<Stats>,
    stacks: Arc<dyn StackSource>,
    /// Whether the business pool has threads of its own.
    has_pool: bool,
    stages: Stage<Stage<()>>,
}

impl Reporter {
    pub(super) fn new(context: &EngineContext) -> Self {
        Self {
            stats: Arc::clone(&context.stats),
            stacks: Arc::clone(&context.stacks),
            has_pool: context.plan.pools[0].threads > 0,
            stages: Stage::default(),
        }
    }

    /// A thread is reported at most once for each `BOSUN_STALL_WARN`, which is the cool-down for
    /// taking its stack.
    pub(super) fn stalled(&mut self, heartbeat: &Heartbeat, ongoing: &OngoingStall) {
        let request = heartbeat.activity.request();
        let stall = Stall {
            at: clock::system_time(),
            thread: ongoing.thread.clone(),
            request_id: request.as_ref().map(|request| request.id.clone()),
            span: Arc::clone(&ongoing.span),
        };
        let route = request.and_then(|request| request.route);
        let (role, samples) = (ongoing.role, &ongoing.samples);
        let (cause, advice) = (samples.cause(), samples.advice(self.has_pool));
        let (stats, length) = (Arc::clone(&self.stats), ongoing.span.length());
        let (tid, activity) = (heartbeat.tid, Arc::clone(&heartbeat.activity));
        let turns = activity.turns();

        let stacks = Arc::clone(&self.stacks);
        let take = move || match stacks.capture(tid) {
            // The thread has moved on, so the stack would blame the wrong code.
            _ if activity.turns() != turns => Err("the stall ended first".to_owned()),
            taken => taken.map_err(|error| error.to_string()),
        };
        let stacks = Arc::clone(&self.stacks);
        self.in_order(take, move |stack| {
            let diagnosis = Diagnosis {
                route,
                cause,
                advice,
                stack: stack.map(|stack| shorten(stacks.name(&stack))),
            };
            log(&stall, &diagnosis, role, length);
            stats.stalls.record(stall, diagnosis);
        });
    }

    pub(super) fn recovered(&mut self, stall: OngoingStall) {
        let OngoingStall { thread, role, .. } = stall;
        let duration_ms = stall.span.length().as_millis() as u64;
        let log = move |()| {
            let (reactor, name) = role.fields(&thread);
            // A warning like the report, since only this line has the stall's whole length.
            tracing::warn!(reactor, name, duration_ms, "{} recovered", role.noun());
        };
        self.in_order(|| (), log);
    }

    fn in_order<T: Send + 'static>(
        &mut self,
        urgent: impl FnOnce() -> T + Send + 'static,
        slow: impl FnOnce(T) + Send + 'static,
    ) {
        self.stages.send("stall-stack", move |next| {
            let found = urgent();
            next.send("stall-report", move |()| slow(found));
        });
    }
}

/// Leaves out the server's frames that call the service's code, which are the same in every report.
fn shorten(mut frames: Vec<Frame>) -> Vec<Frame> {
    if let Some(outermost) = frames.iter().rposition(Frame::is_own) {
        frames.truncate(outermost + 1 + OUTER_FRAMES);
    }
    let mut library = 0;
    frames.retain(|frame| {
        library += usize::from(!frame.is_own());
        frame.is_own() || library <= LIBRARY_FRAMES
    });
    frames
}

fn log(stall: &Stall, diagnosis: &Diagnosis, role: Role, length: Duration) {
    let (reactor, name) = role.fields(&stall.thread);
    let lines = Vec::from_iter(diagnosis.frames().iter().map(Frame::to_string));
    tracing::warn!(
        reactor,
        name,
        route = diagnosis.route,
        stalled_request_id = stall.request_id,
        duration_ms = length.as_millis() as u64,
        cause = diagnosis.cause.as_str(),
        advice = diagnosis.advice,
        culprit = diagnosis.culprit().map(Frame::to_string),
        stack = lines.join("\n"),
        stack_error = diagnosis.stack.as_ref().err(),
        "{} stalled",
        role.noun()
    );
}
