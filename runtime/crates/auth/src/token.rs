//! Verifies a request's token, and remembers those that were good.

use std::slice;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bosun_engine::os::clock;
use foldhash::HashMap;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::claims::Claims;
use super::issuer::Issuer;
use super::keys::{Key, KeySet};
use super::refusal::Refusal;

/// The bytes of tokens that one worker remembers.
const MAX_CACHED: usize = 256 << 10;
/// Seconds by which the issuer's clock may be ahead, and behind.
const AHEAD: f64 = 60.0;
const BEHIND: f64 = 5.0;
const MALFORMED: Refusal = Refusal::Invalid("it is not a signed JWT");
const OTHER_TYPE: Refusal = Refusal::Invalid("its type is not that of an access token");
/// What issuers call an access token in its payload, in lower case.
const ACCESS_TYPES: [&str; 5] = ["access", "access_token", "at+jwt", "bearer", "jwt"];

/// Verifies tokens for one worker, with a cache that no other worker uses.
pub(crate) struct Verifier {
    pub(crate) issuer: Arc<Issuer>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// The generation of the issuer's keys that verified the cached tokens.
    generation: u64,
    bytes: usize,
    /// Each token's claims and expiry, by the whole value of the `Authorization` header.
    tokens: HashMap<Box<[u8]>, (Claims, f64)>,
}

#[derive(Deserialize)]
struct Header {
    alg: Algorithm,
    kid: Option<String>,
    typ: Option<String>,
    crit: Option<IgnoredAny>,
}

impl Verifier {
    pub(crate) fn new(issuer: Arc<Issuer>) -> Self {
        let cache = Mutex::default();
        Self { issuer, cache }
    }

    pub(crate) fn authenticate(&self, headers: &HeaderMap) -> Result<Claims, Refusal> {
        let now = clock::system_time().duration_since(UNIX_EPOCH);
        self.authenticate_at(headers, now.unwrap_or_default().as_secs_f64())
    }

    fn authenticate_at(&self, headers: &HeaderMap, now: f64) -> Result<Claims, Refusal> {
        let mut values = headers.get_all(AUTHORIZATION).iter();
        let value = values.next().ok_or(Refusal::NoToken)?;
        if values.next().is_some() {
            return Err(Refusal::Invalid("there is more than one"));
        }
        let generation = self.issuer.generation();
        if let Some(claims) = self.cache.lock().get(value.as_bytes(), generation, now) {
            return Ok(claims);
        }

        let words = value.to_str().ok().and_then(|text| text.split_once(' '));
        let bearer = words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let token = bearer.ok_or(Refusal::NoToken)?.1.trim();
        let keys = self.issuer.keys().filter(|set| !set.keys.is_empty());
        let keys = keys.ok_or(Refusal::NoKeys)?;
        let payload = verify(token, &keys)?;
        check_purpose(&payload)?;
        check_audience(&payload, &self.issuer.audiences)?;
        let expiry = lifetime(&payload, now)?;
        let entry = (Claims::new(payload), expiry);
        (self.cache.lock()).insert(value.as_bytes(), generation, entry.clone());
        Ok(entry.0)
    }
}

impl Cache {
    fn get(&self, token: &[u8], generation: u64, now: f64) -> Option<Claims> {
        let (claims, expiry) = self.tokens.get(token)?;
        (self.generation == generation && now < *expiry).then(|| claims.clone())
    }

    fn insert(&mut self, token: &[u8], generation: u64, entry: (Claims, f64)) {
        if self.generation != generation || self.bytes + token.len() > MAX_CACHED {
            self.tokens.clear();
            (self.generation, self.bytes) = (generation, 0);
        }
        self.bytes += token.len();
        self.tokens.insert(token.into(), entry);
    }
}

