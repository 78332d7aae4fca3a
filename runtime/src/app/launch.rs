//! From variables to a plan: all that is decided before a thread starts or a port opens.

use std::sync::Arc;

use bosun_config::{BOSUN_CONFIG, Environment, Io, Loaded, Problem, Settings};
use bosun_engine::net::{self, Certificates};
use bosun_engine::os;
use bosun_engine::plan::{self, Host, Plan};
use serde::de::DeserializeOwned;

use super::Identity;

pub(crate) struct Launch {
    pub(super) identity: Identity,
    pub(super) environment: Environment,
    pub(super) settings: Settings,
    pub(super) host: Host,
    pub(super) plan: Plan,
    pub(super) tls: Option<Arc<Certificates>>,
    /// What the settings files held just before they were loaded, to tell when they change.
    pub(super) config_texts: Option<Vec<String>>,
    /// Loads the settings again, checking the service's own against their type.
    pub(super) reload: fn(&Environment, &Identity) -> (Settings, Vec<Problem>),
}

/// The settings and the plan, as far as they could be made, with every problem in either.
pub(super) fn load<S: DeserializeOwned>(
    identity: &Identity,
    environment: &Environment,
) -> (Loaded<S>, Host, Option<Plan>) {
    let mut loaded = bosun_config::load::<S>(environment, &identity.declared);
    os::files::raise_limit();
    // Some seccomp profiles kill the process for asking, so it asks only when it must.
    let io_uring = match loaded.settings.io {
        Io::Epoll => Ok(()),
        _ => net::probe_io_uring(),
    };
    let host = Host::detect(environment, io_uring);
    let plan = plan::plan(&loaded.settings, &host)
        .map_err(|problems| loaded.problems.extend(problems))
        .ok();
    (loaded, host, plan)
}

impl Launch {
    pub(crate) fn prepare<S: DeserializeOwned>(
        identity: &Identity,
        environment: &Environment,
    ) -> Result<(Self, S), Vec<Problem>> {
        let config_file = environment.non_empty(BOSUN_CONFIG.variable());
        let config_texts = config_file.and_then(|path| bosun_config::settings_texts(path.as_ref()));
        let (loaded, host, plan) = load::<S>(identity, environment);
        let (settings, mut problems) = (loaded.settings, loaded.problems);
        let tls = settings.tls().as_ref().map(Certificates::load).transpose();
        let tls = tls.map_err(|problem| problems.push(problem));
        match (plan, loaded.app, tls) {
            (Some(plan), Some(app), Ok(tls)) if problems.is_empty() => {
                let launch = Self {
                    identity: identity.clone(),
                    environment: environment.clone(),
                    settings,
                    host,
                    plan,
                    tls: tls.map(Arc::new),
                    config_texts,
                    reload: |environment, identity| {
                        let loaded = bosun_config::load::<S>(environment, &identity.declared);
                        (loaded.settings, loaded.problems)
                    },
                };
                Ok((launch, app))
            }
            _ => Err(problems),
        }
    }
}
