//! The options of a client, and the TLS configuration that follows from them.

use std::fmt;
use std::time::Duration;

use axum::BoxError;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::grpc::{Channel, system_resolver};
use super::http::Http;
use super::target::Target;
use crate::error::{Error, Result};

/// Builds a client with options. [`grpc`](super::grpc()) and [`http`](super::http()) take none.
///
/// ```
/// # use std::time::Duration;
/// let reports = bosun::client::Upstream::new("reports:8080")
///     .timeout(Duration::from_secs(120))
///     .http()?;
/// # Ok::<(), bosun::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "finish it with `.grpc()` or `.http()`"]
pub struct Upstream {
    address: String,
    timeout: Duration,
    authorities: Option<Vec<u8>>,
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Upstream {
    /// `host:port`, with `https://` before it for TLS.
    pub fn new(address: impl AsRef<str>) -> Self {
        Self {
            address: address.as_ref().to_owned(),
            timeout: Duration::from_secs(30),
            authorities: None,
            identity: None,
        }
    }

    /// How long a call may take if it sets no timeout of its own; 30 seconds by default.
    ///
    /// It covers a whole HTTP exchange, and a gRPC call's wait for its response to begin, so it
    /// does not cut gRPC streams. The current request's deadline applies too, if that is sooner.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Trusts these certificate authorities, in PEM, in place of the system's.
    pub fn trust(mut self, authorities: impl Into<Vec<u8>>) -> Self {
        self.authorities = Some(authorities.into());
        self
    }

    /// Presents this certificate chain and private key, both in PEM, to the upstream.
    pub fn identity(mut self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.identity = Some((chain.into(), key.into()));
        self
    }

    /// A channel for a generated tonic client.
    pub fn grpc(self) -> Result<Channel> {
        let (target, tls) = self.prepare(&["h2"])?;
        Channel::new(target, tls, self.timeout, system_resolver()).map_err(Error::internal)
    }

    /// An HTTP client.
    pub fn http(self) -> Result<Http> {
        let (target, tls) = self.prepare(&["h2", "http/1.1"])?;
        Http::new(target, tls, self.timeout).map_err(Error::internal)
    }

    pub(super) fn prepare(&self, protocols: &[&str]) -> Result<(Target, ClientConfig)> {
        let target = Target::parse(&self.address).map_err(Error::internal)?;
        let mut tls = self
            .tls(&target)
            .map_err(|cause| Error::internal(format!("TLS to {target}: {cause}")))?;
        tls.alpn_protocols = protocols
            .iter()
            .map(|protocol| protocol.as_bytes().to_vec())
            .collect();
        Ok((target, tls))
    }

    fn tls(&self, target: &Target) -> Result<ClientConfig, BoxError> {
        if !target.is_tls() && (self.authorities.is_some() || self.identity.is_some()) {
            return Err(
                "certificates were given for a plain address; start it with https://".into(),
            );
        }
        let mut roots = RootCertStore::empty();
        if let Some(pem) = &self.authorities {
            certificates(pem, "trust")?
                .into_iter()
                .try_for_each(|root| roots.add(root))?;
        } else if target.is_tls() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            if roots.is_empty() {
                return Err("the system trusts no certificate authority; install ca-certificates, set SSL_CERT_FILE, or use `.trust(..)`".into());
            }
        }
        let builder = ClientConfig::builder_with_provider(crate::crypto::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let Some((chain, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_slice(without_bom(key)).map_err(
            |_| "`.identity(..)` takes the text of an unencrypted PEM key, and found none",
        )?;
        Ok(builder.with_client_auth_cert(certificates(chain, "identity")?, key)?)
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream")
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

fn certificates(pem: &[u8], method: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(without_bom(pem)).collect();
    certificates
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| {
            format!("`.{method}(..)` takes the text of PEM certificates, and found none")
        })
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}
