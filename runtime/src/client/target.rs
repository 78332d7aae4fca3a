//! An upstream's address, as people write it.

use std::fmt;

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
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::config::tests::seeded())]

        #[test]
        fn an_address_is_refused_or_survives_being_shown(
            text in r"( |dns:///|https?://)?([a-z.-]{0,6}|\[[:1f]{2,5}\]|[ -~]{0,6})(:[0-9]{0,6})?/?",
        ) {
            if let Ok(target) = Target::parse(&text) {
                let again = Target::parse(&target.to_string()).unwrap();
                assert_eq!((again.host, again.port), (target.host, target.port));
            }
        }
    }

    #[test]
    fn an_address_needs_no_scheme() {
        for (address, want, tls) in [
            ("catalog:7070", "catalog:7070", false),
            (" catalog.shop.svc:7070\n", "catalog.shop.svc:7070", false),
            ("dns:///catalog:7070", "catalog:7070", false),
            ("[::1]:7070", "[::1]:7070", false),
            ("catalog", "catalog:80", false),
            ("HTTPS://api.example.com/v2", "api.example.com:443", true),
        ] {
            let target = Target::parse(address).unwrap();
            assert_eq!((target.to_string().as_str(), target.is_tls()), (want, tls));
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_its_secrets() {
        for address in [
            "",
            ":7070",
            "/run/x",
            "a:70700",
            "a b:1",
            "ftp://a",
            "me:hunter2@a",
            "a?k=hunter2",
        ] {
            let error = Target::parse(address).unwrap_err();
            assert!(
                error.contains("catalog:7070") && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