/// The payload of a token that the issuer signed.
fn verify(token: &str, set: &KeySet) -> Result<Value, Refusal> {
    let (header, _) = token.split_once('.').ok_or(MALFORMED)?;
    let header = BASE64_URL_SAFE_NO_PAD.decode(header).or(Err(MALFORMED))?;
    let header: Header = serde_json::from_slice(&header).or(Err(MALFORMED))?;
    let kind = header.typ.unwrap_or("jwt".into()).to_ascii_lowercase();
    if !matches!(kind.trim_start_matches("application/"), "jwt" | "at+jwt") {
        return Err(OTHER_TYPE);
    }
    if header.crit.is_some() {
        return Err(Refusal::Invalid("it has a critical extension"));
    }

    let mut rules = Validation::new(header.alg);
    // jsonwebtoken checks only the signature here, because it ignores an `exp` or `nbf` that is not
    // a whole number.
    rules.required_spec_claims.clear();
    (rules.validate_exp, rules.validate_aud) = (false, false);
    let is_named = |key: &&Key| header.kid.is_none() || key.id.is_none() || key.id == header.kid;
    let mut refusal = Refusal::UnknownKey;
    for key in set.keys.iter().filter(is_named) {
        if !key.algorithms.contains(&header.alg) {
            refusal = Refusal::Invalid("its key is not for its algorithm");
            continue;
        }
        let decoded = jsonwebtoken::decode::<Value>(token, &key.material, &rules);
        refusal = match decoded.map_err(|error| error.into_kind()) {
            Ok(token) if token.claims["iss"] == set.issuer => return Ok(token.claims),
            Ok(_) => return Err(Refusal::Invalid("it is from another issuer")),
            // A token with no key id may have been signed by a new key.
            Err(ErrorKind::InvalidSignature) if header.kid.is_none() => Refusal::UnknownKey,
            Err(ErrorKind::InvalidSignature) => Refusal::Invalid("its signature is wrong"),
            Err(_) => MALFORMED,
        };
    }
    Err(refusal)
}

/// Refuses a token that says it is for something else. An ID token that says nothing is valid:
/// Google, Firebase, Dex and GitHub issue theirs for calling services.
fn check_purpose(payload: &Value) -> Result<(), Refusal> {
    // RFC 7800: such a token is valid only with a DPoP proof or a client's certificate.
    if !payload["cnf"].is_null() {
        return Err(Refusal::Invalid(
            "it is bound to a key, and is no bearer token",
        ));
    }
    let is_access = |kind: &Value| match kind.as_str() {
        Some(name) => ACCESS_TYPES.contains(&&*name.to_ascii_lowercase()),
        None => kind.is_null(),
    };
    // Cognito's claim, Keycloak's, and that of a logout or another security event (RFC 8417).
    match is_access(&payload["token_use"])
        && is_access(&payload["typ"])
        && !payload["events"].is_object()
    {
        true => Ok(()),
        false => Err(OTHER_TYPE),
    }
}

fn check_audience(payload: &Value, audiences: &[String]) -> Result<(), Refusal> {
    let named = match &payload["aud"] {
        Value::Array(all) => all,
        // Cognito's access tokens name only the client that they were issued to.
        Value::Null if payload["token_use"] == "access" => slice::from_ref(&payload["client_id"]),
        one => slice::from_ref(one),
    };
    match named
        .iter()
        .any(|one| audiences.iter().any(|own| one == own))
    {
        true => Ok(()),
        false => Err(Refusal::Invalid("it is for another audience")),
    }
}

/// The time at which the token expires. Fails if the token is not valid at `now`.
fn lifetime(payload: &Value, now: f64) -> Result<f64, Refusal> {
    let expiry = payload["exp"].as_f64();
    let expiry = expiry.ok_or(Refusal::Invalid("it has no expiry"))? + BEHIND;
    let start = payload.get("nbf").map_or(Some(0.0), Value::as_f64);
    if start.is_none_or(|start| now + AHEAD < start) {
        Err(Refusal::Invalid("its time has not come"))
    } else if now >= expiry {
        Err(Refusal::Invalid("it has expired"))
    } else {
        Ok(expiry)
    }
}

#[cfg(test)]
mod tests;
