//! A snapshot of environment variables, so that tests need not change the process's own.

use std::collections::BTreeMap;

/// Variables by name. It has no `Debug`, because it holds secrets.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// Bytes that are not UTF-8 become U+FFFD, which loading refuses in any setting.
    pub fn from_process() -> Self {
        std::env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
            .collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The trimmed value, unless that is empty.
    pub fn non_empty(&self, name: &str) -> Option<&str> {
        self.get(name)
            .map(str::trim)
            .filter(|value| !value.is_empty())
    }

    /// The variables that start with `prefix`, but for those Kubernetes injects for Services.
    pub(super) fn prefixed(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .filter(move |(name, _)| name.starts_with(prefix) && !self.is_service_link(name))
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// A Service `x` brings `X_PORT=tcp://…`, `X_PORT_80_TCP*`, `X_SERVICE_HOST` and
    /// `X_SERVICE_PORT*` to every pod in its namespace.
    fn is_service_link(&self, name: &str) -> bool {
        let is_link_url = |name: &str| {
            let scheme = self.get(name).and_then(|value| value.split_once("://"));
            matches!(scheme, Some(("tcp" | "udp" | "sctp", _)))
        };
        let words: Vec<_> = name.split('_').collect();
        let names_a_port = words.windows(3).any(|words| {
            matches!(words, ["PORT", port, "TCP" | "UDP" | "SCTP"] if port.parse::<u16>().is_ok())
        });
        // A service may well have a setting called `mail_service_host`; Bosun has none.
        let names_a_service = name
            .strip_suffix("_SERVICE_HOST")
            .or_else(|| Some(name.rsplit_once("_SERVICE_PORT")?.0))
            .is_some_and(|x| x.starts_with("BOSUN") || is_link_url(&format!("{x}_PORT")));
        names_a_port || names_a_service || (name.ends_with("_PORT") && is_link_url(name))
    }
}

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().collect())
    }
}
