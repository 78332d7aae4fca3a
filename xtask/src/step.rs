//! Runs programs, and shows progress while they take their time.

use std::{
    env,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

/// How often a step says that it is still at work.
const HEARTBEAT: Duration = Duration::from_secs(20);

/// Announces `work`, keeps saying so while it lasts, and reports how long it took.
pub fn step<T>(title: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("==> {title}");
    let started = Instant::now();
    let result = thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            while finished.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                eprintln!("    {title}: {} s so far", started.elapsed().as_secs());
            }
        });
        work()
    });
    if result.is_ok() && started.elapsed().as_secs() > 0 {
        eprintln!("    {title}: done in {} s", started.elapsed().as_secs());
    }
    result.with_context(|| title.to_owned())
}

/// The cargo that is running this program.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` and `cargo test` describe this package in the environment. Build scripts that
    // watch those variables, as ring's does, would run again in every nested build.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// Ways to run a [`Command`] whose errors say which command failed.
pub trait Run {
    /// Runs to a successful end, printing to this terminal.
    fn run(&mut self) -> Result<()>;

    /// Runs to a successful end and returns its standard output. An error holds all it printed.
    fn read(&mut self) -> Result<String>;

    /// Starts in the background.
    fn start(&mut self) -> Result<Background>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed ({status})", line(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| cannot_start(self))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.success(),
            "`{}` failed ({})\n{stdout}{}",
            line(self),
            output.status,
            String::from_utf8_lossy(&output.stderr),
        );
        Ok(stdout.into_owned())
    }

    fn start(&mut self) -> Result<Background> {
        let child = self.stdin(Stdio::null()).spawn();
        child.map(Background).with_context(|| cannot_start(self))
    }
}

/// A running program, killed when this is dropped.
#[must_use = "dropping this kills the program"]
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        // Either call fails only if the program is gone already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start `{}`", line(command))
}

fn line(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}
