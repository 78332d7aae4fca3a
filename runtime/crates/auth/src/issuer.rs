//! Keeps an issuer's keys up to date.
//!
//! Invariant: the issuer is asked at most once in [`MIN_INTERVAL`], whatever tokens arrive.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::Duration;

use bosun_config::{BOSUN_AUTH_AUDIENCE, BOSUN_AUTH_ISSUER, Settings, is_loopback};
use bosun_context::error::{Error, Result};
use bosun_engine::os::clock::{AtomicMoment, Moment, Throttle};
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use reqwest::redirect::Policy;
use reqwest::{Client, Url};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::keys::KeySet;

/// A withdrawn key stops working after this, the fetch included.
const MAX_INTERVAL: Duration = Duration::from_secs(20);
const MIN_INTERVAL: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a request waits for the key that its token names.
const KEY_WAIT: Duration = Duration::from_secs(2);
const MAX_DOCUMENT: usize = 1 << 20;
const NO_USABLE_KEY: &str = "the issuer publishes no usable key";

/// An OpenID Connect issuer, and its current keys.
pub struct Issuer {
    pub(super) audiences: Vec<String>,
    keys: Mutex<Option<Arc<KeySet>>>,
    /// Counts the changes of `keys`.
    generation: AtomicU64,
    /// Until then, a request cannot bring the next fetch forward.
    rests_until: AtomicMoment,
    wanted: Notify,
    fetched: Notify,
}

impl Issuer {
    /// Fetches the keys on the current runtime, for as long as that runs.
    pub fn start(settings: &Settings) -> Result<Arc<Self>> {
        let unset = |setting| format!("this service asks for bearer tokens; set {setting}");
        let name = settings
            .auth_issuer
            .clone()
            .ok_or(unset(&BOSUN_AUTH_ISSUER))?;
        if settings.auth_audiences.is_empty() {
            return Err(unset(&BOSUN_AUTH_AUDIENCE).into());
        }
        bosun_engine::crypto::provider();
        let issuer = Arc::new(Self::new(settings.auth_audiences.clone()));
        let source = KeyEndpoint {
            name,
            given: settings.auth_jwks_url.clone(),
            found: None,
        };
        tokio::spawn(Arc::clone(&issuer).follow(source));
        Ok(issuer)
    }

    pub(super) fn new(audiences: Vec<String>) -> Self {
        Self {
            audiences,
            keys: Mutex::default(),
            generation: AtomicU64::new(0),
            rests_until: AtomicMoment::new(Moment::ZERO),
            wanted: Notify::new(),
            fetched: Notify::new(),
        }
    }

    pub(super) fn keys(&self) -> Option<Arc<KeySet>> {
        self.keys.lock().clone()
    }

    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    pub(super) fn replace(&self, keys: KeySet) {
        *self.keys.lock() = Some(Arc::new(keys));
        self.generation.fetch_add(1, AcqRel);
    }

    /// Fails while no usable key is known. An outage of the issuer leaves the keys as they are.
    pub async fn check(self: Arc<Self>) -> Result<()> {
        if self.keys().is_none_or(|set| set.keys.is_empty()) {
            self.refresh().await;
        }
        let unknown = || Error::unavailable("the issuer's keys are not known yet");
        let set = self.keys().ok_or_else(unknown)?;
        match set.keys.is_empty() {
            true if set.skipped.is_empty() => Err(Error::unavailable(NO_USABLE_KEY)),
            true => Err(Error::unavailable(NO_USABLE_KEY).caused_by(set.skipped.clone())),
            false => Ok(()),
        }
    }

    /// Waits for a new fetch, unless the last one is too recent.
    pub(crate) async fn refresh(&self) {
        let fetched = self.fetched.notified();
        if Moment::now() >= self.rests_until.get() {
            self.wanted.notify_waiters();
            let _ = timeout(KEY_WAIT, fetched).await;
        }
    }

    async fn follow(self: Arc<Self>, mut source: KeyEndpoint) {
        let (mut last, warning) = (Value::Null, Throttle::default());
        loop {
            let update = async {
                let document = source.fetch().await?;
                if document != last {
                    let keys = KeySet::read(source.name.clone(), &document)?;
                    let skipped = Some(&*keys.skipped).filter(|why| !why.is_empty());
                    match keys.keys.len() {
                        0 => tracing::warn!(skipped, "{NO_USABLE_KEY}"),
                        keys => tracing::info!(keys, skipped, "the issuer's keys were loaded"),
                    }
                    self.replace(keys);
                    last = document;
                }
                Result::<()>::Ok(())
            };
            let outcome = update.await;
            if let Err(error) = &outcome
                && warning.allow().is_some()
            {
                let advice = "check BOSUN_AUTH_ISSUER; the keys that are known stay in use";
                tracing::warn!(%error, advice, "cannot fetch the issuer's keys");
            }
            let wanted = self.wanted.notified();
            self.rests_until.set(Moment::now() + MIN_INTERVAL);
            self.fetched.notify_waiters();
            sleep(MIN_INTERVAL).await;
            if outcome.is_ok() {
                let _ = timeout(MAX_INTERVAL - MIN_INTERVAL, wanted).await;
            }
        }
    }
}

/// Where the issuer publishes its keys.
struct KeyEndpoint {
    name: String,
    /// `BOSUN_AUTH_JWKS_URL`.
    given: Option<String>,
    /// The client and the URL of the last fetch, if that fetch succeeded.
    found: Option<(Client, Url)>,
}

impl KeyEndpoint {
    async fn fetch(&mut self) -> Result<Value> {
        let (client, url) = match (self.found.take(), self.given.clone()) {
            (Some(found), _) => found,
            (None, Some(url)) => locate(&url)?,
            (None, None) => locate(&self.discover().await?)?,
        };
        let document = get(&client, url.clone()).await?;
        self.found = Some((client, url));
        Ok(document)
    }

    async fn discover(&mut self) -> Result<String> {
        let base = self.name.trim_end_matches('/');
        let url = format!("{base}/.well-known/openid-configuration");
        let (client, parsed) = locate(&url)?;
        let document = get(&client, parsed).await?;
        let name = document["issuer"].as_str().unwrap_or_default();
        if name.trim_end_matches('/') != base {
            return Err(format!("{url} describes another issuer, {name:?}").into());
        }
        self.name = name.to_owned();
        let jwks = document["jwks_uri"].as_str();
        Ok(jwks.ok_or(format!("{url} has no jwks_uri"))?.to_owned())
    }
}

/// Keys come over TLS, redirects included, except from loopback.
fn locate(url: &str) -> Result<(Client, Url)> {
    let url = Url::parse(url)?;
    let client = Client::builder()
        .timeout(FETCH_TIMEOUT)
        .pool_max_idle_per_host(0);
    let client = match url.host_str().is_some_and(is_loopback) {
        true if url.scheme() == "http" => {
            let plain = client.no_proxy().tls_certs_only([]);
            plain.redirect(Policy::none())
        }
        true => client.no_proxy().https_only(true),
        false => client.https_only(true),
    };
    Ok((client.build()?, url))
}

async fn get(client: &Client, url: Url) -> Result<Value> {
    let response = client.get(url).send().await?.error_for_status()?;
    let body = Limited::new(reqwest::Body::from(response), MAX_DOCUMENT);
    Ok(serde_json::from_slice(&body.collect().await?.to_bytes())?)
}
