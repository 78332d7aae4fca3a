//! The HTTP client for one collector, made again when its certificates change.

use std::error::Error;
use std::io;
use std::time::Duration;

use bosun_config::is_loopback;
use bosun_engine::pem::Pem;
use bosun_telemetry::with_causes;
use parking_lot::Mutex;
use reqwest::{Certificate, Client, Identity};

use crate::settings::destination::{Destination, OtlpProtocol};

const PING_INTERVAL: Duration = Duration::from_secs(30);

/// Empty until the first export, since reading the system's roots would delay the start.
#[derive(Default)]
pub(super) struct CollectorClient(Mutex<Option<(Client, PemFiles)>>);

/// What the files held at the last look, usable or not, so each change is logged once.
#[derive(PartialEq)]
struct PemFiles {
    roots: Option<Pem>,
    identity: Option<Pem>,
}

impl CollectorClient {
    /// Blocks while it reads the files. If they have become unusable, the last client stays.
    pub(super) fn get(&self, to: &Destination) -> Result<Client, Box<dyn Error>> {
        let (files, mut current) = (PemFiles::read(to), self.0.lock());
        let Some((client, seen)) = &mut *current else {
            let files = files?;
            return Ok(current.insert((build(to, &files)?, files)).0.clone());
        };
        if let Some(files) = files.ok().filter(|files| files != seen) {
            match build(to, &files) {
                Ok(rebuilt) => *client = rebuilt,
                Err(error) => {
                    let error = with_causes(&error);
                    tracing::error!(error, "OTLP certificates not reloaded");
                }
            }
            *seen = files;
        }
        Ok(client.clone())
    }
}

impl PemFiles {
    fn read(to: &Destination) -> io::Result<Self> {
        Ok(Self {
            roots: to.roots.as_ref().map(Pem::read).transpose()?,
            identity: to.identity.as_ref().map(Pem::read_pair).transpose()?,
        })
    }
}

fn build(to: &Destination, files: &PemFiles) -> reqwest::Result<Client> {
    bosun_engine::crypto::provider();
    let mut client = Client::builder()
        .user_agent(concat!("bosun/", env!("CARGO_PKG_VERSION")))
        .default_headers(to.headers.clone())
        // A redirect would carry the headers, which hold keys, to another host.
        .redirect(reqwest::redirect::Policy::none());
    let (is_plain, is_grpc) = (to.url.scheme() == "http", to.protocol == OtlpProtocol::Grpc);
    if is_plain || files.roots.is_some() {
        let roots = files.roots.clone().unwrap_or_default();
        client = client.tls_certs_only(Certificate::from_pem_bundle(roots.as_bytes())?);
    }
    if let Some(identity) = &files.identity {
        client = client.identity(Identity::from_pem(identity.as_bytes())?);
    }
    if is_grpc {
        // Pings find a collector that vanished, whose connection would be kept for ever.
        client = client.http2_prior_knowledge();
        client = client.http2_keep_alive_interval(PING_INTERVAL.min(to.timeout / 2));
    }
    // Proxies carry plain text as HTTP/1.
    if (is_grpc && is_plain) || to.url.host_str().is_some_and(is_loopback) {
        client = client.no_proxy();
    }
    client.build()
}
