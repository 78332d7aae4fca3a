//! An upstream's address, as people write it.

use std::fmt;
use std::net::IpAddr;

use bosun_config::is_loopback;
use reqwest::Url;

#[derive(Clone, Debug)]
pub(super) struct Target {
    pub(super) url: Url,
    /// A name, or an IP address without brackets.
    pub(super) host: String,
    pub(super) port: u16,
}

impl Target {
    pub(super) fn parse(address: &str) -> Result<Self, String> {
        const FORM: &str = "write it like catalog:7070 or https://api.example.com";
        // Neither a login nor a query is echoed: either may be a secret.
        if address.contains(['@', '?', '#']) {
            return Err(format!(
                "an upstream's address has a login, a query or a fragment; add those to each call, and {FORM}"
            ));
        }
        let refuse = |cause: &dyn fmt::Display| {
            format!("{address:?} is not an upstream's address ({cause}); {FORM}")
        };
        // `dns:///` is how other gRPC libraries are told to balance.
        let text = address.trim().trim_start_matches("dns:///");
        if text.starts_with('/') {
            return Err(refuse(&"it has no host"));
        }
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{text}")).map_err(|error| refuse(&error))?;
        match (url.scheme(), url.host_str(), url.port_or_known_default()) {
            ("http" | "https", Some(host), Some(port)) => Ok(Self {
                host: host.trim_matches(['[', ']']).to_owned(),
                port,
                url,
            }),
            _ => Err(refuse(&"the scheme is not http or https")),
        }
    }

    pub(super) fn is_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// Whether the address shows that it is this machine's, a Service's or a pod's. A name such as
    /// `catalog.shop` does not: it could as well be a third party's.
    pub(super) fn is_in_cluster(&self) -> bool {
        let name = self.host.trim_end_matches('.');
        is_loopback(name)
            || match name.parse().map(|ip: IpAddr| ip.to_canonical()) {
                // Some clusters number their pods from 100.64.0.0/10.
                Ok(IpAddr::V4(ip)) => ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]),
                Ok(IpAddr::V6(ip)) => ip.is_unique_local(),
                Err(_) => {
                    !name.contains('.')
                        || name.ends_with(".svc")
                        || name.ends_with(".cluster.local")
                }
            }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}",
            self.url.host_str().unwrap_or_default(),
            self.port
        )
    }
}

#[cfg(test)]
mod tests;
