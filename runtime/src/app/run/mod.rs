//! A service's life, from its first open port to its last shutdown hook. Runs on the main thread.
//!
//! A service is [`Bound`] once its ports are open, [`Prepared`] once its set-up has returned, and
//! [`Running`] once it serves. Each stage is made from the one before. The [`Foundation`] under
//! them lasts from before the set-up until after the shutdown hooks.

mod bound;
mod drain;
mod foundation;
mod prepared;
mod running;

use bosun_context::error::Result;
use bosun_telemetry::Telemetry;

use self::bound::Bound;
use self::foundation::{Foundation, Shared};
use self::prepared::Prepared;
use self::running::Running;
pub(crate) use self::running::Started;
use super::Launch;
use super::app_thread::Setup;
use super::signals::Controls;

pub(crate) async fn run(
    launch: Launch,
    setup: Setup,
    telemetry: Option<&Telemetry>,
    controls: Controls,
    on_ready: impl FnOnce(Started),
) -> Result<()> {
    announce(&launch);
    let shared = Shared::new(&launch);
    // Before the set-up, so that early clients wait in the queue and a slow start answers probes.
    let bound = Bound::open(&launch, &shared)?;
    let mut foundation = Foundation::start(&launch, shared, setup)?;

    let outcome = async {
        let preparing = Prepared::wait_for(bound, &mut foundation);
        let Some(prepared) = controls.stop.run_until_cancelled(preparing).await else {
            return Ok(());
        };
        let (running, started) = Running::start(prepared?, &launch, &mut foundation)?;
        on_ready(started);
        running.serve(&controls, telemetry).await
    }
    .await;

    foundation.stop().await;
    outcome
}

fn announce(Launch { identity, plan, .. }: &Launch) {
    let pools = Vec::from_iter(plan.pools.iter().map(ToString::to_string));
    tracing::info!(
        service = identity.name,
        version = identity.version,
        model = %plan.model,
        io = %plan.backend,
        bosses = plan.bosses,
        workers = %plan.workers,
        pools = pools.join("; "),
        memory_budget = plan.memory_budget,
        max_connections = plan.max_connections,
        "starting"
    );
    for reason in &plan.reasons {
        tracing::info!("{reason}");
    }
}
