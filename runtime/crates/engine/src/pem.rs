//! Reads certificates and private keys in PEM, for every use of TLS.

use std::path::Path;
use std::{fs, io};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The text of a PEM file. Comparing two tells whether a file has changed, however it was replaced.
///
/// The text may hold a private key, and the parser's errors can quote the text. So this type has no
/// `Debug`, and its methods give no reason for finding nothing.
#[derive(Clone, Default, PartialEq)]
pub struct Pem(Vec<u8>);

impl Pem {
    /// Drops the byte order mark that some editors write.
    pub fn new(text: &[u8]) -> Self {
        Self(text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text).into())
    }

    /// Blocks while it reads the file.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        fs::read(path).map(|text| Self::new(&text))
    }

    /// A certificate's file and its key's as one text, which is how reqwest takes an identity.
    pub fn read_pair([cert, key]: &[impl AsRef<Path>; 2]) -> io::Result<Self> {
        Ok(Self([Self::read(cert)?.0, Self::read(key)?.0].join(&b'\n')))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// All the certificates, or `None` if there is none or one is damaged.
    pub fn certificates(&self) -> Option<Vec<CertificateDer<'static>>> {
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.0).collect();
        found.ok().filter(|found| !found.is_empty())
    }

    /// The first private key that is not encrypted.
    pub fn private_key(&self) -> Option<PrivateKeyDer<'static>> {
        PrivateKeyDer::from_pem_slice(&self.0).ok()
    }
}
