//! The database URL and the `PG*` variables, read by libpq's rules where sqlx's are laxer.
//!
//! Invariant: no part of the URL is logged or quoted.

use std::path::Path;
use std::time::Duration;

use bosun_config::Secret;
use bosun_context::error::Result;
use bosun_engine::pem::Pem;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use super::parameters::{FORM, ONE_HOST, Parameters, refuse};

/// libpq's default `sslrootcert`, below the user's home.
const DEFAULT_ROOT_CERT: &str = ".postgresql/root.crt";
const NO_VERIFY_CA: &str = "which sqlx cannot do safely; use sslmode=verify-full, with a name \
                            from the server's certificate as the host, and hostaddr if that name \
                            does not lead to the server";

pub(super) struct DatabaseUrl {
    /// Has no certificates. A Unix socket's folder is its host.
    options: PgConnectOptions,
    root_cert: Option<PemSource>,
    /// The certificate and its key.
    identity: Option<[PemSource; 2]>,
}

/// A file's name or, as sqlx allows, the PEM text itself.
struct PemSource(String);

impl PemSource {
    fn is_inline(&self) -> bool {
        self.0.trim_start().starts_with("-----BEGIN")
    }

    /// Blocks.
    fn read(&self) -> std::io::Result<Pem> {
        match self.is_inline() {
            true => Ok(Pem::new(self.0.as_bytes())),
            false => Pem::read(&self.0),
        }
    }
}

impl DatabaseUrl {
    pub(super) fn parse(secret: &Secret) -> Result<Self> {
        Self::parse_with(secret, |name| std::env::var(name).ok())
    }

    fn parse_with(secret: &Secret, env: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let text = secret.expose().trim();
        // sqlx would read `db:5432/orders` as a URL with no host, and try localhost.
        let after_scheme = (text.strip_prefix("postgres://"))
            .or(text.strip_prefix("postgresql://"))
            .ok_or_else(|| refuse(FORM))?;
        let authority = after_scheme.split(['/', '?']).next().unwrap_or_default();
        let host = authority.rsplit('@').next().unwrap_or_default();
        if host.contains(',') {
            return Err(refuse(ONE_HOST));
        }
        // libpq takes a user or a port with no host, and `Url` does not.
        let has_host = !host.is_empty() && !host.starts_with(':');
        let at = text.len() - after_scheme.len() + authority.len() - host.len();
        let stand_in = if has_host { "" } else { "none" };
        // With a bare / or # in the password, its start would be taken for the port.
        let url = Url::parse(&format!("{}{stand_in}{}", &text[..at], &text[at..])).ok();
        let url = url.filter(|url| url.fragment().is_none());
        let url = url.filter(|url| !url.path().contains('@'));
        let url = url.ok_or_else(|| refuse(FORM))?;

        let given = Parameters::read(&url, has_host, &env)?;
        let options = PgConnectOptions::from_url(&given.for_sqlx()?);
        let mut options = options.map_err(|_| refuse(FORM))?;
        if let Some(folder) = &given.socket {
            options = options.host(folder);
        }
        let mut root_cert = given.root_cert.or_else(|| {
            let file = Path::new(&env("HOME")?).join(DEFAULT_ROOT_CERT);
            file.exists().then(|| file.display().to_string())
        });
        let is_system = root_cert.take_if(|root| root == "system").is_some();
        let mode = match options.get_ssl_mode() {
            PgSslMode::VerifyFull => PgSslMode::VerifyFull,
            _ if is_system && given.has_ssl_mode => {
                return Err(refuse(
                    "has sslrootcert=system, which needs sslmode=verify-full",
                ));
            }
            _ if is_system => PgSslMode::VerifyFull,
            // libpq trusts only `sslrootcert` here. sqlx would verify nothing with `require`. With
            // `verify-ca` it trusts the system's authorities too, so anybody's public certificate
            // would pass.
            PgSslMode::Require if root_cert.is_some() => {
                return Err(refuse(format!(
                    "has sslmode=require with an sslrootcert, which may be ~/{DEFAULT_ROOT_CERT}. \
                     That means verify-ca, {NO_VERIFY_CA}"
                )));
            }
            PgSslMode::VerifyCa => {
                return Err(refuse(format!("has sslmode=verify-ca, {NO_VERIFY_CA}")));
            }
            // libpq turns to TLS if the server insists, and sqlx never would.
            PgSslMode::Allow => PgSslMode::Prefer,
            mode => mode,
        };
        let identity = match (given.cert, given.key) {
            (Some(cert), Some(key)) => Some([cert, key].map(PemSource)),
            (None, None) => None,
            _ => return Err(refuse("needs both sslcert and sslkey, or neither")),
        };
        if let Some([_, key]) = &identity
            && String::from_utf8_lossy(key.read().unwrap_or_default().as_bytes())
                .contains("ENCRYPTED")
        {
            return Err(refuse(
                "names an encrypted sslkey, and sqlx cannot honour sslpassword; give it an \
                 unencrypted key",
            ));
        }
        // PgBouncer refuses this parameter, and PostgreSQL has not needed it since 12.
        let options = options.ssl_mode(mode).extra_float_digits(None);
        Ok(Self {
            // sqlx's line about a slow query has no limit on its rate, and shows values.
            options: options.log_slow_statements(log::LevelFilter::Off, Duration::MAX),
            root_cert: root_cert.map(PemSource),
            identity,
        })
    }

    /// Options that read the certificates afresh.
    pub(super) fn options(&self) -> PgConnectOptions {
        let mut options = self.options.clone();
        options = match &self.root_cert {
            Some(pem) if pem.is_inline() => options.ssl_root_cert_from_pem(pem.0.clone().into()),
            Some(file) => options.ssl_root_cert(&file.0),
            // sqlx would take the variable's `system` for a file's name.
            None if std::env::var_os("PGSSLROOTCERT").is_some() => {
                options.ssl_root_cert_from_pem(Vec::new())
            }
            None => options,
        };
        if let Some([cert, key]) = &self.identity {
            options = match cert.is_inline() {
                true => options.ssl_client_cert_from_pem(&cert.0),
                false => options.ssl_client_cert(&cert.0),
            };
            options = match key.is_inline() {
                true => options.ssl_client_key_from_pem(&key.0),
                false => options.ssl_client_key(&key.0),
            };
        }
        options
    }

    /// What its certificate files hold now. Blocks.
    pub(super) fn certificates(&self) -> Vec<Option<Pem>> {
        let sources = self.root_cert.iter().chain(self.identity.iter().flatten());
        sources.map(|source| source.read().ok()).collect()
    }
}

#[cfg(test)]
mod tests;
