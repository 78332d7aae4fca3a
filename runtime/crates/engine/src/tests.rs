//! What the engine's tests share.

use std::io;
use std::sync::Arc;

use bosun_config::{Declared, Loaded, PoolSpec, Problem};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::os::clock::Moment;
use crate::os::stack::{Frame, Stack, StackSource};
use crate::os::thread::Tid;
use crate::pool::{Job, Running};
use crate::stats::Refusal;

/// Loads `variables` for a service with a CPU pool `hash`.
pub(crate) fn load<S: DeserializeOwned>(variables: &[(&str, &str)]) -> Loaded<S> {
    let declared = Declared {
        pools: vec![PoolSpec::cpu("hash").queue(64)],
        ..Declared::default()
    };
    let owned = |(name, value): &(&str, &str)| (name.to_string(), value.to_string());
    bosun_config::load(&variables.iter().map(owned).collect(), &declared)
}

/// Asserts that there is one problem for each of `wanted`, and no other.
#[track_caller]
pub(crate) fn assert_problems(problems: &[Problem], wanted: &[&str]) {
    let lines = Vec::from_iter(problems.iter().map(Problem::to_string));
    for part in wanted {
        let is_there = lines.iter().any(|line| line.contains(part));
        assert!(is_there, "no {part:?} in {lines:#?}");
    }
    assert_eq!(lines.len(), wanted.len(), "{lines:#?}");
}

/// Stands in for the diagnostics crate, which depends on this crate.
pub(crate) struct NoStacks;

impl StackSource for NoStacks {
    fn capture(&self, _: Tid) -> io::Result<Stack> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn name(&self, _: &Stack) -> Vec<Frame> {
        Vec::new()
    }

    fn backtrace(self: Arc<Self>) -> Box<dyn FnOnce() -> String + Send> {
        Box::new(String::new)
    }
}

/// A job that runs `work`, and the receiver of its result.
pub(crate) fn job<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> (Box<dyn Job>, oneshot::Receiver<Result<T, Refusal>>) {
    let (reply, result) = oneshot::channel();
    (Box::new(TestJob { work, reply }), result)
}

struct TestJob<F, T> {
    work: F,
    reply: oneshot::Sender<Result<T, Refusal>>,
}

impl<F: FnOnce() -> T + Send, T: Send> Job for TestJob<F, T> {
    fn refusal(&self, _: Moment) -> Option<Refusal> {
        self.reply.is_closed().then_some(Refusal::Abandoned)
    }

    fn run(self: Box<Self>, running: Running<'_>) {
        let value = (self.work)();
        drop(running);
        let _ = self.reply.send(Ok(value));
    }

    fn refuse(self: Box<Self>, reason: Refusal) {
        let _ = self.reply.send(Err(reason));
    }
}
