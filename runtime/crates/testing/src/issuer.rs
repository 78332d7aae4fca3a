//! An OpenID Connect issuer of a test's own.

use std::fmt;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bosun_config::{BOSUN_AUTH_AUDIENCE, BOSUN_AUTH_ISSUER};
use bosun_context::error::Result;
use bosun_engine::os::clock;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use ring::rand::SystemRandom;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

const AUDIENCE: &str = "test";

/// Serves discovery and a new key on a free loopback port, until it is dropped.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> bosun::Result<()> {
/// # async fn setup(app: &mut bosun::App, _: ()) -> bosun::Result<()> {
/// #     app.http(axum::Router::new().route("/", axum::routing::get(async || "ahoy")));
/// #     app.bearer_tokens().map(drop)
/// # }
/// let issuer = bosun::testing::Issuer::start().await?;
/// let service = bosun::testing::start_with(bosun::service!(), issuer.variables(), setup).await?;
/// let request = service.http().get(service.url("/"));
/// let response = request.bearer_auth(issuer.token("ada", &["orders:read"])).send().await?;
/// assert_eq!(response.status(), 200);
/// # Ok(())
/// # }
/// ```
pub struct Issuer {
    url: String,
    key: EncodingKey,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Issuer {
    /// Starts it on the test's own runtime.
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let private = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).or(Err("no key"))?;
        let pair = Ed25519KeyPair::from_pkcs8(private.as_ref()).or(Err("a bad key"))?;
        let public = BASE64_URL_SAFE_NO_PAD.encode(pair.public_key());
        let document = |json: Value| {
            let json = Arc::new(json);
            get(async move || Json(Value::clone(&json)))
        };
        let discovery = json!({"issuer": url, "jwks_uri": format!("{url}/keys")});
        let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": public}]});
        let routes = Router::new()
            .route("/.well-known/openid-configuration", document(discovery))
            .route("/keys", document(keys));
        let server = tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self {
            url,
            key: EncodingKey::from_ed_der(private.as_ref()),
            _server: AbortOnDropHandle::new(server),
        })
    }

    /// The variables that make a service trust it, for `testing::start_with`.
    pub fn variables(&self) -> [(&'static str, &str); 2] {
        [
            (BOSUN_AUTH_ISSUER.variable(), &self.url),
            (BOSUN_AUTH_AUDIENCE.variable(), AUDIENCE),
        ]
    }

    /// A token that is valid for an hour.
    pub fn token(&self, subject: &str, scopes: &[&str]) -> String {
        self.sign(json!({"sub": subject, "scope": scopes.join(" ")}))
    }

    /// A token with these claims, and a valid `iss`, `aud` and `exp` where they lack one.
    ///
    /// # Panics
    ///
    /// If `claims` does not serialise as an object.
    pub fn sign(&self, claims: impl serde::Serialize) -> String {
        let now = clock::system_time()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let mut all = json!({"iss": self.url, "aud": AUDIENCE, "exp": now.as_secs() + 3600});
        let Ok(Value::Object(own)) = serde_json::to_value(claims) else {
            panic!("claims must be an object");
        };
        own.into_iter().for_each(|(name, value)| all[name] = value);
        let token = jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &all, &self.key);
        token.expect("the key signs")
    }
}

impl fmt::Debug for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Issuer").field(&self.url).finish()
    }
}
