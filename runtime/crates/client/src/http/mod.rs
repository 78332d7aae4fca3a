//! The HTTP client: reqwest's builder, with Bosun's part as one middleware.

mod connections;
mod download;
mod errors;
mod outbound;
mod path;
mod redirect;

use std::sync::Arc;

use http::Method;
use reqwest::Url;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, RequestBuilder};

use self::outbound::Outbound;
pub use self::path::IntoPath;
pub use self::redirect::AcceptRedirect;
use super::state::SharedUpstream;

/// An HTTP client for one upstream. Clones share its connections and its breaker.
///
/// Its requests have reqwest's builder methods, and `send` yields a [`reqwest::Response`].
#[derive(Clone, Debug)]
pub struct Http {
    client: ClientWithMiddleware,
    base: Arc<Url>,
}

impl Http {
    pub(super) fn new(shared: Arc<SharedUpstream>) -> reqwest::Result<Self> {
        // This one only builds requests. The middleware sends them on the reactor's own.
        let client = connections::builder(&shared.tls.snapshot().value).build()?;
        Ok(Self {
            base: Arc::new(shared.target.url.clone()),
            client: ClientBuilder::new(client)
                .with(Outbound::new(shared))
                .build(),
        })
    }

    /// Starts a request with any method.
    pub fn request(&self, method: Method, path: impl IntoPath) -> RequestBuilder {
        match path.below(&self.base) {
            Some(url) => self.client.request(method, url),
            None => self.client.request(method, ""), // This makes `send` fail.
        }
    }

    /// Starts a `GET` request.
    pub fn get(&self, path: impl IntoPath) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    /// Starts a `POST` request.
    pub fn post(&self, path: impl IntoPath) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    /// Starts a `PUT` request.
    pub fn put(&self, path: impl IntoPath) -> RequestBuilder {
        self.request(Method::PUT, path)
    }

    /// Starts a `PATCH` request.
    pub fn patch(&self, path: impl IntoPath) -> RequestBuilder {
        self.request(Method::PATCH, path)
    }

    /// Starts a `DELETE` request.
    pub fn delete(&self, path: impl IntoPath) -> RequestBuilder {
        self.request(Method::DELETE, path)
    }
}
