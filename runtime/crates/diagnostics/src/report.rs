//! What `/debug/threads.json` answers: the plan, and what each part of the plan did in one second.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bosun_config::Settings;
use bosun_engine::os::clock;
use bosun_engine::plan::Plan;
use bosun_telemetry::{Metrics, Observed};
use serde::Serialize;
use tokio::sync::Mutex;
use tokio::task::{JoinError, spawn_blocking};

use super::measurements::{CpuBound, LOOK_EVERY, Measurements, PoolLooks};
use super::verdict::{self, Verdict};
use super::window::{Totals, Window};

const WINDOW: Duration = Duration::from_secs(1);

/// Makes the reports of one service.
pub(super) struct Observer {
    service: Arc<Observed>,
    /// The lock keeps any number of clients to one reading thread.
    metrics: Arc<Mutex<Metrics>>,
    bound_by: CpuBound,
    started: SystemTime,
}

#[derive(Serialize)]
pub(super) struct Report {
    service: &'static str,
    /// Tells the page that the service has restarted.
    started: String,
    /// Why `/readyz` fails, if it does.
    unready: Option<String>,
    /// How much longer a profile will be recorded, if one is being taken.
    profile_seconds_left: Option<u64>,
    bottleneck: Verdict,
    #[serde(flatten)]
    load: Measurements,
    plan: Plan,
}

impl Observer {
    pub(super) fn new(service: Arc<Observed>, metrics: Metrics, settings: &Settings) -> Self {
        let is_below_cores = service.plan.budget < service.host.cpus.len() as f64;
        let bound_by = if service.host.quota.is_some() || settings.cpu_limit.is_some() {
            CpuBound::Limit
        } else if is_below_cores {
            CpuBound::Request
        } else {
            CpuBound::Machine
        };
        Self {
            service,
            metrics: Arc::new(Mutex::new(metrics)),
            bound_by,
            started: clock::system_time(),
        }
    }

    /// Watches the service for a second, so that no history is kept while nobody has the page open.
    pub(super) async fn report(&self) -> Result<Report, JoinError> {
        let (service, start) = (&*self.service, self.totals().await?);
        let mut looks = vec![PoolLooks::default(); service.stats.pools.len()];
        let count = WINDOW.div_duration_f64(LOOK_EVERY).round();
        for look in 1..=count as u32 {
            tokio::time::sleep_until((start.at + LOOK_EVERY * look).into()).await;
            for (seen, pool) in looks.iter_mut().zip(&service.stats.pools) {
                seen.running += pool.running.get() as f64 / count;
                seen.queued += pool.queued.get() as f64 / count;
            }
        }
        let end = self.totals().await?;
        let window = Window { start, end };
        let load = Measurements::new(&window, service, self.bound_by, &looks);
        Ok(Report {
            service: service.name,
            started: humantime::format_rfc3339_millis(self.started).to_string(),
            unready: service.lifecycle.readiness().err(),
            profile_seconds_left: super::profile::seconds_left(),
            bottleneck: verdict::of(&load),
            load,
            plan: service.plan.clone(),
        })
    }

    async fn totals(&self) -> Result<Totals, JoinError> {
        let metrics = Arc::clone(&self.metrics).lock_owned().await;
        let service = Arc::clone(&self.service);
        spawn_blocking(move || Totals::read(&metrics, &service.host.cpus)).await
    }
}
