//! Judges a connection's parameters, whether the URL or a `PG*` variable gives them.
//!
//! Invariant: no value is logged or quoted. sqlx logs the parameters that it does not know, so it
//! is given none, and an error names a parameter only if that name is libpq's.

use std::fmt::Display;
use std::net::IpAddr;

use bosun_context::error::{Error, Result};
use percent_encoding::percent_decode_str;
use sqlx::postgres::PgSslMode;
use url::Url;

pub(super) const FORM: &str = "should read postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any of / ? # % @ \
                    inside a part percent-encoded";
pub(super) const ONE_HOST: &str = "names several hosts or ports, and sqlx connects to one; give a name that \
                        follows the primary, such as its Service's";

/// Each of these, and of [`UNSUPPORTED`], is read from its variable unless the URL has it.
const FROM_VARIABLES: &str = "host hostaddr port sslmode sslrootcert sslcert sslkey";
/// sqlx honours these, and reads their variables itself.
const SUPPORTED: &str = "application_name dbname options password statement-cache-capacity user";
/// These change neither where nor how safely it connects.
const HARMLESS: &str = "client_encoding connect_timeout fallback_application_name gsslib \
                        keepalives keepalives_count keepalives_idle keepalives_interval \
                        krbsrvname pgbouncer sslcompression tcp_user_timeout";
