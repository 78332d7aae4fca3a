//! Bearer tokens from an OpenID Connect issuer, for HTTP and gRPC alike.
//!
//! ```no_run
//! use axum::{Router, routing::get};
//! use bosun::auth::Claims;
//!
//! async fn setup(app: &mut bosun::App, _: ()) -> bosun::Result<()> {
//!     let me = async |claims: Claims| claims.subject().unwrap_or_default().to_owned();
//!     app.http(Router::new().route("/", get(async || "ahoy")).route("/me", get(me)));
//!     app.bearer_tokens()?.public("/").scopes("/me", ["profile"]);
//!     Ok(())
//! }
//! ```

mod claims;
mod issuer;
mod keys;
mod refusal;
mod rules;
mod target;
mod token;

pub use self::claims::Claims;
pub(crate) use self::issuer::Issuer;
pub(crate) use self::refusal::Refusal;
pub use self::rules::Access;
pub(crate) use self::rules::{Requirement, Rules};
pub(crate) use self::target::{Resource, Target};
pub(crate) use self::token::Verifier;
