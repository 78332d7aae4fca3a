//! What is known of a service without running its set-up.

use bosun_config::{Declared, Environment, Settings};
use bosun_diagnostics::Stacks;
use bosun_engine::plan::Plan;
use bosun_telemetry::{Layers, Telemetry};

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
        let stacks = Stacks::new(plan.memory_limit);
        bosun_telemetry::init(
            (self.name, self.version),
            &self.layers,
            settings,
            env,
            stacks,
        )
    }

    /// Tells outbound calls whose they are, for as long as the result is kept.
    #[cfg(feature = "client")]
    pub(super) fn register_caller(
        &self,
        settings: &Settings,
        reactors: usize,
    ) -> impl Sized + use<> {
        bosun_client::Caller::register((self.name, self.version), settings, reactors)
    }
}
