//! A certificate authority made for one test, and TLS clients that trust it.

use std::{fs, io, net::SocketAddr, path::Path, sync::Arc};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tonic::transport::{self, Certificate, Channel, ClientTlsConfig, Endpoint};

use super::{http1::connect, wait::soon};

/// A certificate for `localhost` and its key, as PEM.
pub(crate) struct Identity {
    pub(crate) cert: String,
    pub(crate) key: String,
}

impl Identity {
    pub(crate) fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.cert.as_bytes()).unwrap()
    }

    /// Writes the files of a Kubernetes TLS Secret.
    pub(crate) fn write(&self, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("tls.crt"), &self.cert).unwrap();
        fs::write(folder.join("tls.key"), &self.key).unwrap();
    }
}

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(crate) fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let name = &mut params.distinguished_name;
        name.push(DnType::CommonName, "Test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(crate) fn issue(&self) -> Identity {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap();
        Identity {
            cert: params.signed_by(&key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }
}

/// A server's certificate files, in a folder of their own.
pub(crate) struct Tls {
    pub(crate) authority: Authority,
    pub(crate) server: Identity,
    pub(crate) folder: TempDir,
    pub(crate) cert_file: String,
    pub(crate) key_file: String,
    pub(crate) ca_file: String,
}

impl Tls {
    pub(crate) fn new() -> Self {
        let (authority, folder) = (Authority::new(), TempDir::new().unwrap());
        let file = |name| folder.path().join(name).display().to_string();
        let server = authority.issue();
        server.write(folder.path());
        fs::write(file("ca.crt"), authority.0.pem()).unwrap();
        Self {
            cert_file: file("tls.crt"),
            key_file: file("tls.key"),
            ca_file: file("ca.crt"),
            authority,
            server,
            folder,
        }
    }

    /// The variables that serve this certificate, and `more`.
    pub(crate) fn vars<'a>(&'a self, more: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
        let files = [
            ("BOSUN_TLS_CERT", self.cert_file.as_str()),
            ("BOSUN_TLS_KEY", self.key_file.as_str()),
        ];
        [&files, more].concat()
    }

    pub(crate) async fn connect(
        &self,
        addr: SocketAddr,
        protocols: &[&str],
        client: Option<&Identity>,
    ) -> io::Result<TlsStream<TcpStream>> {
        self.shake_hands(connect(addr).await, protocols, client)
            .await
    }

    /// Offers `protocols` by ALPN, and shows `client` if asked.
    pub(crate) async fn shake_hands(
        &self,
        socket: TcpStream,
        protocols: &[&str],
        client: Option<&Identity>,
    ) -> io::Result<TlsStream<TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority.0.der().clone()).unwrap();
        #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let mut config = match client {
            Some(client) => {
                let key = PrivateKeyDer::from_pem_slice(client.key.as_bytes()).unwrap();
                let chain = vec![client.der()];
                config.with_client_auth_cert(chain, key).unwrap()
            }
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        let connector = TlsConnector::from(Arc::new(config));
        soon(connector.connect("localhost".try_into().unwrap(), socket)).await
    }

    /// A connection for tonic's clients.
    pub(crate) async fn channel(&self, addr: SocketAddr, client: Option<&Identity>) -> Channel {
        let authority = Certificate::from_pem(self.authority.0.pem());
        let mut config = ClientTlsConfig::new().ca_certificate(authority);
        if let Some(client) = client {
            config = config.identity(transport::Identity::from_pem(&client.cert, &client.key));
        }
        let endpoint = Endpoint::from_shared(format!("https://{addr}")).unwrap();
        let endpoint = endpoint.tls_config(config).unwrap();
        soon(endpoint.connect()).await.unwrap()
    }
}
