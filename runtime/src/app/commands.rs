//! What each command does, and its exit code.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use bosun_config::{Environment, Problem};
use bosun_context::error::Result;
use bosun_engine::single_threaded;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::identity::Identity;
use super::launch::{Launch, load};
use super::signals::Signals;
use super::{App, CommandContext, erase, own_command, run};

pub(super) fn serve<S, F>(identity: &Identity, environment: &Environment, setup: F) -> ExitCode
where
    S: DeserializeOwned + Send + 'static,
    F: AsyncFnOnce(&mut App, S) -> Result<()> + Send + 'static,
{
    let (launch, own) = match Launch::prepare::<S>(identity, environment) {
        Ok(prepared) => prepared,
        Err(problems) => return refuse(&problems),
    };
    bosun_engine::os::memory::return_large_blocks(launch.plan.spare_per_heap());
    let telemetry = identity.start_telemetry(&launch.settings, environment, &launch.plan);
    let outcome = block_on(async {
        let signals = Signals::install()?;
        let setup = erase(setup, own);
        let controls = signals.controls();
        tokio::select! {
            outcome = run(launch, setup, Some(&telemetry), controls, drop) => outcome?,
            code = signals.listen() => return Ok(code),
        }
        Ok(ExitCode::SUCCESS)
    });
    let outcome = outcome.inspect_err(|error| tracing::error!(%error, "the service failed"));
    telemetry.shutdown();
    outcome.unwrap_or_else(fail)
}

pub(super) fn plan(identity: &Identity, environment: &Environment, json: bool) -> ExitCode {
    let (loaded, _, plan) = load::<IgnoredAny>(identity, environment);
    match plan {
        Some(plan) if loaded.problems.is_empty() => print(match json {
            true => serde_json::to_string_pretty(&plan).expect("a plan serialises"),
            false => plan.to_string(),
        }),
        _ => refuse(&loaded.problems),
    }
}

pub(super) fn config<S: DeserializeOwned>(identity: &Identity, env: &Environment) -> ExitCode {
    let (mut loaded, _, plan) = load::<S>(identity, env);
    if let Some(plan) = plan {
        plan.show_in(&mut loaded.settings);
    }
    let printed = print(loaded.report().trim_end());
    match loaded.problems.as_slice() {
        [] => printed,
        problems => refuse(problems),
    }
}

pub(super) fn probe(url: &str) -> ExitCode {
    match block_on(crate::admin::probe(url)) {
        // A redirect is a success, as it is to the kubelet.
        Ok((status, body)) if status.as_u16() < 400 => print(body.trim_end()),
        Ok((status, body)) => fail(format_args!("{status}: {}", body.trim_end())),
        Err(error) => fail(error),
    }
}

pub(super) fn custom<S, F>(
    identity: &Identity,
    environment: &Environment,
    command: &'static str,
    args: Vec<String>,
    body: F,
) -> ExitCode
where
    S: DeserializeOwned + Send + 'static,
    F: AsyncFnOnce(S, CommandContext) -> Result<()> + Send + 'static,
{
    let loaded = bosun_config::load_part::<S>(environment, &identity.declared);
    let Some(own) = loaded.app.filter(|_| loaded.problems.is_empty()) else {
        return refuse(&loaded.problems);
    };
    let plan = match own_command::plan(&loaded.settings, environment) {
        Ok(plan) => plan,
        Err(problems) => return refuse(&problems),
    };
    let telemetry = identity.start_telemetry(&loaded.settings, environment, &plan);
    let sources = identity.register(&loaded.settings, 1);
    let body: own_command::Body = Box::new(|context| Box::pin(body(own, context)));
    let outcome = block_on(own_command::run(
        command,
        args,
        body,
        &plan,
        environment,
        &sources,
    ));
    telemetry.shutdown();
    outcome.map_or_else(fail, |()| ExitCode::SUCCESS)
}

/// Runs `work` on this thread, and does not wait for what it leaves blocked.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = single_threaded().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

fn print(text: impl Display) -> ExitCode {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => fail(error),
        _ => ExitCode::SUCCESS,
    }
}

pub(super) fn fail(error: impl Display) -> ExitCode {
    let _ = writeln!(io::stderr(), "error: {error}");
    ExitCode::FAILURE
}

fn refuse(problems: &[Problem]) -> ExitCode {
    for problem in problems {
        fail(problem);
    }
    ExitCode::from(2)
}
