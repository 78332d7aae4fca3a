//! Named listeners, as a service's code declares them.

use std::net::SocketAddr;
use std::time::Duration;

use super::problem::Problem;
use super::setting::{Setting, in_variable};

/// The name of the listener that `BOSUN_LISTEN` binds.
pub(super) const HTTP: &str = "http";

/// A port for a protocol of the service's own, which `App::listen` serves.
///
/// ```
/// let service = bosun::service!().listener(bosun::ListenerSpec::new("redis", 6379));
/// ```
#[derive(Clone, Debug)]
#[must_use = "a listener exists only once it is given to `Service::listener`"]
pub struct ListenerSpec {
    pub(super) name: String,
    pub(super) port: u16,
    pub(super) idle_timeout: Option<Duration>,
}

impl ListenerSpec {
    /// A listener on `port`, at the IP address of `BOSUN_LISTEN`. `BOSUN_LISTEN_<NAME>` moves it.
    pub fn new(name: impl Into<String>, port: u16) -> Self {
        Self {
            name: name.into(),
            port,
            idle_timeout: None,
        }
    }

    /// Replaces `BOSUN_IDLE_TIMEOUT`, for a protocol whose clients stay silent for longer.
    /// [`Duration::MAX`] is no timeout.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = Some(timeout);
        self
    }
}

/// A port for the service's own traffic, as its settings give it.
#[derive(Clone, Debug)]
pub struct ListenerSettings {
    pub name: String,
    /// What sets the address.
    pub setting: Setting,
    pub address: SocketAddr,
    pub tls: bool,
    pub idle_timeout: Duration,
}

/// Mistakes in the declarations themselves.
pub(super) fn problems(listeners: &[ListenerSpec]) -> Vec<Problem> {
    let fits_a_variable = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let problem = |(index, listener): (usize, &ListenerSpec)| {
        let variable = in_variable(&listener.name);
        let advice = if listener.name.is_empty() || !listener.name.chars().all(fits_a_variable) {
            "its name becomes part of a variable's; use letters, digits, `-` and `_`"
        } else if listener.name.eq_ignore_ascii_case(HTTP) {
            "that is the name of the built-in listener; choose another"
        } else if listeners[..index]
            .iter()
            .any(|l| in_variable(&l.name) == variable)
        {
            "is declared twice; give each listener its own name"
        } else if (listeners.iter()).any(|other| in_variable(&other.name) + "_TLS" == variable) {
            "its variable is another listener's TLS switch; choose another name"
        } else {
            return None;
        };
        let subject = format!("the listener {:?}", listener.name);
        Some(Problem::about(&subject, advice))
    };
    listeners.iter().enumerate().filter_map(problem).collect()
}
