//! TLS from the relay to the server, as libpq's `sslmode` defines it.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sqlx::postgres::PgSslMode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::url::{DatabaseUrl, PemSource};

/// Its length, and the code 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// Whether a handshake is to follow.
pub(super) async fn negotiate(socket: &mut TcpStream, mode: PgSslMode) -> io::Result<bool> {
    if let PgSslMode::Disable = mode {
        return Ok(false);
    }
    socket.write_all(&SSL_REQUEST).await?;
    match (socket.read_u8().await?, mode) {
        (b'S', _) => Ok(true),
        (b'N', PgSslMode::Prefer) => Ok(false),
        _ => Err(io::Error::other("the server does not support TLS")),
    }
}

pub(super) async fn handshake(
    socket: TcpStream,
    host: &str,
    mode: PgSslMode,
    url: &DatabaseUrl,
) -> io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let url = url.clone();
    let config = tokio::task::spawn_blocking(move || config(mode, &url)).await??;
    let connector = TlsConnector::from(Arc::new(config));
    connector.connect(name, socket).await
}

/// Blocks while it reads the files, so each connection has the latest.
fn config(mode: PgSslMode, url: &DatabaseUrl) -> io::Result<ClientConfig> {
    let provider = bosun_engine::crypto::provider();
    let roots = || {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &url.root_cert {
            Some(given) => certificates(given, "sslrootcert")?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        io::Result::Ok(roots)
    };
    let verifies = matches!(mode, PgSslMode::VerifyCa | PgSslMode::VerifyFull);
    let verifier = Verifier {
        roots: verifies.then(roots).transpose()?,
        checks_name: matches!(mode, PgSslMode::VerifyFull),
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some([cert, key]) = &url.identity else {
        return Ok(builder.with_no_client_auth());
    };
    let key = key.read().unwrap_or_default().private_key();
    let key = key.ok_or_else(|| io::Error::other("sslkey should name a PEM file with a key"))?;
    (builder.with_client_auth_cert(certificates(cert, "sslcert")?, key)).map_err(io::Error::other)
}

fn certificates(source: &PemSource, name: &str) -> io::Result<Vec<CertificateDer<'static>>> {
    let found = source.read().unwrap_or_default().certificates();
    found.ok_or_else(|| io::Error::other(format!("{name} should name a PEM file of certificates")))
}

#[derive(Debug)]
struct Verifier {
    /// `prefer` and `require` only encrypt.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let own = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(
                &own,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, cert, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, cert, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
