//! The server's certificates, and reloading them.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use bosun_config::{BOSUN_TLS_CERT, BOSUN_TLS_CLIENT_CA, BOSUN_TLS_KEY, Problem, Setting, Tls};
use parking_lot::{Mutex, RwLock};
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use super::Socket;
use super::secured::{self, Handshake, SocketPointer};
use crate::pem::Pem;

/// The certificates that a client proved itself with, its own first.
///
/// A request has this extension when `BOSUN_TLS_CLIENT_CA` is set and the client sent a
/// certificate, which has then been verified. In a gRPC method, use `Request::peer_certs`.
///
/// ```
/// use axum::Extension;
///
/// async fn whoami(client: Option<Extension<bosun::PeerCertificates>>) -> String {
///     format!("{} certificates", client.map_or(0, |client| client.chain().len()))
/// }
/// ```
#[derive(Clone, Debug)]
pub struct PeerCertificates(#[doc(hidden)] pub Arc<Vec<CertificateDer<'static>>>);

impl PeerCertificates {
    /// The certificates, in DER.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.0
    }
}

pub struct Certificates {
    paths: Tls,
    config: RwLock<Arc<ServerConfig>>,
    /// What the files held at the last look, usable or not, so each change is logged once.
    seen: Mutex<Result<Files, String>>,
}

impl Certificates {
    pub fn load(paths: &Tls) -> Result<Self, Problem> {
        let files = Files::read(paths)?;
        Ok(Self {
            paths: paths.clone(),
            config: RwLock::new(files.server_config(paths)?),
            seen: Mutex::new(Ok(files)),
        })
    }

    /// Reads the files again, blocking, and puts them to use if they changed and are usable.
    ///
    /// Returns `None` if the files are unchanged, and otherwise whether they were usable.
    pub fn reload(&self) -> Option<bool> {
        let files = Files::read(&self.paths).map_err(|problem| problem.to_string());
        let mut seen = self.seen.lock();
        if *seen == files {
            return None;
        }
        *seen = files;
        let config = seen.as_ref().map_err(String::clone).and_then(|files| {
            files
                .server_config(&self.paths)
                .map_err(|problem| problem.to_string())
        });
        let is_usable = config.is_ok();
        match config {
            Ok(config) => {
                *self.config.write() = config;
                tracing::info!("certificate reloaded");
            }
            Err(error) => tracing::error!(error, "certificate not reloaded"),
        }
        Some(is_usable)
    }
}

/// The certificates, as one listener offers them.
pub struct TlsServer {
    certificates: Arc<Certificates>,
    /// With none, whatever a client proposes is ignored.
    alpn: &'static [&'static str],
    /// The certificates' configuration when last seen, and this listener's copy of it.
    current: Mutex<Option<(Arc<ServerConfig>, TlsAcceptor)>>,
    handshake: fn(TlsAcceptor, Socket) -> Handshake,
}

impl TlsServer {
    /// The listener's sessions hold their sockets through a `P`.
    pub fn new<P: SocketPointer>(
        certificates: Arc<Certificates>,
        alpn: &'static [&'static str],
    ) -> Self {
        Self {
            certificates,
            alpn,
            current: Mutex::default(),
            handshake: secured::handshake::<P>,
        }
    }

    pub(super) fn accept(&self, socket: Socket) -> Handshake {
        (self.handshake)(self.acceptor(), socket)
    }

    fn acceptor(&self) -> TlsAcceptor {
        let latest = Arc::clone(&self.certificates.config.read());
        let mut current = self.current.lock();
        current.take_if(|(seen, _)| !Arc::ptr_eq(seen, &latest));
        let (_, acceptor) = current.get_or_insert_with(|| {
            let mut config = ServerConfig::clone(&latest);
            config.alpn_protocols = self.alpn.iter().map(|&name| name.into()).collect();
            (latest, Arc::new(config).into())
        });
        acceptor.clone()
    }
}

#[derive(PartialEq)]
struct Files {
    cert: Pem,
    key: Pem,
    client_ca: Option<Pem>,
}

impl Files {
    fn read(paths: &Tls) -> Result<Self, Problem> {
        let read = |setting, path| {
            Pem::read(path).map_err(|error| {
                problem(
                    setting,
                    path,
                    format!("cannot be read: {error}; name a PEM file"),
                )
            })
        };
        let client_ca = paths.client_ca.as_deref();
        Ok(Self {
            cert: read(&BOSUN_TLS_CERT, &paths.cert)?,
            key: read(&BOSUN_TLS_KEY, &paths.key)?,
            client_ca: client_ca
                .map(|path| read(&BOSUN_TLS_CLIENT_CA, path))
                .transpose()?,
        })
    }

    fn server_config(&self, paths: &Tls) -> Result<Arc<ServerConfig>, Problem> {
        let chain = certificates(&BOSUN_TLS_CERT, &paths.cert, &self.cert)?;
        let key = self.key.private_key().ok_or_else(|| {
            let why = "holds no private key; name a PEM file with an unencrypted one";
            problem(&BOSUN_TLS_KEY, &paths.key, why)
        })?;
        let provider = crate::crypto::provider();
        let verifier = match paths.client_ca.as_deref().zip(self.client_ca.as_ref()) {
            None => WebPkiClientVerifier::no_client_auth(),
            Some((path, pem)) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(&BOSUN_TLS_CLIENT_CA, path, pem)?);
                let mut verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
                if !paths.client_required {
                    verifier = verifier.allow_unauthenticated();
                }
                verifier.build().map_err(|error| {
                    let why = format!("is unusable: {error}; name the clients' CA certificates");
                    problem(&BOSUN_TLS_CLIENT_CA, path, why)
                })?
            }
        };
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config
                    .with_client_cert_verifier(verifier)
                    .with_single_cert(chain, key)
            })
            .map_err(|error| unusable_pair(paths, &error))?;
        Ok(Arc::new(config))
    }
}

/// rustls reports a bad key, a bad certificate and a mismatch from one call.
fn unusable_pair(paths: &Tls, error: &rustls::Error) -> Problem {
    match error {
        rustls::Error::InconsistentKeys(_) => {
            let why = format!(
                "does not go with {BOSUN_TLS_CERT}; name the key of that file's first certificate"
            );
            problem(&BOSUN_TLS_KEY, &paths.key, why)
        }
        rustls::Error::InvalidCertificate(cause) => {
            let why = format!(
                "starts with a certificate that cannot be used ({cause}); issue it as X.509 v3, \
                 with a subjectAltName and no unknown critical extension"
            );
            problem(&BOSUN_TLS_CERT, &paths.cert, why)
        }
        _ => {
            let why = format!(
                "holds a key that cannot be used ({error}); use RSA of 2048 to 4096 bits, ECDSA on \
                 P-256 or P-384, or Ed25519"
            );
            problem(&BOSUN_TLS_KEY, &paths.key, why)
        }
    }
}

fn certificates(
    setting: &Setting,
    path: &Path,
    pem: &Pem,
) -> Result<Vec<CertificateDer<'static>>, Problem> {
    let why = "holds no whole certificate; name a PEM file with a BEGIN CERTIFICATE block";
    pem.certificates()
        .ok_or_else(|| problem(setting, path, why))
}

fn problem(setting: &Setting, path: &Path, why: impl Display) -> Problem {
    Problem::new(setting.variable(), &path.to_string_lossy(), why)
}
