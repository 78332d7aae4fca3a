//! Starts the real service inside a test, on free ports.
//!
//! Any number can run at once in one process. They do not read the process's environment, each
//! has its own metrics, and their logs go to the test's captured output.
//!
//! ```
//! use axum::{Router, routing::get};
//!
//! async fn setup(app: &mut bosun::App, _: ()) -> bosun::Result<()> {
//!     app.http(Router::new().route("/", get(async || "ahoy")));
//!     Ok(())
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> bosun::Result<()> {
//! let service = bosun::testing::start(bosun::service!(), setup).await?;
//! let response = service.http().get(service.url("/")).send().await?;
//! assert_eq!(response.text().await?, "ahoy");
//! # service.stop().await
//! # }
//! ```

use std::net::SocketAddr;

use bosun_config::{
    BOSUN_ADMIN_LISTEN, BOSUN_CPU_LIMIT, BOSUN_DEBUG_LISTEN, BOSUN_LISTEN, BOSUN_PIN, Environment,
    Setting,
};
use bosun_context::error::{Error, Result};
use bosun_engine::os::thread::{self, ThreadGroup};
#[cfg(feature = "auth")]
pub use bosun_testing::Issuer;
pub use bosun_testing::Postgres;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;

use crate::app::{self, App, Controls, Launch, Service, Started};
#[cfg(feature = "postgres")]
pub use crate::postgres::test_database::Database;

/// Free ports, and few unpinned threads however large the machine is.
static DEFAULTS: [(&Setting, &str); 5] = [
    (&BOSUN_LISTEN, "127.0.0.1:0"),
    (&BOSUN_ADMIN_LISTEN, "127.0.0.1:0"),
    (&BOSUN_DEBUG_LISTEN, "off"),
    (&BOSUN_CPU_LIMIT, "2"),
    (&BOSUN_PIN, "off"),
];

/// Starts a service with default settings, and returns once it serves.
pub async fn start<S, F>(service: Service, setup: F) -> Result<TestService>
where
    S: DeserializeOwned + Send + 'static,
    F: AsyncFnOnce(&mut App, S) -> Result<()> + Send + 'static,
{
    start_with(service, [("", ""); 0], setup).await
}

/// Starts a service as if `variables` were its environment, and returns once it serves.
pub async fn start_with<S, F>(
    service: Service,
    variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    setup: F,
) -> Result<TestService>
where
    S: DeserializeOwned + Send + 'static,
    F: AsyncFnOnce(&mut App, S) -> Result<()> + Send + 'static,
{
    service.check()?;
    bosun_testing::init_telemetry(&service.identity.layers);
    let defaults = DEFAULTS.map(|(setting, value)| (setting.to_string(), value.to_owned()));
    let own = variables.into_iter().map(|(k, v)| (k.into(), v.into()));
    let environment: Environment = defaults.into_iter().chain(own).collect();
    let (launch, settings) =
        Launch::prepare::<S>(&service.identity, &environment).map_err(|problems| {
            Error::internal(Vec::from_iter(problems.iter().map(ToString::to_string)).join("\n"))
        })?;

    let (setup, controls) = (app::erase(setup, settings), Controls::default());
    let stop = controls.stop.clone().drop_guard();
    let (announce, started) = oneshot::channel();
    let (conclude, outcome) = oneshot::channel();
    thread::spawn("main", move || {
        ThreadGroup::unique().join();
        let on_ready = |started| drop(announce.send(started));
        let outcome = app::block_on(app::run(launch, setup, None, controls, on_ready));
        let _ = conclude.send(outcome);
    })?;
    let Ok(started) = started.await else {
        return Err(outcome.await?.err().unwrap_or_else(Error::opaque));
    };
    bosun_engine::crypto::provider();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    Ok(TestService {
        started,
        client: client.build()?,
        stop,
        outcome,
    })
}

/// A running service. Dropping it starts the drain, and does not wait for it.
#[derive(Debug)]
pub struct TestService {
    started: Started,
    client: reqwest::Client,
    stop: DropGuard,
    outcome: oneshot::Receiver<Result<()>>,
}

impl TestService {
    /// Where it serves HTTP and gRPC.
    ///
    /// # Panics
    ///
    /// If the service has no routes, and so no such port.
    #[track_caller]
    pub fn addr(&self) -> SocketAddr {
        let address = self.started.http;
        address.expect("the service has no routes, so it has no traffic port")
    }

    /// Where a named listener listens.
    ///
    /// # Panics
    ///
    /// If the service declares none of that name.
    #[track_caller]
    pub fn listener_addr(&self, name: &str) -> SocketAddr {
        match self
            .started
            .listeners
            .iter()
            .find(|(known, _)| known == name)
        {
            Some(&(_, address)) => address,
            None => panic!("the service declares no listener called {name:?}"),
        }
    }

    /// The URL of one of its routes. `path` starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.addr())
    }

    /// The URL of `/livez`, `/readyz` or `/metrics`.
    pub fn admin_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.started.admin)
    }

    /// An HTTP client, to use with [`url`](Self::url).
    pub fn http(&self) -> reqwest::Client {
        self.client.clone()
    }

    /// A channel to it, for a generated gRPC client's `new`.
    #[cfg(feature = "grpc")]
    pub fn grpc(&self) -> tonic::transport::Channel {
        let endpoint = tonic::transport::Endpoint::from_shared(self.url(""));
        endpoint
            .expect("an address makes a valid URL")
            .connect_lazy()
    }

    /// Does what SIGTERM does, and waits for the drain and the shutdown hooks. The error is the one
    /// that the process would have exited with.
    pub async fn stop(self) -> Result<()> {
        drop((self.client, self.stop));
        self.outcome.await?
    }
}
