//! Runs one of the service's own commands. It has the `app` thread, so the main thread hears a
//! signal whatever the command does.

use std::fmt;
use std::sync::Arc;

use bosun_config::{Environment, Io, Model, Pin, Problem, Settings};
use bosun_context::error::{Error, Result};
use bosun_context::trace::{Trace, conventions};
use bosun_context::{Pool, RequestContext, RequestId, RequestScope, Route};
use bosun_engine::lifecycle::Lifecycle;
use bosun_engine::os::clock::Moment;
use bosun_engine::plan::{self, Host, Plan};
use bosun_engine::stats::Stats;
use bosun_engine::{Pools, Threads, single_threaded};
use bosun_telemetry::{MetricSource, Metrics};
use futures_util::future::LocalBoxFuture;
use http::{HeaderMap, HeaderName};
use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use tokio::sync::oneshot;

use super::pools::PoolHandles;
use super::signals::Signals;
use super::tasks::guarded;

/// What a command that was added with [`Service::command_with`](crate::Service::command_with) is
/// given besides its settings.
#[derive(Clone)]
pub struct CommandContext {
    pub(super) args: Vec<String>,
    pools: PoolHandles,
}

impl CommandContext {
    /// The arguments after the command's name.
    pub fn args(&self) -> &[String] {
        &self.args
    }

    /// The pool for blocking work that has no pool of its own.
    pub fn business(&self) -> Pool {
        self.pools.business()
    }

    /// A pool that was declared with [`Service::pool`](crate::Service::pool).
    pub fn pool(&self, name: &str) -> Result<Pool> {
        self.pools.named(name)
    }
}

impl fmt::Debug for CommandContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandContext").finish_non_exhaustive()
    }
}

pub(super) type Body =
    Box<dyn FnOnce(CommandContext) -> LocalBoxFuture<'static, Result<()>> + Send>;

/// A command shares the service's settings and not its pod, so only the pools' sizes carry over.
pub(super) fn plan(settings: &Settings, environment: &Environment) -> Result<Plan, Vec<Problem>> {
    let mut settings = settings.clone();
    (settings.model, settings.io, settings.pin) = (Model::BossWorker, Io::Epoll, Pin::Off);
    settings.max_connections = Some(1);
    plan::plan(&settings, &Host::detect(environment, Ok(())))
}

/// Runs `body` under a span of its own, and logs its failure.
pub(super) async fn run(
    command: &'static str,
    args: Vec<String>,
    body: Body,
    plan: &Plan,
    environment: &Environment,
    sources: &[Arc<dyn MetricSource>],
) -> Result<()> {
    let request = Arc::new(context(command, environment));
    let mut scope = RequestScope::new(Arc::clone(&request));
    let outcome = run_in(scope.clone(), args, body, plan, sources).await;
    if let Err(error) = &outcome {
        scope.enter(|| tracing::error!(command, %error, "command failed"));
    }
    if let Some(span) = request.trace.span() {
        if let Err(error) = &outcome {
            span.fail(conventions::code_name(error.kind()));
        }
        span.end();
    }
    outcome
}

async fn run_in(
    scope: RequestScope,
    args: Vec<String>,
    body: Body,
    plan: &Plan,
    sources: &[Arc<dyn MetricSource>],
) -> Result<()> {
    // As process 1 of a container, it would otherwise ignore SIGTERM.
    let signals = Signals::install()?;
    let pool_names = plan.pools.iter().map(|pool| pool.name.as_str());
    let stats = Arc::new(Stats::new(0, pool_names, []));
    Metrics::start_for_command(Arc::clone(&stats), sources.to_vec());
    let threads = Threads::new(Lifecycle::default(), Arc::clone(&stats));
    let runtime = single_threaded().build()?;
    let handle = runtime.handle().clone();
    let pools = Pools::start(&plan.pools, &stats, threads.clone(), handle)?;
    let context = CommandContext {
        args,
        pools: PoolHandles::new(&pools),
    };

    let (finish, finished) = oneshot::channel();
    threads.spawn("app".into(), move |threads| {
        runtime.block_on(async {
            let work = bosun_context::scope(scope, guarded(async { body(context).await }));
            tokio::select! {
                outcome = work => drop(finish.send(outcome)),
                () = threads.stopped() => {}
            }
        });
        runtime.shutdown_background();
    })?;
    let stop = signals.controls().stop;
    let outcome = tokio::select! {
        outcome = finished => outcome?,
        () = stop.cancelled() => Err(Error::internal("interrupted by a signal")),
        _ = signals.listen() => Err(Error::internal("interrupted by a signal")),
    };
    drop(pools);
    threads.stop().await;
    outcome
}

/// A scheduler or a CI job passes its trace in OpenTelemetry's environment carriers.
fn context(command: &str, environment: &Environment) -> RequestContext {
    let carrier = |name: &'static str| {
        let value = environment.get(&name.to_uppercase())?.parse().ok()?;
        Some((HeaderName::from_static(name), value))
    };
    let carriers = ["traceparent", "tracestate", "baggage"];
    let headers = HeaderMap::from_iter(carriers.into_iter().filter_map(carrier));
    let id = RequestId::of(&headers);
    let trace = Trace::begin(SpanKind::Internal, Some(&headers));
    if let Some(span) = trace.span() {
        span.rename(command.to_owned());
        span.set([KeyValue::new("request_id", id.to_string())]);
    }
    let request = RequestContext::new(id, trace, Moment::now(), None);
    request.route.set(Route::Task(command.into()));
    request
}