/// These do, and sqlx ignores them. With each are the values that ask for what it does anyway.
const UNSUPPORTED: [(&str, &[&str]); 23] = [
    ("channel_binding", &["disable", "prefer"]),
    ("gssdelegation", &["0"]),
    ("gssencmode", &["disable", "prefer"]),
    ("load_balance_hosts", &["disable"]),
    ("max_protocol_version", &["3.0", "3.2", "latest"]),
    ("min_protocol_version", &["3.0"]),
    ("oauth_client_id", &[]),
    ("oauth_issuer", &[]),
    ("passfile", &[]),
    ("replication", &["0", "false", "no", "off"]),
    ("require_auth", &[]),
    ("requirepeer", &[]),
    ("requiressl", &["0"]),
    ("service", &[]),
    ("ssl", &[]),
    ("ssl_max_protocol_version", &["TLSv1.3"]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("sslcertmode", &["allow"]),
    ("sslcrl", &[]),
    ("sslcrldir", &[]),
    ("sslnegotiation", &["postgres"]),
    ("sslsni", &["1"]),
    ("target_session_attrs", &["any"]),
];

pub(super) fn refuse(why: impl Display) -> Error {
    Error::internal(format!("the database URL {why}"))
}

/// What sqlx is not given as it stands.
#[derive(Default)]
pub(super) struct Parameters {
    pub(super) socket: Option<String>,
    pub(super) root_cert: Option<String>,
    pub(super) cert: Option<String>,
    pub(super) key: Option<String>,
    pub(super) has_ssl_mode: bool,
    for_sqlx: Vec<(String, String)>,
}

impl Parameters {
    /// Reads the URL's parts, then its parameters, which win, and then the variables for the rest.
    pub(super) fn read(
        url: &Url,
        has_host: bool,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let (mut given, mut in_url) = (Self::default(), Vec::new());
        let decode = |text| percent_decode_str(text).decode_utf8().or(Err(refuse(FORM)));
        let port = url.port().map(|port| port.to_string());
        for (name, part) in [
            ("user", Some(url.username())),
            ("password", url.password()),
            ("host", url.host_str().filter(|_| has_host)),
            ("port", port.as_deref()),
            ("dbname", url.path().strip_prefix('/')),
        ] {
            if let Some(part) = part.filter(|part| !part.is_empty()) {
                given.take(name, &decode(part)?).map_err(refuse)?;
                in_url.push(name.to_owned());
            }
        }
        // This is no HTML form, so a `+` is not a space.
        let pairs = url.query().unwrap_or_default().split('&');
        for (index, pair) in pairs.filter(|pair| !pair.is_empty()).enumerate() {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let (name, value) = (decode(name)?, decode(value)?);
            let name = canonical(&name);
            if !given.take(name, &value).map_err(refuse)? {
                return Err(refuse(format!(
                    "has a parameter, number {}, that neither libpq nor sqlx knows; check its \
                     spelling, and percent-encode any ? or & in the password",
                    index + 1
                )));
            }
            in_url.push(name.to_owned());
        }

        let names = (FROM_VARIABLES.split(' ')).chain(UNSUPPORTED.map(|(name, _)| name));
        for name in names.filter(|name| !in_url.iter().any(|own| own == name)) {
            if let Some(variable) = variable(name)
                && let Some(value) = env(&variable).filter(|value| !value.trim().is_empty())
            {
                let blame = |why| Error::internal(format!("the variable {variable} {why}"));
                given.take(name, value.trim()).map_err(blame)?;
            }
        }
        Ok(given)
    }

    /// A URL with only what sqlx reads as libpq does.
    pub(super) fn for_sqlx(&self) -> Result<Url> {
        Url::parse_with_params("postgres://", &self.for_sqlx).or(Err(refuse(FORM)))
    }

    /// Says whether the name is known. The error says what is wrong with the value.
    fn take(&mut self, name: &str, value: &str) -> Result<bool, String> {
        let is_in = |names: &str| names.split(' ').any(|known| known == name);
        let text = || Some(value.to_owned()).filter(|text| !text.is_empty());
        match name {
            "host" | "hostaddr" | "port" if value.contains(',') => return Err(ONE_HOST.into()),
            "host" if value.starts_with('/') => {
                // libpq looks a socket up in the password file as `localhost`.
                self.for_sqlx.push((name.into(), "localhost".into()));
                self.socket = text();
            }
            "sslrootcert" => self.root_cert = text(),
            "sslcert" => self.cert = text(),
            "sslkey" => self.key = text(),
            // It matters only for an encrypted key, which is refused.
            "sslpassword" => {}
            _ if is_in(HARMLESS) => {}
            _ if is_in(FROM_VARIABLES)
                || is_in(SUPPORTED)
                || name.starts_with("options[") && name.ends_with(']') =>
            {
                self.check_supported(name, value)?;
                self.for_sqlx.push((name.into(), value.into()));
            }
            _ => return check_unsupported(name, value),
        }
        Ok(true)
    }

    /// In a variable, sqlx would pass over a value that it cannot read.
    fn check_supported(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        match name {
            "host" => self.socket = None,
            "hostaddr" => {
                (value.parse::<IpAddr>()).or(Err("has a hostaddr that is no IP address"))?;
            }
            "port" => _ = (value.parse::<u16>()).or(Err("has a port that is not 0 to 65535"))?,
            "sslmode" => {
                value.parse::<PgSslMode>().or(Err(
                    "has an unknown sslmode; use disable, allow, prefer, require, verify-ca or \
                     verify-full",
                ))?;
                self.has_ssl_mode = true;
            }
            _ => {}
        }
        Ok(())
    }
}

/// libpq's name for a parameter that sqlx has other names for.
fn canonical(name: &str) -> &str {
    match name {
        "ssl-mode" => "sslmode",
        "ssl-root-cert" | "ssl-ca" => "sslrootcert",
        "ssl-cert" => "sslcert",
        "ssl-key" => "sslkey",
        _ => name,
    }
}

/// The variable from which libpq takes a parameter.
fn variable(name: &str) -> Option<String> {
    match name {
        // sqlx honours `PGPASSFILE`, and the others have no variable.
        "passfile" | "oauth_client_id" | "oauth_issuer" | "replication" | "ssl" => None,
        _ => Some(format!("PG{}", name.replace('_', "").to_uppercase())),
    }
}

fn check_unsupported(name: &str, value: &str) -> Result<bool, String> {
    let Some((name, allowed)) = UNSUPPORTED.iter().find(|(known, _)| *known == name) else {
        return Ok(false);
    };
    if value.is_empty() || allowed.iter().any(|one| one.eq_ignore_ascii_case(value)) {
        return Ok(true);
    }
    let remedy = match (*name, allowed.last()) {
        ("ssl" | "requiressl", _) => "use sslmode instead".into(),
        ("channel_binding", _) => {
            "remove it, and set sslmode=verify-full, which also keeps out a false server".into()
        }
        ("passfile", _) => "set PGPASSFILE instead".into(),
        (_, Some(allowed)) => format!("remove it, or set it to {allowed}"),
        (_, None) => "remove it".into(),
    };
    Err(format!(
        "has {name}, which sqlx cannot honour, and which would change where or how safely it \
         connects; {remedy}"
    ))
}
