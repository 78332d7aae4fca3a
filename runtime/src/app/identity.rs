//! What is known of a service without running its set-up.

use std::sync::Arc;

use bosun_config::{Declared, Environment, Settings};
use bosun_diagnostics::Stacks;
use bosun_engine::plan::Plan;
use bosun_telemetry::{Layers, MetricSource, StartExporter, Telemetry};

const EXPORTER: Option<StartExporter> = cfg_select! {
    feature = "otlp" => Some(bosun_otlp::start),
    _ => None,
};

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub(super) name: &'static str,
    pub(super) version: &'static str,
    pub(super) declared: Declared,
    pub(crate) layers: Layers,
}

impl Identity {
    pub(super) fn start_telemetry(
        &self,
        settings: &Settings,
        env: &Environment,
        plan: &Plan,
    ) -> Telemetry {
        bosun_telemetry::init(
            (self.name, self.version),
            &self.layers,
            settings,
            env,
            Stacks::new(plan.memory_limit),
            EXPORTER,
        )
    }

    /// Introduces the service to the optional crates that count its work, and returns their metrics.
    /// Outbound calls and database pools belong to this service for as long as the result is kept.
    #[cfg_attr(
        not(any(feature = "client", feature = "postgres")),
        expect(unused_variables)
    )]
    pub(super) fn register(
        &self,
        settings: &Settings,
        reactors: usize,
    ) -> Vec<Arc<dyn MetricSource>> {
        vec![
            #[cfg(feature = "client")]
            bosun_client::Caller::register((self.name, self.version), settings, reactors),
            #[cfg(feature = "postgres")]
            bosun_postgres::Databases::register(settings, reactors),
        ]
    }
}
