//! A client's certificates, and reloading those that are files.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::BoxError;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::refreshed::Refreshed;
use super::target::Target;

/// How often a client that is in use looks at its files.
pub(super) const RELOAD: Duration = Duration::from_secs(1);

pub(super) type ClientTls = Arc<ClientConfig>;

#[derive(Clone)]
pub(super) enum Pem {
    Text(Vec<u8>),
    File(PathBuf),
}

#[derive(Clone, Default)]
pub(super) struct TlsOptions {
    pub(super) authorities: Option<Pem>,
    /// The chain and the key.
    pub(super) identity: Option<[Pem; 2]>,
}

/// The text of the authorities, the chain and the key.
type Contents = [Option<Vec<u8>>; 3];

impl TlsOptions {
    pub(super) fn load(
        self,
        target: &Target,
        protocols: &'static [&'static str],
    ) -> Result<Arc<Refreshed<ClientTls>>, BoxError> {
        if !target.is_tls() && self.sources().iter().any(Option::is_some) {
            let remedy = "start it with https://";
            return Err(format!("certificates were given for a plain address; {remedy}").into());
        }
        let contents = self.read()?;
        let config = self.config(&contents, target, protocols)?;
        if !(self.sources().iter()).any(|pem| matches!(pem, Some(Pem::File(_)))) {
            return Ok(Refreshed::new(config, None));
        }

        // Contents are compared, not times, so it does not matter how the files were replaced.
        let (seen, upstream) = (Mutex::new(Ok(contents)), target.clone());
        let reload = move |_: &ClientTls| {
            let contents = self.read();
            if std::mem::replace(&mut *seen.lock(), contents.clone()) == contents {
                return None;
            }
            let config = contents.map_err(BoxError::from);
            let config = config.and_then(|contents| self.config(&contents, &upstream, protocols));
            match &config {
                Ok(_) => tracing::info!(%upstream, "client certificates reloaded"),
                Err(error) => tracing::error!(%upstream, error, "client certificates not reloaded"),
            }
            config.ok()
        };
        Ok(Refreshed::new(config, Some(Box::new(reload))))
    }

    fn sources(&self) -> [Option<&Pem>; 3] {
        let identity = |part: usize| self.identity.as_ref().map(|pair| &pair[part]);
        [self.authorities.as_ref(), identity(0), identity(1)]
    }

    fn read(&self) -> Result<Contents, String> {
        let [authorities, chain, key] = self.sources().map(|pem| pem.map(Pem::read).transpose());
        Ok([authorities?, chain?, key?])
    }

    fn config(
        &self,
        [authorities, chain, key]: &Contents,
        target: &Target,
        protocols: &[&str],
    ) -> Result<ClientTls, BoxError> {
        let mut roots = RootCertStore::empty();
        if let Some((source, text)) = self.authorities.as_ref().zip(authorities.as_ref()) {
            let given = source.certificates(text, "trust")?;
            given.into_iter().try_for_each(|root| roots.add(root))?;
        } else if target.is_tls() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            if roots.is_empty() {
                let remedy = "install ca-certificates, set SSL_CERT_FILE, or use `.trust(..)`";
                return Err(format!("the system trusts no certificate authority; {remedy}").into());
            }
        }
        let builder = ClientConfig::builder_with_provider(bosun_engine::crypto::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let mut config = match (&self.identity, chain, key) {
            (Some([chain_source, key_source]), Some(chain), Some(key)) => {
                // The parser's error can quote the key, so it is left out.
                let key = PrivateKeyDer::from_pem_slice(key)
                    .map_err(|_| key_source.lacks("an unencrypted PEM key", "identity"))?;
                builder.with_client_auth_cert(chain_source.certificates(chain, "identity")?, key)?
            }
            _ => builder.with_no_client_auth(),
        };
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        Ok(Arc::new(config))
    }
}

impl Pem {
    fn read(&self) -> Result<Vec<u8>, String> {
        let text = match self {
            Self::Text(text) => text.clone(),
            Self::File(path) if path.to_string_lossy().contains("-----BEGIN") => {
                return Err("PEM text was given in place of a file's name".into());
            }
            Self::File(path) => fs::read(path)
                .map_err(|error| format!("{} cannot be read: {error}", path.display()))?,
        };
        let bom = "\u{feff}".as_bytes();
        Ok(text.strip_prefix(bom).unwrap_or(&text).to_vec())
    }

    fn certificates(
        &self,
        text: &[u8],
        method: &str,
    ) -> Result<Vec<CertificateDer<'static>>, String> {
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text).collect();
        let found = found.ok().filter(|found| !found.is_empty());
        found.ok_or_else(|| self.lacks("PEM certificates", method))
    }

    fn lacks(&self, what: &str, method: &str) -> String {
        match self {
            Self::Text(_) => format!("`.{method}(..)` takes the text of {what}, and found none"),
            Self::File(path) => format!("{} should hold {what}", path.display()),
        }
    }
}
