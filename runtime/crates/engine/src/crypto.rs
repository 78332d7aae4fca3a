//! The cryptography behind TLS, inbound and outbound.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// The process's provider. If `main` installed none, this installs ring's, since reqwest needs an
/// installed provider.
pub fn provider() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in a fraction of aws-lc's time; \
                  a service that needs it installs aws-lc's provider first"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Arc::clone(CryptoProvider::get_default().expect("one is installed by now"))
}
