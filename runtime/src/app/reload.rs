//! Takes up changes to the settings file and the certificates while the service runs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bosun_config::{Problem, Settings, settings_texts};
use bosun_engine::stats::Stats;
use bosun_engine::{Pools, plan};
use bosun_telemetry::Telemetry;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::Launch;

/// Files are read and compared, which sees an edit, a rename and Kubernetes' symlink swap alike.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A changed file must stay as it is for this long.
const SETTLE: Duration = Duration::from_millis(500);
const EMPTY: &str = "the file is empty; to go back to the defaults, leave a comment in it";

pub(super) struct Reloader<'a> {
    launch: &'a Launch,
    pools: &'a mut Pools,
    stats: &'a Arc<Stats>,
    telemetry: Option<&'a Telemetry>,
}

impl<'a> Reloader<'a> {
    pub(super) fn new(
        launch: &'a Launch,
        pools: &'a mut Pools,
        stats: &'a Arc<Stats>,
        telemetry: Option<&'a Telemetry>,
    ) -> Self {
        Self {
            launch,
            pools,
            stats,
            telemetry,
        }
    }

    /// Reloads when a file changes, or when asked. A slow disk does not hold up the main thread.
    pub(super) async fn run(mut self, asked: &Notify) -> Infallible {
        let launch = self.launch;
        let watches = launch.settings.config_file.is_some() || launch.tls.is_some();
        let mut seen = launch.config_texts.clone();
        loop {
            let is_asked = tokio::select! {
                () = asked.notified() => true,
                () = sleep(POLL_INTERVAL), if watches => false,
            };
            let (tls, path) = (launch.tls.clone(), launch.settings.config_file.clone());
            let (load, identity) = (launch.reload, launch.identity.clone());
            let (environment, known) = (launch.environment.clone(), seen.clone());
            let stats = Arc::clone(self.stats);
            let look = spawn_blocking(move || {
                if let Some(is_usable) = tls.and_then(|tls| tls.reload()) {
                    stats.certificate_refused.set((!is_usable).into());
                }
                let read = || settings_texts(path.as_ref()?);
                let text = read();
                if !is_asked && text == known {
                    return None;
                }
                let loaded = load(&environment, &identity);
                std::thread::sleep(SETTLE);
                // A file that is still being written is looked at again later.
                (read() == text).then_some((text, loaded))
            });
            let Ok(Some((text, loaded))) = look.await else {
                continue;
            };
            let outcome = match text.iter().flatten().any(|text| text.trim().is_empty()) {
                true => Err(EMPTY.into()),
                false => self.apply(loaded),
            };
            self.stats.settings_refused.set(outcome.is_err().into());
            if let Err(error) = outcome {
                tracing::error!(error, "settings not reloaded");
            }
            seen = text;
        }
    }

    fn apply(&mut self, (settings, mut problems): (Settings, Vec<Problem>)) -> Result<(), String> {
        let plan = plan::plan(&settings, &self.launch.host).map_err(|more| problems.extend(more));
        let (Ok(plan), []) = (plan, problems.as_slice()) else {
            return Err(Vec::from_iter(problems.iter().map(Problem::to_string)).join("\n"));
        };
        if let Err(error) = self.pools.resize(&plan.pools) {
            tracing::error!(%error, "a pool has fewer threads than it was asked for");
        }
        let variables = self.launch.settings.needing_restart(&settings).join(", ");
        if !variables.is_empty() {
            tracing::warn!(variables, "these changes need a restart");
        }
        let pools = self.pools.all().map(|pool| {
            let (threads, queue) = pool.size();
            format!("{}: {threads} threads, queue of {queue}", pool.stats().name)
        });
        let (pools, log_filter) = (Vec::from_iter(pools).join("; "), &settings.log_filter);
        // Under the more verbose of the old and the new filter, this line would be seen.
        let announce = || tracing::info!(pools, log_filter, "settings reloaded");
        let announced = tracing::enabled!(tracing::Level::INFO).then(announce);
        if let Some(telemetry) = self.telemetry {
            telemetry.set_filter(log_filter);
        }
        announced.unwrap_or_else(announce);
        Ok(())
    }
}
